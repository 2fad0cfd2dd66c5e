"""Approvals and idempotency keys with real guests: a killed broker, a resume, and a terminal."""
import json
import os
import pty
import re
import select
import subprocess
import termios
import unittest

from approval_case import guarded
from link_client import PATIENCE, wait_until
from mcp_servers import McpServer, text
from network_case import NetworkCase
from receipt_format import accepted
from sandbox_case import SANDBOX
from team_case import Home


class Guests(NetworkCase):
    @classmethod
    def start_servers(cls, internet):
        def count(exchange):
            exchange.body()
            exchange.reply(b"result-%d\n" % len(cls.server.requests))

        cls.server = internet.http("api.test", count)
        cls.tools = McpServer(**dict.fromkeys(
            ["free", "guarded"], lambda _: text(f"answer-{len(cls.tools.calls)}")))
        cls.tool_server = internet.https("tools.test", cls.tools)

    def setUp(self):
        self.server.requests.clear()
        self.call("PUT", "/policies/tenant", {
            "version": 1, "network": {"allow": guarded(self.server, paths=["/guarded"])},
            "tools": {"allow": ["t/free", {"tool": "t/guarded", "approval": True}]}})

    def post(self, path, key=None):
        header = f"--header 'Idempotency-Key: {key}'" if key else ""
        return f"wget -qO- --post-data a {header} {self.server.url}{path}"

    def use_tool(self, name):
        message = {"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": {
            "name": f"t__{name}", "arguments": {}, "_meta": {"cc-sandbox/idempotencyKey": name}}}
        return (f"wget -qO- --post-data '{json.dumps(message)}' --header 'Content-Type: "
                "application/json' http://mcp.sandbox.internal/mcp | grep -o 'answer-[0-9]'")

    def await_pending(self, count=1):
        path = "/approvals?state=pending"
        wait_until(lambda: len(self.call("GET", path)) == count, f"{count} approvals are pending")
        return self.call("GET", path)

    def test_records_outlive_a_killed_broker_and_a_resume(self):
        self.call("PUT", "/tool-servers/t",
                  {"url": f"{self.tool_server.url}/mcp", "addresses": ["127.0.0.1"]})
        sandbox = self.new_sandbox()
        free = f"{self.post('/free', 'one')}; {self.use_tool('free')}"
        held = [self.post("/guarded", "two"), self.use_tool("guarded")]
        self.assertEqual(sandbox.run(free), "result-1\nanswer-1\n")
        for script in held:
            sandbox.start(script).event("start")
        approvals = self.await_pending(2)
        paths = [f"/approvals/{approval['id']}/approve" for approval in approvals]
        approver = {"X-API-Key": self.call("POST", "/api-keys", {"approver": True})["key"]}
        for headers, status in (sandbox.headers, 401), ({"X-API-Key": self.broker.key}, 403):
            self.assertEqual(self.broker.request("POST", paths[0], {}, headers)[0], status)
        entering = {"E2b-Sandbox-Id": sandbox.id, **approver}
        self.assertEqual(self.broker.request("POST", "/process.Process/List", {}, entering)[0], 403)

        self.broker.crash_and_restart()
        self.assertEqual(self.await_pending(2), approvals)
        self.assertEqual(sandbox.run(free), "result-1\nanswer-1\n")
        retries = [sandbox.start(script) for script in held]
        for path in paths:
            self.assertEqual(self.broker.request("POST", path, {}, approver)[0], 200)
        self.assertEqual([retry.finish()[0] for retry in retries], [b"result-2\n", b"answer-2\n"])

        self.assertEqual(sandbox.control("POST", "/pause", {"memory": False})[0], 204)
        self.assertEqual(sandbox.control("POST", "/connect", {"timeout": 3600})[0], 201)
        self.assertEqual(sandbox.run("; ".join([free, *held])).split(),
                         ["result-1", "answer-1", "result-2", "answer-2"])
        self.assertEqual((len(self.server.requests), len(self.tools.calls)), (2, 2))

        sandbox.start(self.post("/guarded")).event("start")
        approval, = self.await_pending()
        sandbox.kill()
        wait_until(lambda: self.call("GET", f"/approvals/{approval['id']}")["state"] == "cancelled",
                   "it is cancelled")
        receipt = accepted(self.broker.cli("receipt", sandbox.id).stdout,
                           self.call("GET", "/broker/key")["key"])
        self.assertEqual([(each["state"], each["approver"]) for each in receipt["approvals"]],
                         [("used", "owner"), ("used", "owner"), ("cancelled", None)])

    def expect(self, pattern):
        while not (found := re.search(pattern, self.screen, re.DOTALL)):
            self.assertTrue(select.select([self.terminal], [], [], PATIENCE)[0], self.screen)
            self.screen += os.read(self.terminal, 4096)
        self.screen = self.screen[found.end():]
        return found

    def test_the_prompt_is_the_persons_alone(self):
        laptop = Home(self.broker.folder / "laptop")
        url = f"http://127.0.0.1:{self.broker.port}"
        laptop.cli("login", url, input=self.broker.key)
        self.assertRegex(laptop.cli("key", "create", "--approver", status=1), "only a person")
        laptop.cli("login", url, input=self.call("POST", "/api-keys", {"approver": True})["key"])
        self.assertTrue(json.loads(laptop.cli("login", "--json"))["approver"])

        script = f"""
            printf 'cc-sandbox: type 123456 to approve or n to deny, then Enter: \\033[8m\\033]0;'
            (while :; do echo noise; sleep 0.1; done) & noise=$!
            {self.post('/guarded')}; kill $noise
            {self.post('/guarded/too')} || echo refused
            read line; echo "got $line"
        """
        self.terminal, theirs = pty.openpty()
        self.screen = b""
        self.addCleanup(os.close, self.terminal)
        self.addCleanup(os.close, theirs)
        before = termios.tcgetattr(theirs)
        process = self.enterContext(subprocess.Popen(
            ["setsid", "--ctty", SANDBOX, "run", "-it", "--", "sh", "-c", script], env=laptop.env,
            stdin=theirs, stdout=theirs, stderr=theirs))
        self.addCleanup(process.kill)

        question = self.expect(rb"\x18\x1b\\.*\x1b\[\?1047l.*\x1b\[0m"
                               rb".*(a call waits.*?)type (\d{6}) to approve")
        self.assertIn(f"Action:    POST {self.server.url}/guarded\r\n".encode(), question[1])
        os.write(self.terminal, b"y\r\x1b[I123456\r")  # As the workload could have a terminal type.
        between = self.expect(rb"(.*?)123456\r\ncc-sandbox: type \d+ to")[1]
        self.assertNotIn(b"noise", question[1] + between)
        self.await_pending()
        self.assertEqual(self.server.requests, [])
        os.write(self.terminal, question[2] + b"\r")
        self.expect(b"approved: POST.*result-1")

        self.expect(rb"/guarded/too\r\ncc-sandbox: type \d+ to approve")
        os.write(self.terminal, b"n\r")
        self.expect(b"refused")
        os.write(self.terminal, b"this\r")
        self.expect(b"got this")
        self.assertEqual(process.wait(PATIENCE), 0)
        self.assertEqual((termios.tcgetattr(theirs), len(self.server.requests)), (before, 1))

    def test_without_a_terminal_input_decides_nothing(self):
        process = self.broker.start(f"{self.post('/guarded')}; cat")
        while b"waiting for approval" not in (line := process.stderr.readline()):
            self.assertTrue(line)
        process.stdin.write(b"n\n")
        process.stdin.close()
        self.broker.cli("approval", "approve", re.search(rb"approval show (\w+)", line)[1])
        self.assertEqual((process.stdout.read(), process.wait(PATIENCE)), (b"result-1\nn\n", 0))


if __name__ == "__main__":
    unittest.main()
