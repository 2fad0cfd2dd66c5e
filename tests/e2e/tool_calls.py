"""Registering and calling a tool, with the Broker and Sandbox of envd_case."""


def register(broker, name, server):
    broker.cli("tool", "add", name, "--url", f"{server.url}/mcp", "--address", "127.0.0.1")


def call_tool(sandbox, name, arguments, **meta):
    """The text of the gateway's reply."""
    token = sandbox.control("GET", "/mcp-access")[1]["token"]
    return sandbox.broker.open_request(
        "POST", f"/sandboxes/{sandbox.id}/mcp",
        {"jsonrpc": "2.0", "id": 7, "method": "tools/call",
         "params": {"name": name, "arguments": arguments, "_meta": meta}},
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json",
         "Accept": "application/json, text/event-stream"}).read().decode()
