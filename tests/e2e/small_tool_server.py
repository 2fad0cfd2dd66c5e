"""An MCP server over HTTP whose one tool, `send`, takes any arguments; and a call to a tool."""
import json


class SmallToolServer:
    """A handler for egress_servers.Internet. `calls` has the params of each call."""

    def __init__(self):
        self.calls = []

    def __call__(self, exchange):
        request = json.loads(exchange.body() or "{}")
        if "id" not in request:
            return exchange.reply(status=202)
        if request["method"] == "tools/call":
            self.calls.append(request["params"])
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "small", "version": "1"}},
            "tools/list": {"tools": [{"name": "send", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "private-result"}]},
        }[request["method"]]
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        exchange.reply(json.dumps(reply).encode(), headers={"Content-Type": "application/json"})


def register(broker, name, server):
    broker.cli("tool", "add", name, "--url", f"{server.url}/mcp", "--address", "127.0.0.1")


def call_tool(sandbox, name, arguments, **meta):
    """The text of the gateway's reply, for an envd_case.Sandbox."""
    token = sandbox.control("GET", "/mcp-access")[1]["token"]
    return sandbox.broker.open_request(
        "POST", f"/sandboxes/{sandbox.id}/mcp",
        {"jsonrpc": "2.0", "id": 7, "method": "tools/call",
         "params": {"name": name, "arguments": arguments, "_meta": meta}},
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json",
         "Accept": "application/json, text/event-stream"}).read().decode()
