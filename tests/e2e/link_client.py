"""A broker's end of the link, written from docs/link.md, and a base for the tests of cc-launch."""
import atexit
import base64
import functools
import hashlib
import json
import os
import shutil
import socket
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("CC_BIN", REPOSITORY / "build/bin")).resolve()
RELEASE = BIN.parent / "share/cc-sandbox/release"
TEST_PROGRAMS = BIN.parent / "tests"
PATIENCE = 180
LAUNCH, NEED, DATA, STARTED, ERROR = range(1, 6)

# A guest that runs a shell on its port.
SHELL_INIT = """#!/busybox sh
/busybox mkdir /bin
/busybox --install -s /bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
until [ -e /dev/vport?p1 ]; do sleep 0.01; done
exec sh <>$(echo /dev/vport?p1) >&0 2>&0
"""


@functools.cache
def scratch():
    """A folder for this run of the tests, which any user can enter."""
    folder = Path(tempfile.mkdtemp(prefix="cc-launch-test-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def program(path):
    """A copy that other users can run, wherever the build folder is."""
    return Path(shutil.copy(path, scratch()))


def make_initramfs(init, **files):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "init").write_text(init)
        subprocess.run([REPOSITORY / "kernels/build-initramfs", f"{folder}/out", f"{folder}/init",
                        f"busybox={shutil.which('busybox')}",
                        *(f"{name}={path}" for name, path in files.items())], check=True)
        return Path(folder, "out").read_bytes()


def guest_files(tee="sim", initramfs=b"not booted"):
    firmware = "firmware-sim-tdx" if "tdx" in tee else "firmware-sim-snp"
    return {"firmware": (RELEASE / firmware).read_bytes(),
            "kernel": (RELEASE / "kernel-sim").read_bytes(),
            "initramfs": initramfs,
            "root": b"the root image".ljust(4096, b"\0")}


def describe(files, tee="sim", **changes):
    return {"tee": tee, "accel": "auto", "vmm": "qemu", "cpus": 1, "memory_mib": 128,
            "host_data": "5a" * (48 if "tdx" in tee else 32), "debug": False,
            "cmdline": (REPOSITORY / "kernels/cmdline").read_text().strip(),
            "files": {role: {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
                      for role, data in files.items()},
            **changes}


def frame(kind, payload):
    return struct.pack(">BI", kind, len(payload)) + payload


def launch_frame(vm, version=1):
    return frame(LAUNCH, json.dumps({"version": version, "vm": vm}).encode())


def data_frames(data):
    return b"".join(frame(DATA, data[at:at + 65536]) for at in range(0, len(data), 65536))


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.02)


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def is_running(pid):
    try:
        return not process_status(pid)["State"].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return False


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.full = error["full"]


class Launcher:
    def __init__(self, command, env, **options):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(PATIENCE)
        with theirs:
            self.process = subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs,
                                            stderr=subprocess.PIPE, text=True, **options)
        self.asked_for = []

    def read(self, count):
        data = bytearray()
        while len(data) < count:
            piece = self.socket.recv(count - len(data))
            if not piece:
                raise EOFError(f"the link ended after {bytes(data[-200:])}: {self.finish()}")
            data += piece
        return bytes(data)

    def read_line(self):
        line = b""
        while not line.endswith(b"\n"):
            line += self.read(1)
        return line.decode().strip()

    def read_frame(self):
        kind, size = struct.unpack(">BI", self.read(5))
        return kind, self.read(size)

    def launch(self, vm, files, version=1):
        self.socket.sendall(launch_frame(vm, version))
        while True:
            kind, payload = self.read_frame()
            if kind == ERROR:
                raise Refused(json.loads(payload))
            if kind == STARTED:
                self.started = json.loads(payload)
                self.protections = self.started["protections"]
                return self
            role = next(r for r, file in vm["files"].items() if file["sha256"] == payload.hex())
            self.asked_for.append(role)
            self.socket.sendall(data_frames(files[role]))

    def ask(self, line):
        """Sends a line to the guest's port, and returns the line that comes back."""
        self.socket.sendall(line.encode() + b"\n")
        return self.read_line()

    def save_endorsements(self, folder):
        """Returns the arguments by which cc-verify trusts this launcher's simulator."""
        simulation = self.started["simulation"]
        arguments = ["--offline"]
        for index, text in enumerate([simulation["root"], *simulation["collateral"]]):
            path = folder / f"endorsement-{index}"
            path.write_bytes(base64.b64decode(text))
            arguments += ["--collateral" if index else "--root", path]
        return arguments

    def children(self):
        pid = self.process.pid
        return [int(n) for n in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def qemu(self):
        (pid,) = (n for n in self.children() if process_status(n)["Name"] != "cc-janitor")
        return pid

    def wait(self):
        """The exit status and standard error."""
        if not self.process.stderr.closed:
            self._errors = self.process.communicate(timeout=PATIENCE)[1]
        return self.process.returncode, self._errors

    def finish(self):
        self.socket.close()
        return self.wait()


class LauncherTest(unittest.TestCase):
    """Each test has its own file cache. The simulator's keys are slow to make, and are shared."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=scratch()))
        self.folder.chmod(0o755)
        self.addCleanup(shutil.rmtree, self.folder)
        self.cache = self.folder / "cache/cc-sandbox/guest-files-v1"
        self.cache.mkdir(parents=True)
        (scratch() / "simulator").mkdir(exist_ok=True)
        (self.cache.parent / "simulator").symlink_to(scratch() / "simulator")
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()
        self.env = {**os.environ, "CC_ACCEL": "tcg", "TMPDIR": str(self.temporary),
                    "XDG_CACHE_HOME": str(self.folder / "cache")}

    def use_fake_qemu(self):
        self.env["CC_QEMU"] = str(program(TEST_PROGRAMS / "fake-qemu"))

    def spawn(self, arguments=(), wrapper=(), **options):
        launcher = Launcher([*wrapper, program(BIN / "cc-launch"), *arguments], self.env, **options)
        self.addCleanup(launcher.finish)
        return launcher

    def launch(self, files=None, arguments=(), wrapper=(), tee="sim", **changes):
        files = files or guest_files(tee)
        return self.spawn(arguments, wrapper).launch(describe(files, tee, **changes), files)

    def boot_shell(self, tee="sim", **options):
        launcher = self.launch(guest_files(tee, make_initramfs(SHELL_INIT)), tee=tee, **options)
        self.assertEqual(launcher.ask("echo ready"), "ready")
        return launcher

    def check_guest_hardware(self, guest):
        """What a guest booted by boot_shell() must find, whichever back end started it."""
        self.assertEqual(guest.ask("cat /sys/class/virtio-ports/vport?p1/name"), "cc.channel")
        self.assertEqual(guest.ask("head -c 14 /dev/vda; echo"), "the root image")
        self.assertEqual(guest.ask("cat /sys/block/vda/ro"), "1")
        # Modern virtio has device ids from 0x1040: the console is 0x1043, and the disk 0x1042.
        ids = "cat /sys/bus/virtio/devices/*/../device | xargs"
        self.assertEqual(guest.ask(ids), "0x1043 0x1042")
        self.assertEqual(guest.ask("grep -l '^0x0[23]' /sys/bus/pci/devices/*/class | wc -l"), "0",
                         "a network card or a display")

    def verify(self, launcher, evidence, *arguments):
        (self.folder / "evidence").write_bytes(evidence)
        result = subprocess.run([BIN / "cc-verify", self.folder / "evidence", "--json",
                                 *launcher.save_endorsements(self.folder), *arguments],
                                stdout=subprocess.PIPE, env=self.env)
        return json.loads(result.stdout)
