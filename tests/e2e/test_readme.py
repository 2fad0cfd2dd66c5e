"""The README's commands, taken from it and run by bash in a folder that looks like a clone."""
import json
import re
import shlex
import shutil
import subprocess

from cluster_case import free_port
from egress_servers import Internet
from link_client import BIN, PATIENCE, REPOSITORY
from sandbox_case import SandboxCase
from simulated import Snp

# It needs no model. tests/long/test_example_agent.py has the real one.
CODEX = """#!/bin/sh
echo "$2, with $CODEX_API_KEY"; sed -i s/Helo/Hello/ README.md
"""


def blocks():
    """The README's blocks of code, by the heading above them."""
    sections = re.split(r"(?m)^##+ (.*)\n", (REPOSITORY / "README.md").read_text())
    found = {heading: re.findall(r"(?ms)^```\w*\n(.*?)^```", text)
             for heading, text in zip(sections[1::2], sections[2::2])}
    return {heading: code for heading, code in found.items() if code}


BLOCKS = blocks()


class Readme(SandboxCase):
    def setUp(self):
        super().setUp()
        self.clone, self.stand_ins = self.folder / "clone", self.folder / "stand-ins"
        self.clone.mkdir()
        self.stand_ins.mkdir()
        self.env.update(PATH=f"{self.stand_ins}:{self.env['PATH']}", CC_TEE="sim")
        self.enterContext(Internet(self.folder)).configure(self.home)  # No name resolves.

    def stand_in(self, name, script):
        (self.stand_ins / name).write_text(f"#!/bin/sh -e\n{script}\n")
        (self.stand_ins / name).chmod(0o755)

    def bash(self, script, input=""):
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=self.clone,
                              env=self.env, input=input, text=True, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, timeout=20 * PATIENCE)
        self.assertEqual(done.returncode, 0, done.stdout)
        return done.stdout

    def test_no_block_is_left_out(self):
        self.assertEqual({heading: len(code) for heading, code in BLOCKS.items()}, {
            "Quick start": 2, "A coding agent on your repository": 1, "From E2B's SDK": 1,
            "On hardware": 1, "Checking any VM's evidence": 1})

    def test_make_has_the_targets(self):
        """tests/long/test_packages.py builds from a fresh clone."""
        shutil.copy(REPOSITORY / "Makefile", self.clone)
        self.env["MAKEFLAGS"] = "--dry-run"
        self.assertLessEqual({"ci/demo", "ci/test"},
                             set(self.bash(BLOCKS["Quick start"][0]).splitlines()))

    def test_a_shell(self):
        (self.clone / "build").symlink_to(BIN.parent)
        self.env["PATH"] = self.env["PATH"].replace(f"{BIN}:", "")
        del self.env["CC_IMAGE"], self.env["CC_TEE"]
        self.assertIn("user has 42", self.bash(BLOCKS["Quick start"][1],
                                               "echo $(id -un) has $((6 * 7)); exit\n"))

    def test_a_coding_agent(self):
        shutil.copytree(REPOSITORY / "examples/coding-agent", self.clone / "examples/coding-agent",
                        ignore=shutil.ignore_patterns("node_modules"))
        (self.clone / "README.md").write_text("Helo\n")
        self.stand_in("npm", f"""
            vendor=node_modules/@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl
            mkdir -p $vendor/bin $vendor/codex-path; cd $vendor; touch codex-package.json
            printf %s {shlex.quote(CODEX)} >bin/codex; chmod 755 bin/codex""")
        self.env["OPENAI_API_KEY"] = key = "sk-proj-" + "5e" * 24

        output = self.bash(BLOCKS["A coding agent on your repository"][0])

        self.assertIn("Fix the spelling in README.md, with sk-proj-ccplaceholder", output)
        self.assertNotIn(key, output)
        [patch] = (self.home / "patches").iterdir()
        self.assertIn("-Helo\n+Hello\n", patch.read_text())

    def test_the_sdks_variables_open_the_api(self):
        """test_sdk.py runs the SDK itself."""
        script = BLOCKS["From E2B's SDK"][0].replace("8080", str(free_port()))
        self.bash(script + f"""
            trap 'kill $!; wait' EXIT
            curl --noproxy '*' -fsS --retry-connrefused --retry {int(PATIENCE)} --retry-delay 1 \\
                -H "X-API-Key: $E2B_API_KEY" -o list "$E2B_API_URL/v2/sandboxes" """)
        self.assertEqual(json.loads((self.clone / "list").read_text()), [])

    def test_another_host_with_a_simulated_tee(self):
        """test_main_job.py has a real sshd."""
        self.stand_in("ssh", '[ "$1" = host ]; shift; exec "$@"')
        script, simulated = re.subn("--tee snp", "--tee sim", BLOCKS["On hardware"][0])
        self.assertEqual(simulated, 1)
        self.assertRegex(self.bash(script), r"Linux .* 6\.12")

    def test_simulated_evidence(self):
        platform = Snp()
        shutil.copy(platform.evidence, self.clone / "report.bin")
        self.env["MEASUREMENT"] = platform.read("evidence.bin")[0x90:0xc0].hex()
        self.stand_in("cc-verify", shlex.join(map(str, [
            "exec", BIN / "cc-verify", "--offline", "--root", platform.root,
            "--collateral", platform.folder])) + ' "$@"')
        self.assertRegex(self.bash(BLOCKS["Checking any VM's evidence"][0]), "ok +measurement")
