"""Each way to install, in a clean Debian root, as an ordinary user and without the checkout."""
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from link_client import BIN

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cc-sandbox"
INSTALL = "sudo apt-get -qq update; sudo apt-get -qq install -y --no-install-recommends"

# tpm2-tss asks for udev only to set a device's owner, and these roots have no devices.
NO_UDEV = """
mkdir -p stand-in/DEBIAN
printf '%s\\n' 'Package: tpm-udev' 'Version: 9' 'Architecture: all' 'Maintainer: none' \
    'Description: stand-in' >stand-in/DEBIAN/control
dpkg-deb --root-owner-group --build stand-in; sudo dpkg -i stand-in.deb
"""
SANDBOX_JOB = """
export CC_HOME=$(mktemp -d) CC_OFFLINE=1 CC_TEE=sim CC_IMAGE=busybox CC_BOOT_TIMEOUT=300
printf kept-secret | cc-sandbox secret set TOKEN --release
cc-sandbox run --secret TOKEN -- sh -c 'echo "the guest has $TOKEN"' </dev/null
id=$(cc-sandbox create)
cc-sandbox exec "$id" -- sh -c 'echo survives a pause >note' </dev/null
cc-sandbox pause "$id"; cc-sandbox resume "$id"
cc-sandbox exec "$id" -- cat note </dev/null
cc-sandbox broker stop
"""
VERIFIER_JOB = """
cc-verify evidence/report.bin --offline --collateral evidence --root evidence/root.pem --json
if cc-verify evidence/report.bin --offline --collateral evidence; then exit 1; fi
"""


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, errors="replace", **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-6000:]}"
    return done.stdout


@unittest.skipUnless(os.geteuid() == 0 and shutil.which("debootstrap"),
                     "it needs root and debootstrap")
class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(dir="/var/tmp")))
        cls.files = cls.folder / "files"
        run(ROOT / "ci/package", cls.files)
        (cls.files / "evidence").mkdir()
        run(BIN / "write-snp-evidence", cls.files / "evidence")
        (cls.files / "evidence/crl-revoking.der").unlink()

    def new_root(self, suite):
        pristine = self.folder / suite
        if not pristine.exists():
            run(ROOT / "ci/clean-root", "make", pristine, suite)
        self.root = self.folder / self._testMethodName
        self.home = self.root / "home/tester"
        self.addCleanup(shutil.rmtree, self.root)
        run("cp", "-a", pristine, self.root)
        self.give(*self.files.iterdir())

    def give(self, *paths, to="."):
        (self.home / to).mkdir(parents=True, exist_ok=True)
        run("cp", "-a", *paths, self.home / to)
        run("chown", "-R", "1000:1000", self.home)

    def enter(self, script):
        return run(ROOT / "ci/clean-root", "enter", self.root, script)

    def assert_verifies(self, setting=""):
        said = self.enter(setting + VERIFIER_JOB)
        self.assertRegex(said, r'"verdict": ?"accept"')
        self.assertIn("simulated", said)

    def assert_does_its_jobs(self, setting=""):
        said = self.enter(setting + SANDBOX_JOB)
        self.assertIn("the guest has kept-secret\n", said)
        self.assertIn("survives a pause\n", said)
        self.assert_verifies(setting)

    def test_debian_packages(self):
        self.new_root("bookworm")
        self.enter(f"{NO_UDEV}{INSTALL} ./cc-verify_*.deb")
        self.assert_verifies()
        self.assertNotRegex(self.enter("dpkg-query -W"), "qemu|sqlite|libpq|seccomp-dev")
        self.enter(f"{INSTALL} ./cc-*.deb")
        self.assert_does_its_jobs()
        self.assertNotIn("RPATH", run("readelf", "-d", self.root / "usr/bin/cc-broker"))
        self.enter("sudo apt-get -qq purge -y cc-sandbox cc-launch cc-verify cc-attest")
        self.assertEqual(list((self.root / "usr").rglob("cc-*")), [])

    def check_tarball(self, suite):
        self.new_root(suite)
        manual = (ROOT / "docs/install.md").read_text()
        needs = re.search(r"apt-get install (qemu-system-x86[^`]*)", manual)[1].replace("\\\n", "")
        self.enter(f"{INSTALL} {needs}\ntar xf cc-sandbox-*.tar.gz; mv cc-sandbox-*64 'any where'")
        self.assert_does_its_jobs("PATH=$PWD/'any where'/bin:$PATH")

    def test_tarball_on_debian_12(self):
        self.check_tarball("bookworm")

    def test_tarball_on_debian_13(self):
        self.check_tarball("trixie")

    def test_git(self):
        self.new_root("bookworm")
        run("git", "clone", "--bare", ROOT, self.home / "source.git")
        self.give(CACHE / "kernel", to=".cache/cc-sandbox")  # test_reproducible.py builds one.
        self.enter(f"{INSTALL} git make; git clone file://$PWD/source.git; make -C source verifier")
        self.assertNotRegex(self.enter("dpkg-query -W"), "qemu|libsqlite3-dev|libpq|seccomp-dev")
        self.assert_verifies("PATH=$PWD/source/build-verifier/bin:$PATH")
        self.enter("cd source; make run; sudo make install; cd; rm -rf source source.git .cache")
        self.assert_does_its_jobs()
