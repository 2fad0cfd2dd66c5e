"""Real programs under the workload's confinement, and across a pause, on the image `base`."""
import shlex
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from snapshot_case import SnapshotCase  # noqa: E402

CALLS = """
import ctypes, os, signal, threading
libc = ctypes.CDLL(None, use_errno=True)
open("file", "w").close()
os.setxattr("file", "user.note", b"kept")
print(os.getxattr("file", "user.note").decode())
thread = threading.Thread(target=print, args=["thread"])
thread.start()
thread.join()
if (child := os.fork()) == 0:
    signal.pause()
print("traced" if libc.ptrace(16, child, 0, 0) == 0 else "not traced")
os.kill(child, 9)
"""

# Many creations at once, in one part of the inode table, none of which may read a fresh block.
CREATIONS = """
for folder in 1 2 3 4; do
    (mkdir -p many/$folder; for n in $(seq 1500); do : >many/$folder/$n || exit; done) &
done; wait; sync; find many -type f | wc -l
"""

# Most of its memory limit, and each kind of state that the manual promises.
HOLDER = """
import ctypes, fcntl, multiprocessing, os, select, socket, zlib
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
memory = bytearray(os.urandom(1 << 20)) * 130
crc = zlib.crc32(memory)
segment = libc.shmat(libc.shmget(0, 4096, 0o600), None, 0)
ctypes.memmove(segment, b"shared", 6)
from_the_image = open(".profile")
os.unlink(".profile")
locked = open("lock", "w")
fcntl.flock(locked, fcntl.LOCK_EX)
semaphore = multiprocessing.Lock()
os.mkdir("watched")
watcher = libc.inotify_init()
libc.inotify_add_watch(watcher, b"watched", 0x100)
server = socket.create_server(("", 80))
open("ready", "w")
peer = server.accept()[0]
peer.recv(999)
facts = [zlib.crc32(memory) == crc, ctypes.string_at(segment, 6) == b"shared",
         len(from_the_image.read()) > 0, semaphore.acquire(False),
         select.select([watcher], [], [], 0)[0] == [watcher]]
peer.sendall(f"HTTP/1.0 200 OK\\r\\n\\r\\n{facts}".encode())
"""


class Workload(SnapshotCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.broker.cli("image", "build-base")

    def test_ordinary_programs_work(self):
        box = self.box(templateID="base", cc={"cpus": 2})
        self.assertEqual(box.run("sudo id -u 2>&1"), "0\n")
        self.assertEqual(box.run(f"python3 -c {shlex.quote(CALLS)}"), "kept\nthread\ntraced\n")
        self.assertEqual(box.run("node -p 6*7"), "42\n")
        box.run("git init -q repo; cd repo; echo a >a; git add a;"
                "git -c user.name=a -c user.email=a@a.test commit -qm a; git fsck")
        box.run("mkdir -p deb/DEBIAN deb/opt; echo a >deb/opt/a; printf '%s\\n' 'Package: a'"
                " 'Version: 1' 'Architecture: all' 'Maintainer: a' 'Description: a'"
                " >deb/DEBIAN/control; dpkg-deb -b deb a.deb;"
                "sudo apt-get -y install ./a.deb && test -e /opt/a")
        self.assertEqual(box.run(CREATIONS), "6000\n")

    def test_a_process_near_the_memory_limit_is_restored(self):
        box = self.box(templateID="base", cc={"memoryMB": 256})
        box.run(f"python3 -c {shlex.quote(HOLDER)} >log 2>&1 &"
                "until [ -e ready -o -s log ]; do sleep 0.2; done; test ! -s log")
        box.pause()
        box.resume()
        self.assertEqual(box.run("flock -n lock true || touch watched/new; curl -s localhost"),
                         str([True] * 5))


if __name__ == "__main__":
    unittest.main()
