"""The broker's HTTP API, used without the CLI."""
import base64
import json
import os
import re
import socket
import struct
import subprocess
import sys
import unittest

from link_client import BIN, PATIENCE, frame, is_running, wait_until
from sandbox_case import RELEASE, SandboxCase, descendants


def events(body):
    while body:
        size = struct.unpack(">BI", body[:5])[1]
        yield json.loads(body[5:5 + size])
        body = body[5 + size:]


class Api(SandboxCase):
    def setUp(self):
        super().setUp()
        self.broker = self.enterContext(subprocess.Popen(
            [BIN / "cc-broker", "--tee", "sim"], env=self.env, stderr=subprocess.PIPE, text=True))
        self.addCleanup(self.stop)
        self.assertIn("is serving", self.broker.stderr.readline())

    def stop(self):
        self.broker.terminate()
        errors = self.broker.communicate(timeout=PATIENCE)[1]
        self.assertEqual(self.broker.returncode, 0, errors)

    def run_command(self, sandbox, script):
        request = {"process": {"cmd": "sh", "args": ["-c", script]}, "stdin": False}
        status, body = self.api("POST", "/process.Process/Start",
                                frame(0, json.dumps(request).encode()), {"E2b-Sandbox-Id": sandbox})
        self.assertEqual(status, 200)
        return list(events(body))

    def begin(self, sandbox, method, body):
        """Sends a request, and returns its socket unread."""
        connection = self.connect()
        connection.sendall(f"POST /process.Process/{method} HTTP/1.1\r\nHost: broker\r\n"
                           f"Content-Length: {len(body)}\r\nE2b-Sandbox-Id: {sandbox}\r\n\r\n"
                           .encode() + body)
        return connection

    def test_a_sandboxs_life(self):
        status, handle = self.api("POST", "/v2/sandboxes", {"cc": {"bootTimeout": PATIENCE}})
        self.assertEqual((status, handle["cc"]["simulated"]), (201, True))
        sandbox = handle["sandboxID"]

        record = self.api("GET", f"/sandboxes/{sandbox}/attestation")[1]
        self.assertEqual((record["simulated"], record["verdict"]["simulated"]), (True, True))
        shown = subprocess.run([BIN / "cc-verify", "show", "-", "--json"], check=True,
                               input=record["evidence"].encode(), stdout=subprocess.PIPE).stdout
        measurement = json.loads(shown)["claims"]["measurement"]
        self.assertEqual(measurement, record["verdict"]["claims"]["measurement"])
        self.assertIn(measurement, (RELEASE / "manifest.json").read_text())

        # A caller that never reads its endless output delays no other, and frees its stream.
        stalled = self.begin(sandbox, "Start", frame(0, b'{"process": {"cmd": "yes"}}'))
        self.assertIn(b"200", stalled.recv(20))
        for count in range(1, 150):  # More than there are slots for streams or commands.
            start, data, end, last = self.run_command(sandbox, f"echo {count}; exit 3")
            self.assertEqual(base64.b64decode(data["event"]["data"]["stdout"]), b"%d\n" % count)
        self.assertEqual((end["event"]["end"]["exitCode"], last), (3, {}))

        # Input that is given up on frees its slot, though the command never reads it.
        sleep = b'{"process": {"cmd": "sleep", "args": ["9999"]}}'
        deaf = self.begin(sandbox, "Start", frame(0, sleep))
        reply = b""
        while not (found := re.search(rb'"pid":(\d+)}', reply)):
            reply += deaf.recv(4096)
        process = {"pid": int(found[1])}
        for _ in range(140):
            with self.begin(sandbox, "SendInput", json.dumps(
                    {"process": process, "input": {"stdin": "A" * 90000}}).encode()):
                self.run_command(sandbox, "true")
        self.assertEqual(self.api("POST", "/process.Process/CloseStdin", {"process": process},
                                  {"E2b-Sandbox-Id": sandbox}), (200, {}))

        status, error = self.api("POST", "/process.Process/SendSignal",
                                 {"process": start["event"]["start"], "signal": "SIGNAL_SIGKILL"},
                                 {"E2b-Sandbox-Id": sandbox})
        self.assertEqual((status, error["code"]), (404, "not_found"))
        self.assertEqual(self.api("DELETE", f"/sandboxes/{sandbox}")[0], 204)
        self.assertEqual(descendants(self.broker.pid), [])
        self.assertIn("error", self.run_command(sandbox, "true")[0])

    def test_bad_requests(self):
        for method, path, body, status, message in [
                ("GET", "/nothing", None, 404, "no such route"),
                ("GET", "/sandboxes/x/attestation", None, 404, "not found"),
                ("POST", "/sandboxes", b"{", 400, "line 1"),
                ("POST", "/sandboxes", b"[" * 9999, 400, "nested"),
                ("POST", "/sandboxes", b" " * (3 << 20), 400, "at most"),
                ("POST", "/sandboxes", {"mcp": {}}, 400, "mcp"),
                ("POST", "/sandboxes", {"timeout": 1.5}, 400, "whole number"),
                ("POST", "/sandboxes", {"cc": {"secrets": [1]}}, 400, "list of strings"),
                ("POST", "/secrets", b'{"name": "A", "value": hunter2}', 400, "not valid JSON")]:
            with self.subTest(path=path, message=message):
                got, error = self.api(method, path, body)
                self.assertEqual((got, error["code"]), (status, status))
                self.assertIn(message, error["message"])
                self.assertNotIn("hunter2", error["message"])

    def test_a_second_broker_is_refused(self):
        done = subprocess.run([BIN / "cc-broker"], env=self.env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("a broker is running", done.stderr)

    @unittest.skipUnless(os.geteuid() == 0, "needs root, to act as another user")
    def test_another_user_gets_no_answer_even_with_the_socket_open_to_all(self):
        for path in self.folder, self.home, self.home / "broker.sock":
            path.chmod(0o755 if path.is_dir() else 0o777)
        ask = ("import os, socket, sys; os.setuid(int(sys.argv[2]));"
               "s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
               "s.sendall(b'GET /secrets HTTP/1.0\\r\\n\\r\\n'); print(s.recv(12))")
        replies = [subprocess.run([sys.executable, "-c", ask, self.home / "broker.sock", uid],
                                  capture_output=True, text=True).stdout for uid in ("0", "65534")]
        self.assertEqual(["200" in reply for reply in replies], [True, False])


class Embedded(SandboxCase):
    def test_it_exits_when_idle(self):
        self.cli("secret", "ls")
        pid = self.broker_pid()
        wait_until(lambda: not is_running(pid), "the broker has exited")
        self.assertFalse((self.home / "broker.sock").exists())

    @unittest.skipUnless(os.geteuid() == 0, "needs root, to act as another user")
    def test_nothing_is_sent_to_another_users_socket(self):
        self.home.mkdir(0o700)
        with socket.socket(socket.AF_UNIX) as impostor:
            impostor.bind(str(self.home / "broker.sock"))
            subprocess.run([sys.executable, "-c", "import os, socket; os.setuid(65534);"
                            "socket.socket(fileno=0).listen()"], stdin=impostor, check=True)
            done = self.cli("secret", "set", "A", input=b"x", status=1)
            self.assertIn("another user listens", done.stderr)
            with impostor.accept()[0] as connection:
                self.assertEqual(connection.recv(100), b"")
