"""A test case that runs cc-broker itself, and calls it over HTTP."""
import base64
import json
import struct
import subprocess

from link_client import BIN, PATIENCE, frame, process_status, wait_until
from sandbox_case import SandboxCase, descendants


def events(body):
    while body:
        size = struct.unpack(">BI", body[:5])[1]
        yield json.loads(body[5:5 + size])
        body = body[5 + size:]


def output_of(messages):
    return b"".join(base64.b64decode(message.get("event", {}).get("data", {}).get("stdout", ""))
                    for message in messages)


def vms_among(pids):
    names = {}
    for pid in pids:
        try:
            names[pid] = process_status(pid)["Name"]
        except (FileNotFoundError, ProcessLookupError):
            pass  # It has just ended.
    return [pid for pid, name in names.items() if name.startswith("qemu")]


class LifecycleCase(SandboxCase):
    def start_broker(self, *options):
        self.home.mkdir(0o700, exist_ok=True)
        started = self.log().count("is serving")
        with open(self.home / "broker.log", "ab") as log:
            self.broker = subprocess.Popen([BIN / "cc-broker", "--tee", self.tee, *options],
                                           env=self.env, stderr=log)
        self.addCleanup(self.broker.wait, PATIENCE)
        self.addCleanup(self.broker.terminate)
        wait_until(lambda: self.log().count("is serving") > started or self.broker.poll(),
                   "the broker is serving")
        self.assertIsNone(self.broker.poll(), self.log())

    def kill_broker(self):
        self.broker.kill()
        self.broker.wait()

    def call(self, method, path, body=None, status=200, headers={}):
        got, reply = self.api(method, path, body, headers)
        self.assertEqual(got, status, reply)
        return reply

    def request(self, cc={}, **fields):
        return {"templateID": "busybox", "timeout": 3600, **fields,
                "cc": {"bootTimeout": PATIENCE, "memoryMB": 128, **cc}}

    def create(self, cc={}, headers={}, **fields):
        return self.call("POST", "/v2/sandboxes", self.request(cc, **fields), 201, headers)

    def kill(self, handle):
        self.call("DELETE", f"/sandboxes/{handle['sandboxID']}", status=204)

    def get(self, handle, what="", status=200):
        return self.call("GET", f"/sandboxes/{handle['sandboxID']}{what}", status=status)

    def envd_headers(self, handle):
        return {"E2b-Sandbox-Id": handle["sandboxID"], "X-Access-Token": handle["envdAccessToken"]}

    def start_request(self, script, **more):
        return frame(0, json.dumps({"process": {"cmd": "sh", "args": ["-c", script]},
                                    "stdin": False, **more}).encode())

    def execute(self, handle, script, **more):
        return output_of(events(self.call("POST", "/process.Process/Start",
                                          self.start_request(script, **more),
                                          headers=self.envd_headers(handle))))

    def begin(self, handle, script, until, **more):
        """Starts a command, reads its stream as far as `until`, and returns the socket."""
        body = self.start_request(script, **more)
        headers = {"Host": "broker", "Content-Length": len(body), **self.envd_headers(handle)}
        connection = self.connect()
        connection.sendall(b"POST /process.Process/Start HTTP/1.1\r\n" + "".join(
            f"{name}: {value}\r\n" for name, value in headers.items()).encode() + b"\r\n" + body)
        seen = b""
        while until not in seen:
            seen += connection.recv(4096) or self.fail(f"the stream ended: {seen}")
        return connection

    def await_end(self, handle):
        """Returns the cause that the API gives."""
        path = f"/sandboxes/{handle['sandboxID']}"
        wait_until(lambda: "found: " in self.api("GET", path)[1].get("message", ""), "it has ended")
        return self.get(handle, status=404)["message"]

    def await_pool(self, size):
        wait_until(lambda: [self.call("GET", "/placement")[key] for key in ("pooled", "poolLacks")]
                   == [size, 0], "the pool is full")

    def processes(self):
        return descendants(self.broker.pid)

    def audited(self, handle):
        """The (tool, decision) of each of its events."""
        return [(event["tool"], event["policy_decision"])
                for event in json.loads(self.cli("audit", "--json").stdout)
                if event["sandbox"] == handle["sandboxID"]]
