"""A test case with a $CC_HOME and an embedded broker of its own."""
import http.client
import json
import os
import secrets
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from link_client import BIN, PATIENCE, TEST_PROGRAMS, is_running, process_status, wait_until
from openapi_check import check_reply
from postgres import database_env

SANDBOX = BIN / "cc-sandbox"
RELEASE = BIN.parent / "share/cc-sandbox/release"
IMAGE = BIN.parent / "share/cc-sandbox/images/busybox.img"
MANIFEST = json.loads((RELEASE / "manifest.json").read_text())


def write_manifest(folder, name, cmdline):
    subprocess.run([BIN / "cc-verify", "manifest", folder, "--name", name, "--cmdline-file",
                    "/dev/stdin"], input=cmdline, text=True, check=True, stdout=subprocess.DEVNULL)


def descendants(pid):
    """By each process's parent, since a thread's own list of children goes when the thread ends."""
    children = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            stat = Path(f"/proc/{entry}/stat").read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            continue  # It has just ended.
        children.setdefault(int(stat.rpartition(b")")[2].split()[1]), []).append(int(entry))
    found = children.pop(pid, [])
    for child in found:
        found += children.pop(child, [])
    return found


def hostile(**options):
    """The arguments that put hostile_host.py on the link."""
    script = Path(__file__).with_name("hostile_host.py")
    return ["--via", shlex.join([sys.executable, str(script), json.dumps(options, default=str)])]


class SandboxCase(unittest.TestCase):
    tee = "sim"

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="cc-test-")))
        self.home = self.folder / "home"
        (self.folder / "tmp").mkdir()
        self.env = {**os.environ, "CC_HOME": str(self.home), "CC_ACCEL": "tcg", "CC_OFFLINE": "1",
                    "CC_IMAGE": "busybox", "CC_POOL": "0", "CC_BOOT_TIMEOUT": str(PATIENCE),
                    "TMPDIR": str(self.folder / "tmp"), "PATH": f"{BIN}:{os.environ['PATH']}",
                    **database_env()}
        self.env.pop("CC_TEE", None)
        self.addCleanup(self.stop_broker)

    def stop_broker(self):
        self.cli("broker", "stop")
        self.assertNotRegex(self.log(), "Sanitizer|runtime error")

    def log(self):
        path = self.home / "broker.log"
        return path.read_text() if path.exists() else ""

    def cli(self, *arguments, status=0, input=b"", **options):
        done = subprocess.run([SANDBOX, *arguments], input=input, capture_output=True,
                              env=self.env, timeout=4 * PATIENCE, **options)
        done.stderr = done.stderr.decode()
        self.assertEqual(done.returncode, status, f"{done.stderr}\n{done.stdout[:4000]}")
        return done

    def shell(self, script, *options, **more):
        return self.cli("run", "--tee", self.tee, *options, "--", "sh", "-c", script, **more)

    def start(self, script, *options, **more):
        """Starts `run` without waiting for it."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.enterContext(subprocess.Popen(
            [SANDBOX, "run", "--tee", self.tee, *options, "--", "sh", "-c", script], env=self.env,
            **{**pipes, **more}))
        self.addCleanup(process.kill)
        return process

    def set_secret(self, name="TOKEN"):
        value = f"canary-{secrets.token_hex(16)}".encode()
        self.cli("secret", "set", name, "--release", input=value + b"\n")
        return value

    def assert_refused(self, pattern, *options):
        """Asks for the secret TOKEN, and returns the message with which that is refused."""
        sent = self.log().count("sending the secret")
        done = self.shell("echo $TOKEN", "--secret", "TOKEN", *options, status=125)
        self.assertRegex(done.stderr, pattern)
        self.assertEqual(done.stdout, b"")
        self.assertEqual(self.log().count("sending the secret"), sent)
        self.assertEqual(descendants(self.broker_pid()), [])
        return done.stderr

    def rogue(self, mode):
        return ["--via", shlex.join([str(TEST_PROGRAMS / "rogue-guest"), mode, str(self.folder)])]

    def connect(self):
        connection = self.enterContext(socket.socket(socket.AF_UNIX))
        connection.settimeout(PATIENCE)
        connection.connect(str(self.home / "broker.sock"))
        return connection

    def api(self, method, path, body=None, headers={}):
        """The status and the JSON of the reply."""
        connection = http.client.HTTPConnection("broker")
        connection.sock = self.connect()
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                           headers)
        reply = connection.getresponse()
        data = reply.read()
        connection.close()
        check_reply(method, path, reply.status, reply.getheader("Content-Type"), data)
        self.reply_headers = reply.headers
        is_json = reply.getheader("Content-Type") == "application/json"
        return reply.status, json.loads(data) if is_json else data

    def broker_pid(self):
        with self.connect() as connection:
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return struct.unpack("3i", credentials)[0]

    def vm_processes(self):
        """The launcher and all below it. There must be a QEMU among them."""
        pids = descendants(self.broker_pid())
        self.assertIn("qemu-system-x86", [process_status(pid)["Name"] for pid in pids])
        return pids

    def assert_all_gone(self, pids):
        wait_until(lambda: not any(map(is_running, pids)), "the VM's processes are gone")
        self.assertEqual(list((self.folder / "tmp").iterdir()), [])
        lasting = {"broker.log", "broker.sock", "master.key", "state.db", "state.db-shm",
                   "state.db-wal", "images", "launchers.sock", "audit.checkpoint"}
        self.assertLessEqual({path.name for path in self.home.iterdir()}, lasting)
