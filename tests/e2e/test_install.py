"""What `cmake --install` lays out for users: manual pages, completion and the service."""
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        output("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
        cls.prefix = (folder / "first").rename(folder / "moved")

    def complete(self, line):
        script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _cc_sandbox; '
                  'echo "${COMPREPLY[*]}"')
        words = line.split(" ")
        return output("bash", "-c", script,
                      self.prefix / "share/bash-completion/completions" / words[0], *words,
                      env={"PATH": f"{self.prefix}/bin:{os.defpath}"}).split()

    def test_programs_load_libraries_from_no_users_folder(self):
        programs = list(self.prefix.glob("bin/*"))
        self.assertGreaterEqual(len(programs), 7)
        for program in programs + list(self.prefix.rglob("libccverify.so")):
            for path in re.findall(r"=> (\S+)", output("ldd", program)):
                self.assertRegex(path, f"^(/lib|/usr/lib|{self.prefix})", program)

    def test_each_command_and_option_is_in_the_manual(self):
        page = self.prefix / "share/man/man1/cc-sandbox.1"
        shown = subprocess.run(["groff", "-man", "-Tascii", "-ww", "-P-cbou", page], check=True,
                               capture_output=True, text=True)
        self.assertEqual(shown.stderr, "")
        commands = self.complete("cc-sandbox ")
        self.assertIn("run", commands)
        for command in commands:
            self.assertIn(f"CC-SANDBOX {command.upper()}\n", shown.stdout)
            for option in self.complete(f"cc-sandbox {command} --"):
                self.assertIn(option, shown.stdout)

    def test_completion(self):
        self.assertEqual(self.complete("cc-sandbox snap"), ["snapshot"])
        self.assertEqual(self.complete("cc-sandbox secret r"), ["revoke", "rm", "rotate"])
        self.assertEqual(self.complete("cc-sandbox run --works"), ["--workspace"])
        self.assertEqual(self.complete("cc-sandbox run --tee si"), ["sim", "sim-tdx"])
        self.assertEqual(self.complete("cc-sandbox run -- ls --"), [])
        self.assertEqual(self.complete("cc-verify me"), ["measure"])

    def test_the_service_names_the_installed_broker(self):
        unit = (self.prefix / "lib/systemd/system/cc-broker.service").read_text()
        self.assertIn(f"ExecStart={self.prefix.parent}/first/bin/cc-broker ", unit)
