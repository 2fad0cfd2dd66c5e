"""Makes the fixtures of stored formats for this release. See docs/compatibility.md.

    stored.py FOLDER

Every key and secret in them is made for the purpose. Nothing of anyone else's may get in, so the
snapshots have no memory, and the images no program, but a CA in place of this machine's roots.
"""
import base64
import contextlib
import gzip
import json
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway_case import GatewayCase
from link_client import BIN, wait_until
from mcp_servers import McpServer, echo
from sandbox_case import RELEASE
from team_case import Home

PASSPHRASE = "a passphrase for tests"
PENDING = "/approvals?state=pending"
IMAGES = {"plain": [], "private": ["--private"]}
POLICY = {
    "network": {"allow": ["*.test", {"host": "api.test", "ports": [443], "methods": ["POST"],
                                     "paths": ["/v1"], "addresses": ["10.1.0.0/24"],
                                     "approval": True}],
                "deny": ["bad.test"]},
    "tools": {"allow": [{"tool": "notes/echo", "approval": True, "per_minute": 60, "arguments": {
        "a": {"one_of": [1, 2]}, "b": {"like": ["x*"], "optional": True},
        "c": {"under": ["/tmp"], "optional": True}, "d": {"min": 0, "max": 9, "optional": True}}}],
        "deny": ["notes/erase"]},
    "secrets": ["*"], "images": ["plain", "private"]}
CONFIG = {
    "version": 1,
    "api": {"domain": "localhost", "connections": 100, "connections_per_address": 50,
            "head_timeout_ms": 60000, "failures_per_minute": 100},
    "approvals": {"timeout_seconds": 600, "max_pending_per_sandbox": 4, "max_pending_per_user": 8},
    "console": {"enabled": True, "session_minutes": 30},
    "egress": {"hosts": {}, "ca_files": [], "system_resolver": False},
    "kbs": {"enabled": False, "requests_per_minute": 60},
    "tools": {"recheck_seconds": 60, "calls_per_minute": 600, "breaker_failures": 3,
              "breaker_seconds": 10}}
ATTESTATION_POLICY = {
    "version": 1, "comment": "For tests.", "snp": {"min_tcb": {"Milan": {"snp": 1}}},
    "tdx": {"min_tee_tcb_svn": "00" * 16}}
ROUTES = ["/tenants", "/users", "/secrets", "/secrets/TOKEN", "/secrets/INJECTED", "/policies",
          "/policies/tenant", "/policies/users/dev", "/policies/images/plain",
          "/tool-servers/notes", "/approvals", "/webhooks", "/images/plain",
          "/images/private", "/snapshots", "/stops", "/broker/key"]


def check_no_local_names(home):
    """In the files, and in each value that is sealed."""
    found = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    key = AESGCM((home / "master.key").read_bytes()[-32:])
    with contextlib.closing(sqlite3.connect(f"file:{home}/state.db?immutable=1", uri=True)) as db:
        for table, in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            for cell in (cell for row in db.execute(f"SELECT * FROM {table}") for cell in row):
                with contextlib.suppress(TypeError, ValueError, InvalidTag):
                    raw = base64.b64decode(cell, validate=True)
                    found.append(key.decrypt(raw[1:13], raw[13:], raw[:1]))
    assert any(b"a released value" in data for data in found), "nothing was unsealed"
    for name in BIN.parent.parent, home.parent, f"{Path.home()}/", f'"{socket.gethostname()}"':
        held = re.findall(b".{0,80}%s.{0,80}" % re.escape(str(name).encode()), b"\n".join(found))
        assert not held, held


def pack(folder, target):
    def anonymous(info):
        info.uid = info.gid = info.mtime = 0
        info.uname = info.gname = ""
        return None if info.name.endswith((".log", ".sock")) else info

    with gzip.GzipFile(target, "wb", mtime=0) as file, tarfile.open(None, "w", file) as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=anonymous)


class Deployment(GatewayCase):
    policy = {}

    @classmethod
    def create(cls, key, **fields):
        """The first sandbox needs the images."""
        for name, options in {} if fields else IMAGES.items():
            root = cls.home.path.parent / name
            (root / "etc/ssl/certs").mkdir(parents=True)
            shutil.copy(cls.internet.authority.path, root / "etc/ssl/certs/ca-certificates.crt")
            (root / "image.txt").write_text(name)
            cls.home.cli("image", "import", root, name, *options)
        return super().create(key, **{"templateID": "plain", **fields})

    def decide_a_call(self, verb):
        with ThreadPoolExecutor(1) as threads:
            call = threads.submit(self.client.call, "notes__echo", {"a": 1})
            wait_until(lambda: self.ask("GET", PENDING), "the call waits")
            self.home.cli("approval", verb, self.ask("GET", PENDING)[0]["id"])
            assert call.result().get("isError", False) == (verb == "deny"), call.result()

    def fill(self):
        """Returns the paused sandbox, whose image is the private one."""
        cli = self.home.cli
        cli("tenant", "add", "other", "sandboxes=3")
        cli("secret", "set", "TOKEN", "--release", "--share", "dev", input="an older value")
        cli("secret", "rotate", "TOKEN", input="a released value")
        cli("secret", "set", "INJECTED", "--host", "api.test", "--header", "X-Key", "--budget", "9",
            input="an injected value")
        self.set_policy(POLICY)
        self.ask("PUT", "/policies/users/dev", {"network": {"deny": ["worse.test"]}})
        self.ask("PUT", "/policies/images/plain", {"secrets": ["TOKEN"]})
        self.register("notes", McpServer(echo=echo))
        self.decide_a_call("approve")
        self.decide_a_call("deny")
        paused = self.create(self.dev, templateID="private", metadata={"kept": "yes"},
                             cc={"secrets": ["TOKEN"]})
        for sandbox in self.sandbox, paused:
            reply = self.request("POST", "/files?path=/written.txt", b"written", headers={
                **self.envd(sandbox), "Content-Type": "application/octet-stream"})
            assert reply.status == 200, reply.body
        self.ask("POST", f"/sandboxes/{self.sandbox['sandboxID']}/snapshots",
                 {"name": "template", "memory": False}, self.dev)
        self.ask("DELETE", f"/sandboxes/{self.sandbox['sandboxID']}")
        self.ask("POST", f"/sandboxes/{paused['sandboxID']}/pause", {"memory": False})
        cli("stop", "thread", "runaway", "--reason", "a test")
        cli("webhook", "add", "https://hook.test/")
        return paused

    def save(self, out):
        paused = self.fill()
        home, scratch, ended = self.home, self.home.path.parent, self.sandbox["sandboxID"]
        user = Home(scratch / "user")
        user.cli("login", f"http://127.0.0.1:{home.port}", input=self.dev)
        shutil.copy(user.path / "login.json", out)
        shutil.copy(RELEASE / "manifest.json", out)
        home.cli("receipt", ended, "--output", out / "receipt")
        (out / "checkpoint.json").write_text(home.cli("audit", "checkpoint"))
        (out / "expected.json").write_text(json.dumps({
            "key": self.key, "paused": paused, "ended": ended,
            "replies": {route: self.ask("GET", route) for route in ROUTES}}, indent=1) + "\n")
        home.close()
        (home.path / "served.log").unlink()
        (home.path / "config.json").write_text(json.dumps(CONFIG))
        (home.path / "attestation-policy.json").write_text(json.dumps(ATTESTATION_POLICY))
        # The audit log names the backup's folder, so it gets a name that says nothing.
        subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-c",
                        'mount --bind "$0" /mnt && "$1" backup /mnt/backup', scratch,
                        BIN / "cc-broker"], env=home.env, check=True)
        check_no_local_names(scratch / "backup")
        pack(scratch / "backup", out / "backup.tar.gz")
        check_no_local_names(home.path)
        home.cli("secret", "master-key", "rotate", "--passphrase-file", "/dev/stdin",
                 input=PASSPHRASE)
        pack(home.path, out / "home.tar.gz")


def main(target):
    with tempfile.TemporaryDirectory() as out:
        try:
            Deployment.setUpClass()
            Deployment().save(Path(out))
        finally:
            Deployment.doClassCleanups()
        shutil.copytree(out, target, dirs_exist_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
