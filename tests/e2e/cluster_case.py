"""Brokers that share a PostgreSQL and a folder of snapshots, on loopback, without Nomad."""
import collections
import http.client
import json
import shutil
import signal
import socket
import tempfile
import unittest
from pathlib import Path

from lifecycle_case import events, output_of
from link_client import PATIENCE, frame, wait_until
from openapi_check import check_reply
from postgres import Postgres
from team_case import Home, TeamCase

Reply = collections.namedtuple("Reply", "status body")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Member(Home):
    key = None

    def connect(self, local=False):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=2 * PATIENCE)
        if local:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(2 * PATIENCE)
            connection.sock.connect(str(self.path / "broker.sock"))
        return connection

    def request(self, method, path, body=None, headers=None, local=False, check=True):
        """With the owner's key, unless there are `headers` or it goes to the socket."""
        if headers is None:
            headers = {} if local else {"X-API-Key": self.key}
        connection = self.connect(local)
        try:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                               headers)
            reply = connection.getresponse()
            data, kind = reply.read(), reply.getheader("Content-Type")
        finally:
            connection.close()
        if check:
            check_reply(method, path, reply.status, kind, data)
        return Reply(reply.status, json.loads(data) if kind == "application/json" else data)

    def call(self, method, path, body=None, **options):
        reply = self.request(method, path, body, **options)
        assert reply.status < 300, f"{method} {path}: {reply}\n{self.log()[-3000:]}"
        return reply.body

    def create(self, cc={}, headers=None, **fields):
        return self.call("POST", "/v2/sandboxes", order(cc, **fields), headers=headers)

    def info(self, sandbox):
        return self.call("GET", at(sandbox))

    def shell(self, sandbox, script):
        return output_of(events(self.call("POST", "/process.Process/Start", start(script),
                                          headers=TeamCase.envd(sandbox)))).decode()

    def events(self, sandbox):
        return [event["tool"] for event in json.loads(
            self.cli("audit", "--json", "--sandbox", sandbox["sandboxID"], "--limit", "1000"))]

    def alive(self):
        return [broker["name"] for broker in self.call("GET", "/brokers") if broker["alive"]]

    def kill(self):
        self.broker.kill()
        self.broker.wait()

    def close(self):
        if self.broker and self.broker.poll() is None:
            self.broker.send_signal(signal.SIGCONT)
            super().close()
        if self.broker:
            assert "Sanitizer" not in self.log() and "runtime error" not in self.log(), self.log()


def order(cc={}, **fields):
    return {"templateID": "busybox", "timeout": 3000, **fields,
            "cc": {"memoryMB": 128, "bootTimeout": PATIENCE, **cc}}


def at(sandbox, what=""):
    return f"/sandboxes/{sandbox['sandboxID']}{what}"


def start(script):
    return frame(0, json.dumps({"process": {"cmd": "sh", "args": ["-c", script]},
                                "stdin": False}).encode())


class ClusterCase(unittest.TestCase):
    """Each test finds the brokers `a` and `b` running."""
    lease_seconds = 3
    options = ()

    @classmethod
    def setUpClass(cls):
        cls.postgres = cls.enterClassContext(Postgres())
        cls.url = cls.postgres.new_database()
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="cc-test-")))
        cls.store = cls.folder / "store"
        cls.store.mkdir()
        cls.dial_ins = {name: f"127.0.0.1:{free_port()}" for name in "ab"}
        cls.a = cls.new_member("a")
        cls.serve(cls.a)
        cls.b = cls.new_member("b")
        cls.a.key = cls.b.key = cls.a.cli("key", "create").strip()

    @classmethod
    def new_member(cls, name, /, **cluster):
        member = Member(cls.folder / name)
        cls.addClassCleanup(member.close)
        hosts = {"listen": cls.dial_ins.get(name), "addresses": list(cls.dial_ins.values())}
        (member.path / "config.json").write_text(json.dumps({
            "version": 1, "database": {"url": cls.url}, "snapshots": {"folder": str(cls.store)},
            "api": {"failures_per_minute": 100000, "public_port": 443},
            "hosts": hosts if hosts["listen"] else {},
            "cluster": {"name": name, "listen": "127.0.0.1:0", "lease_seconds": cls.lease_seconds,
                        **cluster}}))
        member.env.pop("CC_DATABASE_URL", None)
        if name != "a":
            shutil.copy(cls.a.path / "master.key", member.path)
        return member

    @classmethod
    def serve(cls, member):
        member.serve("--listen", "127.0.0.1:0", *cls.options)

    def setUp(self):
        for member in self.a, self.b:
            if member.broker is None or member.broker.poll() is not None:
                self.serve(member)
        wait_until(lambda: self.a.alive() == ["a", "b"], "both brokers are alive")

    def create(self, member, cc={}, **fields):
        sandbox = member.create(cc, **fields)
        self.addCleanup(self.discard, sandbox)
        return sandbox

    def discard(self, sandbox):
        member = self.a if self.a.broker.poll() is None else self.b
        self.assertIn(member.request("DELETE", at(sandbox)).status, (204, 404))
