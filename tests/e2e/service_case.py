"""A test case that runs cc-verify against a stand-in, with a cache that it can inspect and age."""
import hashlib
import json
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from simulated import BIN

ACCEPTED, REJECTED, USAGE, UNREACHABLE = range(4)
RECORD_HEAD = b"cc-collateral 1\n"


class ServiceTest(unittest.TestCase):
    """Subclasses set `service`, a started stand-in, and `platform`."""

    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cache = self.scratch / "cc-sandbox/collateral/v1"
        self.env = {name: value for name, value in os.environ.items()
                    if not name.lower().endswith("_proxy")}
        self.env["XDG_CACHE_HOME"] = str(self.scratch)

    def command(self, *arguments, url=None):
        url = url or self.service.url
        return [BIN / "cc-verify", *arguments, "--kds-url", url, "--pcs-url", url]

    def verify_command(self, *arguments, command="verify", url=None):
        return self.command(command, self.platform.evidence, "--root", self.platform.root,
                            *arguments, url=url)

    def run_command(self, command, status):
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def verify(self, status, *arguments, url=None):
        done = self.run_command(self.verify_command("--json", *arguments, url=url), status)
        verdict = json.loads(done.stdout)
        self.assertEqual(verdict["verdict"], "accept" if status == ACCEPTED else "reject")
        return verdict

    def threads_arguments(self):
        return [self.platform.evidence, self.service.url, self.platform.root]

    def in_threads(self):
        """The distinct outcomes of 100 verifications at once."""
        command = [BIN / "verify-in-threads", *self.threads_arguments()]
        lines = self.run_command(command, 0).stdout.splitlines()
        self.assertEqual(len(lines), 100)
        return set(lines)

    def assert_warns(self, text, *arguments):
        self.assertIn(text, " ".join(self.verify(ACCEPTED, *arguments)["warnings"]))

    def replies(self, text=""):
        """The cache's files for the URLs that hold `text`."""
        return [path for path in self.cache.glob("?" * 64)
                if text.encode() in path.read_bytes()[:400]]

    def age_cache(self, seconds):
        """Backdates every record, by the layout in docs/collateral.md."""
        for path in self.cache.iterdir():
            fields = bytearray(path.read_bytes()[len(RECORD_HEAD) + 32:])
            if fields:
                at = 4 + struct.unpack_from("<I", fields)[0]
                times = struct.unpack_from("<QQ", fields, at)
                struct.pack_into("<QQ", fields, at, *(t and t - seconds * 1000 for t in times))
                path.write_bytes(RECORD_HEAD + hashlib.sha256(fields).digest() + fields)
