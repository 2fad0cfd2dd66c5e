"""An MCP client's approval and idempotency key, across the broker's death and a pause."""
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from gateway_case import META, GatewayCase, words  # noqa: E402
from mcp_servers import SHELL_SERVER, echo  # noqa: E402


class Restart(GatewayCase):
    policy = {"tools": {"allow": ["shell", "shop/buy", {"tool": "shop/refund", "approval": True}]}}

    def test_a_client_goes_on_after_the_brokers_death_and_a_pause(self):
        shop = self.serve("shop", buy=echo, refund=echo)
        self.home.cli("tool", "add", "shell", "--", "sh", "-c", SHELL_SERVER)
        key = {META + "idempotencyKey": "order 1"}
        bought = self.client.call("shop__buy", **key)
        annex = words(self.client.call("shell__run", {"script": "echo $E2B_SANDBOX_ID"}))
        waiting = self.client.stream("shop__refund", progressToken=1)
        next(waiting)
        approval = self.await_approval()

        self.home.broker.kill()
        self.home.broker.wait()
        waiting.close()
        self.home.serve("--listen", "127.0.0.1:0")
        self.home.cli("approval", "approve", approval)
        self.assertFalse(self.client.call("shop__refund")["isError"])
        self.assertEqual(self.request("GET", f"/sandboxes/{annex}", key=self.dev).status, 404)

        path = f"/sandboxes/{self.sandbox['sandboxID']}"
        self.ask("POST", f"{path}/pause", {"memory": False}, self.dev)
        self.assertTrue(self.client.call("shop__buy")["isError"])
        self.ask("POST", f"{path}/connect", {"timeout": 3000}, self.dev)
        self.assertEqual(self.client.call("shop__buy", **key)["content"], bought["content"])
        self.assertEqual([call.name for call in shop.calls], ["buy", "refund"])


if __name__ == "__main__":
    unittest.main()
