"""E2B's unmodified npm package against a real guest. The cases are in tests/sdk."""
import shutil
import subprocess
import unittest
from pathlib import Path

from envd_case import EnvdCase
from link_client import PATIENCE

TESTS = Path(__file__).resolve().parent.parent


class Sdk(EnvdCase):
    def test_commands_files_terminals_watches_and_ports(self):
        if not shutil.which("node") or subprocess.run(
                ["node", "-e", "process.exit(+(parseInt(process.versions.node) < 20))"]).returncode:
            raise unittest.SkipTest("E2B's SDK needs Node.js 20 or later")
        tools = subprocess.run([TESTS / "tools", "npm", TESTS / "sdk"], capture_output=True,
                               text=True)
        if tools.returncode == 3:
            raise unittest.SkipTest(tools.stderr)
        self.assertEqual(tools.returncode, 0, tools.stderr)
        folder = self.broker.folder
        shutil.copy(TESTS / "sdk/sdk.test.mjs", folder)
        (folder / "node_modules").symlink_to(Path(tools.stdout.strip()) / "node_modules")
        # The first use of `base` builds it.
        built = subprocess.run(["cc-sandbox", "run", "--image", "base", "--", "true"],
                               env=self.broker.env, stdin=subprocess.DEVNULL, capture_output=True)
        self.assertEqual(built.returncode, 0, built.stderr)
        url = f"http://127.0.0.1:{self.broker.port}"
        done = subprocess.run(
            ["node", "--test-reporter=tap", folder / "sdk.test.mjs"], capture_output=True,
            text=True, timeout=10 * PATIENCE,
            env={"PATH": self.broker.env["PATH"], "E2B_API_URL": url, "E2B_SANDBOX_URL": url,
                 "E2B_DOMAIN": "sandbox.invalid", "E2B_API_KEY": self.broker.key})
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"# pass [1-9]")
