"""Runs the scripts of examples/ as a user would, and searches what their guests held."""
import base64
import json
import mmap
import re
import subprocess
import sys

from egress_servers import Internet
from example_servers import EXAMPLES
from link_client import PATIENCE
from sandbox_case import SandboxCase

MEMORY_MIB = 512


def spellings(token):
    """The token, and the part of its base64 that is certain, at each of the three alignments."""
    plain = token.encode()
    return [plain] + [base64.b64encode(plain[skip:])[:(len(plain) - skip) // 3 * 4]
                      for skip in range(3)]


class ExampleCase(SandboxCase):
    """Start servers on `internet`, then configure it."""

    def setUp(self):
        super().setUp()
        del self.env["CC_IMAGE"]
        self.internet = self.enterContext(Internet(self.folder))
        self.dump = self.folder / "memory"
        self.dumping = ["--tee", "sim", "--memory", f"{MEMORY_MIB}M", "--dump", self.dump]

    @staticmethod
    def allowing(*servers):
        """A name that leads to loopback is allowed only together with that address."""
        return [word for server in servers for host in (server.host, "127.0.0.1")
                for word in ("--allow", f"{host}:{server.port}")]

    def example(self, script, *arguments, **variables):
        """Returns the script's output, and shows it as it comes."""
        with subprocess.Popen(["timeout", str(20 * PATIENCE), EXAMPLES / script, *arguments],
                              env={**self.env, **variables}, text=True, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            output = ""
            for line in process.stdout:
                sys.stderr.write(line)
                output += line
        self.assertEqual(process.returncode, 0)
        return output

    def audit(self, *options):
        return json.loads(self.cli("audit", "--json", *options).stdout)

    def count_in_memory(self, token):
        """How often the dump has the token as it is, and how often within base64."""
        self.assertGreater(self.dump.stat().st_size, MEMORY_MIB << 20, "the dump is not whole")
        with self.dump.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as ram:
            plain, *encoded = (len(re.findall(re.escape(text), ram)) for text in spellings(token))
        return plain, sum(encoded)
