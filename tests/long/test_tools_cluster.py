"""An MCP client that talks to another broker than its sandbox's."""
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from cluster_case import ClusterCase, at  # noqa: E402
from egress_servers import Internet  # noqa: E402
from gateway_case import Client, words  # noqa: E402
from mcp_servers import McpServer, echo  # noqa: E402


class Forwarding(ClusterCase):
    def test_calls_progress_and_cancellation_reach_the_owner(self):
        tools = McpServer(echo=echo, hold=lambda call: call.progress(1))
        server = self.enterContext(Internet(self.folder)).http("127.0.0.1", tools)
        self.b.cli("tool", "add", "s", "--url", server.url)
        self.b.call("PUT", "/policies/tenant", {"version": 1, "tools": {"allow": ["s"]}})
        sandbox = self.a.create()
        client = Client(self.b, sandbox, self.b.call("GET", at(sandbox, "/mcp-access"))["token"])

        self.assertEqual(words(client.call("s__echo", {"a": 1})), '{"a": 1}')
        held = client.stream("s__hold", id=9, progressToken=1)
        self.assertEqual(next(held)["params"]["progress"], 1)
        client.cancel(9)
        self.assertEqual((list(held), tools.hear()["method"]), ([], "notifications/cancelled"))
        self.assertEqual(self.b.request("POST", client.path, {}).status, 401)


if __name__ == "__main__":
    unittest.main()
