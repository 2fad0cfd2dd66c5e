"""Half an hour of mixed work with faults ends with flat memory and descriptors, and loses nothing.

The broker itself is killed only in the first third, so that one process lives long enough to grow.
CC_SOAK_SECONDS sets another length.
"""
import itertools
import json
import os
import random
import signal
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from egress_servers import Internet
from leak_case import GROWTH_MAX_KIB, LeakCase
from lifecycle_case import vms_among
from link_client import BIN, process_status, wait_until
from mcp_servers import McpServer, echo

SECONDS = int(os.environ.get("CC_SOAK_SECONDS", 1800))
COUNTER = "(n=0; while sleep 1; do echo $((n += 1)) >next; mv next count; done) >&- 2>&- &"


class Soak(LeakCase):
    def start_broker(self):
        if not hasattr(self, "internet"):
            self.internet = self.enterContext(Internet(self.folder))
            self.api_server = self.internet.http("api.test")
            self.tools = McpServer(push=echo)
            self.tool_server = self.internet.https("tools.test", self.tools)
            self.internet.configure(self.home)
        super().start_broker()

    def prepare(self):
        self.random = random.Random(1)
        self.call("PUT", "/policies/tenant", {
            "network": {"allow": [self.api_server.rule]},
            "tools": {"allow": ["t/*", {"tool": "t/push", "approval": True}]}})
        self.call("PUT", "/tool-servers/t",
                  {"url": f"{self.tool_server.url}/mcp", "addresses": ["127.0.0.1"]}, 201)
        (self.folder / "broker.key").write_bytes(self.cli("receipt", "--broker-key").stdout)
        self.ledger = self.create()
        self.execute(self.ledger, COUNTER)
        self.count, self.finished = 0, []

    def call_tool(self, handle, name, number):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
            "name": f"t__{name}", "arguments": {"round": number},
            "_meta": {"cc-sandbox/idempotencyKey": f"{name}-{number}"}}}
        return self.execute(handle, "wget -qO- --header 'Content-Type: application/json' "
                            f"--post-data '{json.dumps(message)}' http://mcp.sandbox.internal/mcp")

    def use_files(self, handle):
        data = self.random.randbytes(self.random.randrange(2 << 20))
        headers = {**self.envd_headers(handle), "Content-Type": "application/octet-stream"}
        self.call("POST", "/files?path=data", data, headers=headers)
        self.assertEqual(self.call("GET", "/files?path=data", headers=headers), data)

    def use_network(self, handle, value):
        self.api_server.requests.clear()
        seen = self.execute(handle, f'wget -qO- --header "Authorization: Bearer $KEY" '
                            f"{self.api_server.url}/; wget -q http://denied.test/ || echo refused")
        self.assertEqual(self.api_server.requests[0].headers["Authorization"], f"Bearer {value}")
        self.assertNotIn(value.encode(), seen)
        self.assertIn(b"refused", seen)

    def use_tools(self, handle, number):
        with ThreadPoolExecutor(1) as thread:
            pushed = thread.submit(self.call_tool, handle, "push", number)
            wait_until(lambda: self.call("GET", "/approvals?state=pending"), "the push waits")
            [approval] = self.call("GET", "/approvals?state=pending")
            self.call("POST", f"/approvals/{approval['id']}/approve", {})
            self.assertIn(b"untrusted", pushed.result())
        self.assertIn(b"replayed", self.call_tool(handle, "push", number))

    def pause_and_resume(self, handle):
        self.cli("pause", handle["sandboxID"])
        self.cli("resume", "--timeout", "3600", handle["sandboxID"])

    def kill_vm(self, handle, vm):
        os.kill(vm, signal.SIGKILL)
        self.await_end(handle)

    def kill_launcher(self, handle, vm):
        while (parent := int(process_status(vm)["PPid"])) != self.broker.pid:
            vm = parent
        self.kill_vm(handle, vm)

    def misbehave(self, handle, vm):
        self.begin(handle, "yes", b"stdout").close()
        with self.connect() as connection:
            connection.sendall(b"POST /sandboxes HTTP/1.1\r\nHost: broker\r\nContent-Length: 9\r\n")
        self.call("POST", "/v2/sandboxes", b"{", 400)
        self.kill(handle)

    def crash_broker(self, handle, vm):
        self.kill_broker()
        self.start_broker()
        self.assertEqual(self.execute(handle, "echo back"), b"back\n")
        self.kill(handle)
        self.pause_and_resume(self.ledger)  # Its launcher is then this broker's child.

    def one_round(self, number, fault):
        value = f"canary-{self.random.randbytes(16).hex()}"
        self.cli("secret", "set", "KEY", "--host", self.api_server.url, input=value.encode())
        before = vms_among(self.processes())
        handle = self.create({"secrets": ["KEY"]})
        self.use_files(handle)
        self.use_network(handle, value)
        self.use_tools(handle, number)
        [vm] = set(vms_among(self.processes())) - set(before)
        fault(handle, vm)

        receipt = self.cli("receipt", handle["sandboxID"]).stdout
        (self.folder / "receipt").write_bytes(receipt)
        subprocess.run([BIN / "cc-verify", "receipt", self.folder / "receipt", "--allow-simulated",
                        "--broker-key", self.folder / "broker.key"],
                       check=True, capture_output=True)
        self.finished.append(handle["sandboxID"])

        if number % 3 == 0:
            self.pause_and_resume(self.ledger)
        count = int(self.execute(self.ledger, f"echo {number} >>rounds; cat count"))
        self.assertGreaterEqual(count, self.count)
        self.count = count

    def work(self, seconds, faults):
        """Returns what the broker held after each round."""
        end, held = time.monotonic() + seconds, []
        for fault in itertools.cycle(faults):
            self.one_round(len(self.finished), fault)
            time.sleep(3)  # Idle buffers go, and unused chunks are collected.
            now = self.held()
            held.append((self.memory_kib(), now["descriptors"], int(now["threads"])))
            if time.monotonic() > end and len(held) >= 8:
                return held

    def test_mixed_work_with_faults(self):
        self.prepare()
        faults = [lambda handle, vm: self.kill(handle), self.kill_vm, self.misbehave,
                  self.kill_launcher]
        self.work(SECONDS / 3, faults + [self.crash_broker])
        held = self.work(SECONDS * 2 / 3, faults)

        quarter = len(held) // 4
        early, late = ([statistics.median_low(column) for column in zip(*part)]
                       for part in (held[quarter:2 * quarter], held[-quarter:]))
        print(f"{len(self.finished)} rounds; KiB, descriptors and threads: {early}, then {late}")
        self.assertLess(late[0] - early[0], GROWTH_MAX_KIB / 2)
        self.assertLessEqual(late[1], early[1])
        self.assertLessEqual(late[2], early[2])

        rounds = list(range(len(self.finished)))
        self.assertEqual(list(map(int, self.execute(self.ledger, "cat rounds").split())), rounds)
        wait_until(lambda: int(self.execute(self.ledger, "cat count")) > self.count, "it counts on")
        self.assertEqual([call.arguments["round"] for call in self.tools.calls], rounds)
        for sandbox in self.finished:
            logged = json.loads(self.cli("audit", "--sandbox", sandbox, "--json").stdout)
            self.assertLessEqual({"sandbox.create", "egress.request", "approval.approve", "t/push",
                                  "sandbox.end"}, {event["tool"] for event in logged})
        self.cli("audit", "verify")
        self.kill(self.ledger)
        wait_until(lambda: self.processes() == [], "no process is left")
