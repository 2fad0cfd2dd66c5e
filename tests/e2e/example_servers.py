"""Handlers that stand in for a git host, an npm registry and a model's API. See egress_servers."""
import base64
import email
import hashlib
import io
import json
import os
import struct
import subprocess
import tarfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, 1.3
GIT_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def demanding(authorization, handle):
    def guarded(exchange):
        if exchange.headers["Authorization"] == authorization:
            return handle(exchange)
        exchange.body()
        exchange.reply(b"bad credentials\n", 401)
    return guarded


class GitHost:
    """`git http-backend`, with the files of `source` on main of the repository `name`."""

    def __init__(self, root, name, source):
        self.root, self.repository = root, root / name
        self.repository.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=main")
        self.git("--work-tree", source, "add", "--all")
        self.git("--work-tree", source, "-c", "user.name=Owner", "-c", "user.email=owner@git.test",
                 "commit", "--message=Start")

    def git(self, *words):
        return subprocess.check_output(["git", "--git-dir", self.repository, *words], env=GIT_ENV,
                                       text=True)

    def __call__(self, exchange):
        path, _, query = exchange.path.partition("?")
        output = subprocess.check_output(["git", "http-backend"], input=exchange.body(), env={
            **GIT_ENV, "GIT_PROJECT_ROOT": self.root, "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "owner", "REQUEST_METHOD": exchange.command, "PATH_INFO": path,
            "QUERY_STRING": query, "CONTENT_TYPE": exchange.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": exchange.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": exchange.headers.get("Git-Protocol", "")})
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(email.message_from_bytes(head))
        exchange.reply(body, int(headers.pop("Status", "200")[:3]), headers)


class NpmPackage:
    """The package in a folder. `describe` is a registry's handler, and `download` its CDN's."""

    def __init__(self, folder):
        self.manifest = json.loads((folder / "package.json").read_text())
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.add(folder, "package")
        self.tarball = packed.getvalue()

    def download(self, exchange):
        exchange.reply(self.tarball)

    def describe(self, cdn_url, exchange):
        name, version = self.manifest["name"], self.manifest["version"]
        digest = base64.b64encode(hashlib.sha512(self.tarball).digest()).decode()
        dist = {"tarball": f"{cdn_url}/{name}-{version}.tgz", "integrity": f"sha512-{digest}"}
        document = {"name": name, "dist-tags": {"latest": version},
                    "versions": {version: {**self.manifest, "dist": dist}}}
        exchange.reply(json.dumps(document).encode(), headers={"Content-Type": "application/json"})


def websocket_messages(exchange):
    """Accepts the upgrade, and yields the client's JSON messages, each of one frame."""
    proof = hashlib.sha1((exchange.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
    exchange.begin(101, {"Connection": "Upgrade", "Upgrade": "websocket",
                         "Sec-WebSocket-Accept": base64.b64encode(proof.digest()).decode()})
    exchange.close_connection = True
    read = exchange.rfile.read
    while (head := read(2)) and head[0] != 0x88:
        size = head[1] & 127
        if size >= 126:
            size = int.from_bytes(read(2 if size == 126 else 8), "big")
        mask = read(4)
        payload = bytes(byte ^ mask[i % 4] for i, byte in enumerate(read(size)))
        if head[0] == 0x81:
            yield json.loads(payload)


def websocket_send(exchange, message):
    text = json.dumps(message).encode().ljust(126)  # So that one form of the length fits all.
    exchange.wfile.write(struct.pack(">BBH", 0x81, 126, len(text)) + text)


class Model:
    """OpenAI's Responses API, over the WebSocket that Codex prefers. It has Codex run one shell
    command, and then says `answer`. `inputs` collects what it was told."""

    def __init__(self, command, answer):
        self.command, self.answer, self.inputs = command, answer, []

    def results(self):
        return [item["output"] for item in self.inputs
                if item.get("type") == "custom_tool_call_output"]

    def next_item(self):
        if self.results():
            return {"type": "message", "id": "msg_1", "role": "assistant",
                    "content": [{"type": "output_text", "text": self.answer}]}
        call = json.dumps({"cmd": self.command, "yield_time_ms": 30000})
        return {"type": "custom_tool_call", "call_id": "call_1", "name": "exec",
                "input": '// @exec: {"yield_time_ms": 120000}\n'
                         f"text((await tools.exec_command({call})).output)"}

    def __call__(self, exchange):
        if (exchange.path, exchange.headers["Upgrade"]) != ("/v1/responses", "websocket"):
            exchange.body()
            return exchange.reply(status=404)
        for number, request in enumerate(websocket_messages(exchange)):
            self.inputs += request["input"]
            response = {"id": f"resp_{number}"}
            websocket_send(exchange, {"type": "response.created", "response": response})
            if request.get("generate", True):  # The first only warms the connection.
                websocket_send(exchange, {"type": "response.output_item.done",
                                          "item": self.next_item()})
            websocket_send(exchange, {"type": "response.completed", "response": response})
