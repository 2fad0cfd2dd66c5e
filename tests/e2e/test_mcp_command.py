"""`cc-sandbox mcp`. The official client's cases are in tests/sdk."""
import json
import subprocess

from link_client import PATIENCE
from npm_packages import place_script
from sandbox_case import SandboxCase


class McpCommand(SandboxCase):
    def test_the_official_client_drives_it(self):
        script = place_script("mcp_command.test.mjs", self.folder)
        done = subprocess.run(["node", "--test-reporter=tap", script], capture_output=True,
                              text=True, timeout=10 * PATIENCE, cwd=self.folder,
                              env={**self.env, "PATIENCE": str(PATIENCE)})
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"# pass [1-9]")
        self.assertNotRegex(done.stderr, "Sanitizer|runtime error")

    def test_bad_messages_are_answered_and_end_nothing(self):
        lines = ["{", "[]", "", '{"jsonrpc": "2.0", "id": 1, "method": "resources/list"}',
                 '{"jsonrpc": "2.0", "method": "notifications/cancelled"}',
                 '{"jsonrpc": "2.0", "id": 2, "method": "tools/call"}',
                 '{"jsonrpc": "2.0", "id": 3, "method": "tools/list"}', ""]
        done = self.cli("mcp", "--tee", "sim", input="\r\n".join(lines).encode())
        *errors, listed = map(json.loads, done.stdout.splitlines())
        self.assertEqual([reply["error"]["code"] for reply in errors],
                         [-32700, -32600, -32601, -32602])
        self.assertNotIn("save_changes", [tool["name"] for tool in listed["result"]["tools"]])
        self.assertIn("simulated", done.stderr)
