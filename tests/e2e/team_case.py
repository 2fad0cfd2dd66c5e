"""A test class that shares one broker, which listens on a port of loopback."""
import base64
import collections
import contextlib
import http.client
import json
import os
import re
import socket
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from link_client import BIN, PATIENCE, frame, wait_until
from openapi_check import check_reply
from postgres import database_env

Reply = collections.namedtuple("Reply", "status headers body json")


class Home:
    """A $CC_HOME, and the programs run in it, inside `prefix` if that is a command."""

    def __init__(self, path, prefix=()):
        self.path, self.prefix, self.broker = path, list(prefix), None
        self.env = {**os.environ, "CC_HOME": str(path), "CC_ACCEL": "tcg", "CC_OFFLINE": "1",
                    "CC_IMAGE": "busybox", "CC_POOL": "0", "CC_BOOT_TIMEOUT": str(PATIENCE),
                    **database_env()}
        self.env.pop("CC_TEE", None)
        path.mkdir(0o700)

    def run(self, program, *arguments, status=0, input=""):
        done = subprocess.run([*self.prefix, BIN / program, *arguments], input=input, text=True,
                              capture_output=True, env=self.env, timeout=2 * PATIENCE)
        assert done.returncode == status, f"{arguments}: {done.returncode}\n{done.stderr}"
        return done.stderr if status else done.stdout

    def cli(self, *arguments, **options):
        """Standard output; or for a `status` other than 0, standard error."""
        return self.run("cc-sandbox", *arguments, **options)

    def configure(self, **api):
        (self.path / "config.json").write_text(json.dumps({"version": 1, "api": api}))

    def log(self):
        return (self.path / "served.log").read_text()

    def serve(self, *options):
        with (self.path / "served.log").open("w") as log:
            self.broker = subprocess.Popen(
                [*self.prefix, BIN / "cc-broker", "--tee", "sim", *options], env=self.env,
                stderr=log)
        wait_until(lambda: "is serving" in self.log() or self.broker.poll() is not None,
                   "the broker serves")
        found = re.search(r' and https?://.*:(\d+)"', self.log())
        assert found, self.log()
        self.port = int(found[1])

    def close(self):
        self.cli("broker", "stop")
        if self.broker:
            assert self.broker.wait(PATIENCE) == 0, self.log()

    def add_user(self, tenant, name, role="member"):
        """Returns a key of theirs."""
        self.cli("user", "add", name, "--tenant", tenant, "--role", role)
        return self.cli("key", "create", "--user", name, "--tenant", tenant).strip()


class TeamCase(unittest.TestCase):
    settings = {"failures_per_minute": 100000}

    @classmethod
    def new_home(cls, prefix=()):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="cc-test-")))
        home = Home(folder / "home", prefix)
        cls.addClassCleanup(home.close)
        return home

    @classmethod
    def setUpClass(cls):
        cls.home = cls.new_home()
        cls.home.configure(**cls.settings)
        cls.home.serve("--listen", "127.0.0.1:0")
        cls.key = cls.home.cli("key", "create").strip()

    def connect(self, source="127.0.0.1"):
        return self.enterContext(socket.create_connection(
            ("127.0.0.1", self.home.port), PATIENCE, source_address=(source, 0)))

    @classmethod
    def request(cls, method, path, body=None, key=None, headers={}, check=True):
        """With `check`, the reply must be one that the OpenAPI document allows."""
        connection = http.client.HTTPConnection("127.0.0.1", cls.home.port, timeout=PATIENCE)
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                           {**({"X-API-Key": key} if key else {}), **headers})
        reply = connection.getresponse()
        with contextlib.closing(connection):
            data, kind = reply.read(), reply.getheader("Content-Type")
        if check:
            check_reply(method, path, reply.status, kind, data)
        return Reply(reply.status, reply.headers, data,
                     json.loads(data) if data and kind == "application/json" else None)

    @classmethod
    def create(cls, key, **fields):
        reply = cls.request("POST", "/v2/sandboxes",
                            {"templateID": "busybox", "timeout": 3000, **fields}, key)
        assert reply.status == 201, reply.body
        return reply.json

    @staticmethod
    def envd(sandbox):
        return {"E2b-Sandbox-Id": sandbox["sandboxID"],
                "X-Access-Token": sandbox["envdAccessToken"]}

    @classmethod
    def shell(cls, sandbox, script):
        """Standard output and standard error together."""
        start = {"process": {"cmd": "/bin/sh", "args": ["-c", script]}, "stdin": False}
        body = cls.request("POST", "/process.Process/Start", frame(0, json.dumps(start).encode()),
                           headers={**cls.envd(sandbox),
                                    "Content-Type": "application/connect+json"}).body
        output = b""
        while body:
            end = 5 + struct.unpack(">BI", body[:5])[1]
            message, body = json.loads(body[5:end]), body[end:]
            assert "error" not in message, message
            data = message.get("event", {}).get("data", {})
            output += base64.b64decode(data.get("stdout", data.get("stderr", "")))
        return output.decode()


def read_reply(connection):
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, reply.read()
