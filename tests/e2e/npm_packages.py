"""The scripts of tests/sdk, with the packages that they import."""
import shutil
import subprocess
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent


def place_script(name, folder):
    """Copies it to `folder`, beside a node_modules, and returns its path. Skips without Node."""
    if not shutil.which("node") or subprocess.run(
            ["node", "-e", "process.exit(+(parseInt(process.versions.node) < 20))"]).returncode:
        raise unittest.SkipTest("the SDKs need Node.js 20 or later")
    tools = subprocess.run([TESTS / "tools", "npm", TESTS / "sdk"], capture_output=True, text=True)
    if tools.returncode == 3:
        raise unittest.SkipTest(tools.stderr)
    assert tools.returncode == 0, tools.stderr
    (folder / "node_modules").symlink_to(Path(tools.stdout.strip()) / "node_modules")
    return shutil.copy(TESTS / "sdk" / name, folder)
