"""The official MCP client, through the gateway, to the SDK's own HTTP server."""
import unittest

from gateway_case import GatewayCase
from npm_packages import place_script


class Sdk(GatewayCase):
    policy = {"tools": {"allow": [{"tool": "math/push", "approval": True}, "math/add", "math/count",
                                  "math/poll", "math/wait", "plain/add"]}}

    def test_streaming_cancellation_and_approval(self):
        self.run_cases(place_script("gateway.test.mjs", self.home.path.parent), "http")


if __name__ == "__main__":
    unittest.main()
