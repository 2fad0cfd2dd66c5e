"""A test case that runs cc-verify with a folder and a cache of its own."""
import json
import os
import subprocess
import tempfile
import unittest
from collections import namedtuple
from pathlib import Path

VERIFY = Path(os.environ["CC_BIN"], "cc-verify")

Result = namedtuple("Result", "status verdict")


def real_evidence():
    folder = Path(os.environ.get("CC_SHARED", "/nonexistent"), "evidence")
    if not folder.is_dir():
        raise unittest.SkipTest("CC_SHARED does not name a folder with real evidence")
    return folder


class VerifyCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self._paths = 0

    def new_path(self):
        self._paths += 1
        return self.folder / str(self._paths)

    def write(self, contents):
        """Saves bytes as they are, and anything else as JSON."""
        path = self.new_path()
        path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        return path

    def verify(self, *arguments):
        done = subprocess.run([VERIFY, *arguments, "--json"], capture_output=True, timeout=120,
                              env={**os.environ, "XDG_CACHE_HOME": str(self.folder / "cache")})
        self.assertTrue(done.stdout, done.stderr)
        return Result(done.returncode, json.loads(done.stdout))

    def assert_accepted(self, result):
        self.assertEqual((result.status, result.verdict["verdict"]), (0, "accept"), result)
        return result.verdict

    def assert_rejected(self, result, reason, text=""):
        self.assertEqual((result.status, result.verdict["reason"]), (1, reason), result)
        self.assertIn(text, result.verdict["message"])
