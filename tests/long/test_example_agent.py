"""examples/coding-agent: OpenAI's unmodified Codex in a guest, and a stand-in for its model."""
import json
import re
import secrets
import subprocess

from example_case import ExampleCase
from example_servers import EXAMPLES, Model, demanding

PROMPT = "Fix the spelling in greeting.txt"
COMMAND = r"sed -i s/Helo/Hello/ greeting.txt; cat /proc/[0-9]*/environ | tr '\0' '\n' | grep KEY"


class CodingAgent(ExampleCase):
    def install(self):
        tools = subprocess.run([EXAMPLES.parent / "tests/tools", "npm", EXAMPLES / "coding-agent"],
                               capture_output=True, text=True)
        if tools.returncode == 3:
            self.skipTest(tools.stderr)
        self.assertEqual(tools.returncode, 0, tools.stderr)
        self.example("coding-agent/import-image", f"{tools.stdout.strip()}/node_modules")

    def test_codex_edits_a_workspace_and_holds_only_a_placeholder(self):
        key = f"sk-proj-{secrets.token_hex(24)}"
        model = Model(COMMAND, "It is fixed.")
        api = self.internet.https("model.test", demanding(f"Bearer {key}", model))
        self.internet.configure(self.home)
        self.install()
        workspace, patch = self.folder / "project", self.folder / "changes.patch"
        workspace.mkdir()
        (workspace / "greeting.txt").write_text("Helo, world\n")

        output = self.example("coding-agent/run", workspace, PROMPT, "--patch", patch,
                              *self.allowing(api), *self.dumping,
                              API_HOST=api.authority, OPENAI_API_KEY=key)

        self.assertIn(PROMPT, json.dumps(model.inputs))
        self.assertIn(model.answer, output)
        self.assertIn("-Helo, world\n+Hello, world\n", patch.read_text())
        self.assertEqual((workspace / "greeting.txt").read_text(), "Helo, world\n")

        [held] = set(re.findall(r"CODEX_API_KEY=([\w-]+)", json.dumps(model.results())))
        self.assertRegex(held, "^sk-proj-ccplaceholder")
        self.assertGreater(self.count_in_memory(held)[0], 0)
        self.assertEqual(self.count_in_memory(key), (0, 0))
        self.assertEqual({(event["host"], event["path"]) for event in self.audit(
            "--secret", "CODEX_API_KEY", "--tool", "egress.request")},
            {("model.test", "/v1/responses")})
        self.assertEqual(self.audit("--denied"), [])
