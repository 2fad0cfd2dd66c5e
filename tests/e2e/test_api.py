"""The broker's HTTP API, used without the CLI."""
import json
import os
import socket
import subprocess
import sys
import unittest

from lifecycle_case import LifecycleCase
from link_client import BIN, is_running, wait_until
from sandbox_case import SandboxCase


class Api(LifecycleCase):
    def setUp(self):
        super().setUp()
        self.start_broker()

    def test_a_caller_that_stalls_or_gives_up_delays_no_other(self):
        handle = self.create()
        self.begin(handle, "yes", b'"stdout"')
        deaf = self.begin(handle, "sleep 9999", b'"pid"', stdin=True, tag="deaf")
        headers = self.envd_headers(handle)
        body = json.dumps({"process": {"tag": "deaf"}, "input": {"stdin": "A" * 200000}})
        for count in range(5):
            with self.connect() as impatient:
                impatient.sendall(("POST /process.Process/SendInput HTTP/1.1\r\nHost: broker\r\n"
                                   f"E2b-Sandbox-Id: {handle['sandboxID']}\r\n"
                                   "Content-Type: application/json\r\n"
                                   f"Content-Length: {len(body)}\r\n\r\n{body}").encode())
                self.assertEqual(self.execute(handle, f"echo {count}"), b"%d\n" % count)
        self.call("POST", "/process.Process/CloseStdin", {"process": {"tag": "deaf"}},
                  headers=headers)
        deaf.close()
        self.kill(handle)
        self.assertEqual(self.processes(), [])

    def test_bad_requests(self):
        for method, path, body, status, message in [
                ("GET", "/nothing", None, 404, "no such route"),
                ("GET", "/sandboxes/x/attestation", None, 404, "not found"),
                ("POST", "/sandboxes", b"{", 400, "line 1"),
                ("POST", "/sandboxes", b"[" * 9999, 400, "nested"),
                ("POST", "/sandboxes", b" " * (3 << 20), 413, "at most"),
                ("POST", "/sandboxes", {"iam": {}}, 400, "iam"),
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
