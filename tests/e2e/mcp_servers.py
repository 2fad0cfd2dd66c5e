"""Tool servers for the gateway's tests.

    tools = McpServer(greet=lambda call: text(call.arguments["name"]))
    server = internet.https("tools.test", tools)       # Register f"{server.url}/mcp"
    tools.calls                                        # What arrived
"""
import json
import queue
import secrets

from link_client import PATIENCE

ANY_OBJECT = {"type": "object"}

# A stdio server for busybox. `run` evaluates its argument `script`, which has no quote in it.
SHELL_SERVER = r"""
echo a banner; echo '{"level": "a log line"}'; echo a complaint >&2
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
while read -r line; do
    id=${line#*\"id\":}; id=${id%%,*}
    case $line in
    *'"initialize"'*) reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}' ;;
    *'"tools/list"'*) reply '{"tools":[{"name":"run","inputSchema":{"type":"object"}}]}' ;;
    *'"notifications/cancelled"'*) echo cancelled >/tmp/cancelled ;;
    *'"script":"exit"'*) exit 3 ;;
    *'"tools/call"'*)
        script=${line#*\"script\":\"}; script=${script%%\"*}
        printf '{"jsonrpc":"2.0","method":"notifications/progress","params":%s}\n' \
            "{\"progressToken\":$id,\"progress\":1}"
        reply "{\"content\":[{\"type\":\"text\",\"text\":\"$(eval "$script")\"}]}" & ;;
    esac
done
"""


def text(words, **members):
    return {"content": [{"type": "text", "text": words}], **members}


def echo(call):
    return text(json.dumps(call.arguments))


class Call:
    """A tool returns its result, or None if it has answered by itself."""

    def __init__(self, exchange, message):
        self.exchange, self.message, self.headers = exchange, message, exchange.headers
        self.name = message["params"]["name"]
        self.arguments = message["params"]["arguments"]
        self.streaming = False

    def send(self, raw):
        if not self.streaming:
            self.streaming = True
            self.exchange.begin(200, {"Content-Type": "text/event-stream",
                                      "Transfer-Encoding": "chunked"})
        self.exchange.chunk(raw)

    def event(self, **message):
        self.send(b"data: %s\r\n\r\n" % json.dumps({"jsonrpc": "2.0", **message}).encode())

    def progress(self, progress, **members):
        self.event(method="notifications/progress", params={
            "progressToken": self.message["params"]["_meta"]["progressToken"],
            "progress": progress, **members})

    def answer(self, result):
        if self.streaming:
            self.event(id=self.message["id"], result=result)
            self.exchange.chunk(b"")
        else:
            reply(self.exchange, self.message, result)


def reply(exchange, request, result, headers={}):
    exchange.reply(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode(),
                   headers={"Content-Type": "application/json", **headers})


class McpServer:
    """A handler for egress_servers. With `token`, it wants that as the bearer token."""

    def __init__(self, token=None, **tools):
        self.token, self.tools = token, tools
        self.definitions = {name: {"name": name, "inputSchema": ANY_OBJECT} for name in tools}
        self.sessions, self.calls = set(), []
        self.heard = queue.Queue()  # Cancellations, and answers to its own requests.
        self.resume = None

    def hear(self):
        return self.heard.get(timeout=PATIENCE)

    def __call__(self, exchange):
        body, session = exchange.body(), exchange.headers["MCP-Session-Id"]
        if self.token and exchange.headers["Authorization"] != f"Bearer {self.token}":
            return exchange.reply(status=401)
        if exchange.command == "GET":
            return self.resume(exchange)
        if exchange.command == "DELETE":
            self.sessions.discard(session)
            return exchange.reply()
        message = json.loads(body)
        method = message.get("method")
        if method == "initialize":
            self.sessions.add(session := secrets.token_hex(8))
            reply(exchange, message, {"protocolVersion": "2025-11-25", "capabilities": {}},
                  {"MCP-Session-Id": session})
        elif session not in self.sessions or not exchange.headers["MCP-Protocol-Version"]:
            exchange.reply(status=404)
        elif method == "tools/list":  # In two pages.
            every = list(self.definitions.values())
            reply(exchange, message, {"tools": every[1:]} if "cursor" in message["params"]
                  else {"tools": every[:1], "nextCursor": "rest"})
        elif method == "tools/call":
            self.calls.append(call := Call(exchange, message))
            if (result := self.tools[call.name](call)) is not None:
                call.answer(result)
        else:
            if method != "notifications/initialized":
                self.heard.put(message)
            exchange.reply(status=202)
