"""E2B's unmodified npm package against a real guest. The cases are in tests/sdk."""
import subprocess

from envd_case import EnvdCase
from link_client import PATIENCE
from npm_packages import place_script


class Sdk(EnvdCase):
    def test_commands_files_terminals_watches_and_ports(self):
        script = place_script("sdk.test.mjs", self.broker.folder)
        # The first use of `base` builds it.
        built = subprocess.run(["cc-sandbox", "run", "--image", "base", "--", "true"],
                               env=self.broker.env, stdin=subprocess.DEVNULL, capture_output=True)
        self.assertEqual(built.returncode, 0, built.stderr)
        url = f"http://127.0.0.1:{self.broker.port}"
        done = subprocess.run(
            ["node", "--test-reporter=tap", script], capture_output=True,
            text=True, timeout=10 * PATIENCE,
            env={"PATH": self.broker.env["PATH"], "E2B_API_URL": url, "E2B_SANDBOX_URL": url,
                 "E2B_DOMAIN": "sandbox.invalid", "E2B_API_KEY": self.broker.key})
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"# pass [1-9]")
