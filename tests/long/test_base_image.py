"""The real `base` image: what it offers a workload, and that nothing of its builder is in it."""
import socket
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from image_case import ImageCase  # noqa: E402
from sandbox_case import SANDBOX  # noqa: E402

CHECKS = """set -e
test "$(bash -lc true 2>&1)$(sudo bash -lc true 2>&1)" = ''
echo $(id -un) $(id -u) $PWD $(sudo id -u) $(umask) $(locale charmap)
TERM=xterm-256color tput colors
python -v -c 'import json' 2>&1 | grep -c 'json/__pycache__/__init__.*matches'
node -p 6*7
command -v npm git curl ps python3 >/dev/null && test -s /etc/ssl/certs/ca-certificates.crt
"""


class BaseImageTest(ImageCase):
    def test_base(self):
        subprocess.run([SANDBOX, "image", "build-base"], env=self.env, check=True)
        self.assertEqual(self.shell(CHECKS, "--image", "base").stdout.decode().splitlines(),
                         ["user 1000 /home/user 0 0022 UTF-8", "256", "1", "42"])
        files = self.contents(self.api("GET", "/images/base")[1])
        self.assertEqual((files["etc/hostname"], files["etc/resolv.conf"]), (b"sandbox\n", b""))
        settings = b"".join(data for name, data in files.items()
                            if data and name.startswith(("etc/apt/", "etc/host", "var/log/")))
        self.assertIn(b"http://deb.debian.org/debian bookworm main", settings)
        self.assertNotRegex(settings, rb"Acquire::|mmdebstrap")
        self.assertNotIn(b" %s\n" % socket.gethostname().encode(), settings)
        self.assertEqual([name for name, data in files.items()
                          if data and name.startswith("usr/share/man/")], [])


if __name__ == "__main__":
    unittest.main()
