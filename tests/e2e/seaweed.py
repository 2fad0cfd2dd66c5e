"""A real S3 server on loopback, with AWS STS beside it: SeaweedFS."""
import base64
import datetime
import hashlib
import hmac
import http.client
import json
import secrets
import socket
import subprocess
import tempfile
import urllib.parse
from contextlib import ExitStack
from pathlib import Path

from conda_tool import conda_tool
from link_client import PATIENCE, wait_until

ROLE = "arn:aws:iam::000000000000:role/agent"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                   for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def signed_headers(method, host, target, body, access_key, secret_key, token=None):
    """Signature Version 4 for S3, written apart from the broker's. The target is canonical."""
    stamp = datetime.datetime.now(datetime.timezone.utc).strftime("%Y%m%dT%H%M%SZ")
    digest = hashlib.sha256(body).hexdigest()
    headers = {"host": host, "x-amz-content-sha256": digest, "x-amz-date": stamp}
    if token:
        headers["x-amz-security-token"] = token
    path, _, query = target.partition("?")
    names = ";".join(headers)
    canonical = "\n".join([method, path, query, *(f"{n}:{v}" for n, v in headers.items()), "",
                           names, digest])
    scope = [stamp[:8], Seaweed.region, "s3", "aws4_request"]
    text = "\n".join(["AWS4-HMAC-SHA256", stamp, "/".join(scope),
                      hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"AWS4{secret_key}".encode()
    for step in *scope, text:
        key = hmac.digest(key, step.encode(), "sha256")
    return {**headers, "authorization": f"AWS4-HMAC-SHA256 Credential={access_key}/"
            f"{'/'.join(scope)}, SignedHeaders={names}, Signature={key.hex()}"}


class Seaweed:
    """`cls.enterClassContext(Seaweed())` has `url`, `access_key`, `secret_key` and a `bucket`.
    That key may assume ROLE. Skips without the program."""
    region = "us-east-1"
    bucket = "bucket"

    def __enter__(self):
        program = conda_tool("weed", "seaweedfs")
        self.access_key, self.secret_key = "AKIA" + secrets.token_hex(8), secrets.token_hex(20)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cc-s3-")))
            self._start(stack, program, folder)
            wait_until(self._is_ready, "SeaweedFS stores an object")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _write_settings(self, folder):
        (folder / "s3.json").write_text(json.dumps({"identities": [{
            "name": "test", "actions": ["Admin", "Read", "Write", "List", "Tagging"],
            "credentials": [{"accessKey": self.access_key, "secretKey": self.secret_key}]}]}))
        bucket = f"arn:aws:s3:::{self.bucket}"
        (folder / "iam.json").write_text(json.dumps({
            "sts": {"tokenDuration": "1h", "maxSessionLength": "12h", "issuer": "test",
                    "signingKey": base64.b64encode(secrets.token_bytes(32)).decode()},
            "policies": [{"name": "bucket", "document": {"Version": "2012-10-17", "Statement": [
                {"Effect": "Allow", "Action": ["s3:*"], "Resource": [bucket, f"{bucket}/*"]}]}}],
            "roles": [{"roleName": "agent", "roleArn": ROLE, "attachedPolicies": ["bucket"],
                       "trustPolicy": {"Version": "2012-10-17", "Statement": [
                           {"Effect": "Allow", "Principal": "*",
                            "Action": ["sts:AssumeRole"]}]}}]}))

    def _start(self, stack, program, folder):
        self._write_settings(folder)
        flags = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer")
                 for kind in ("", ".grpc")]
        ports = free_ports(len(flags))
        self.port = ports[0]
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = folder / "log"
        self._process = stack.enter_context(subprocess.Popen(
            [program, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
             "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256",
             "-volume.max=32", "-volume.minFreeSpace=0", "-s3.port.iceberg=0",
             f"-s3.config={folder}/s3.json", f"-s3.iam.config={folder}/iam.json",
             f"-s3.localSocket={folder}/s3.sock", f"-filer.localSocket={folder}/filer.sock",
             *(f"{flag}={port}" for flag, port in zip(flags, ports))],
            cwd=folder, env={"HOME": str(folder), "TMPDIR": str(folder)},
            stdout=stack.enter_context(self._log.open("wb")), stderr=subprocess.STDOUT))
        stack.callback(self._process.kill)

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()[-2000:]
        try:
            self.request("PUT", f"/{self.bucket}")
            return (self.request("PUT", f"/{self.bucket}/ready", b"x")[0] == 200
                    and self.request("DELETE", f"/{self.bucket}/ready")[0] == 204)
        except OSError:
            return False

    def request(self, method, path, body=b"", query=""):
        """The status and body of the reply. `path` is not encoded yet, and `query` is."""
        target = urllib.parse.quote(path) + (query and f"?{query}")
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, target, body, signed_headers(
                method, f"127.0.0.1:{self.port}", target, body, self.access_key, self.secret_key))
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()
