"""The guest is the same, byte for byte, whoever builds it, wherever and whenever.

Compares this checkout's guest, whose kernel may come from the cache, with one built from nothing.
"""

import hashlib
import os
import pathlib
import shutil
import subprocess
import tempfile
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[2]
RELEASE = "build/share/cc-sandbox/release"
FILES = [f"{RELEASE}/kernel", f"{RELEASE}/kernel-sim", f"{RELEASE}/initramfs", f"{RELEASE}/tools",
         "build/bin/cc-init"]
OTHER_ID = 54321


def digests(checkout):
    return {name: hashlib.sha256((checkout / name).read_bytes()).hexdigest() for name in FILES}


def copy_checkout(destination):
    """The copies are newer than the originals, and have no git history."""
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, listing.split("\0")):
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, destination / name, follow_symlinks=False)


def copy_unpacked_packages(home):
    """What CMake needs, and the packages of the tools, which Debian may have replaced since."""
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")
    if (cache / "cc-sandbox/unpack").is_dir():
        shutil.copytree(cache / "cc-sandbox/unpack", home / ".cache/cc-sandbox/unpack",
                        symlinks=True)
    tools = pathlib.Path(subprocess.check_output(
        [ROOT / "ci/debian-suite", "unpack", "trixie", "criu"], text=True).strip())
    shutil.copytree(tools, home / ".cache/cc-sandbox/debian" / tools.name, symlinks=True)


def become_another_user(home):
    """Returns the start of a command line."""
    if os.geteuid() != 0:
        return ["unshare", f"--map-user={OTHER_ID}", f"--map-group={OTHER_ID}"]
    subprocess.run(["chown", "-R", f"{OTHER_ID}:{OTHER_ID}", home], check=True)
    return ["setpriv", f"--reuid={OTHER_ID}", f"--regid={OTHER_ID}", "--clear-groups"]


class ReproducibleTest(unittest.TestCase):
    maxDiff = None

    def test_two_builds_are_identical(self):
        subprocess.run(["make", "guest"], cwd=ROOT, check=True)

        home = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        other = home / "some/other/checkout"
        copy_checkout(other)
        copy_unpacked_packages(home)
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "USER": "other", "LANG": "C.UTF-8",
               "TZ": "Pacific/Kiritimati"}
        subprocess.run([*become_another_user(home), "make", "guest"], cwd=other, env=env,
                       umask=0o077, check=True)

        self.assertEqual(digests(ROOT), digests(other))
        for name, digest in digests(other).items():
            print(digest, name)


if __name__ == "__main__":
    unittest.main()
