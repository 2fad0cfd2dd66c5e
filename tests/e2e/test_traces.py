"""The spans that a collector gets from a broker with a real guest."""
import hashlib
import json
import re
import secrets
import threading

from egress_servers import Internet
from link_client import PATIENCE, wait_until
from mcp_servers import McpServer, text
from network_case import NetworkCase
from team_case import TeamCase
from tool_calls import call_tool, register

INTERNAL, SERVER, CLIENT = 1, 2, 3
ERROR = {"code": 2}


def new_parent(flags="01"):
    trace, span = secrets.token_hex(16), secrets.token_hex(8)
    return trace, span, f"00-{trace}-{span}-{flags}"


class Collector:
    """Takes OTLP/HTTP with JSON, and insists on its encoding of ids and numbers."""

    def __init__(self):
        self.text, self.spans, self.statuses = "", [], []

    def __call__(self, exchange):
        body = exchange.body().decode()
        if self.statuses:
            return exchange.reply(status=self.statuses.pop(0))
        assert (exchange.command, exchange.path) == ("POST", "/otlp/v1/traces")
        assert exchange.headers["Content-Type"] == "application/json"
        self.text += body
        [resource] = json.loads(body)["resourceSpans"]
        self.resource = self.attributes(resource["resource"])
        for span in resource["scopeSpans"][0]["spans"]:
            assert re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{span['traceId']} {span['spanId']}")
            assert "1" < span["startTimeUnixNano"] <= span["endTimeUnixNano"]
            self.spans.append({**span, **self.attributes(span)})
        exchange.reply(b"{}", headers={"Content-Type": "application/json"})

    @staticmethod
    def attributes(holder):
        kinds = {"stringValue": str, "intValue": str, "boolValue": bool}
        found = {}
        for attribute in holder["attributes"]:
            [(kind, value)] = attribute["value"].items()
            assert isinstance(value, kinds[kind]) and attribute["key"] not in found
            found[attribute["key"]] = int(value) if kind == "intValue" else value
        return found

    def find(self, name, **wanted):
        def matches():
            return [span for span in self.spans
                    if span["name"] == name and wanted.items() <= span.items()]
        wait_until(matches, f"the span {name} {wanted} arrives")
        return matches()[-1]


def configure_traces(home, **settings):
    home.mkdir(0o700, exist_ok=True)
    (home / "config.json").write_text(json.dumps({"version": 1, "traces": settings}))


class Spans(NetworkCase):
    @classmethod
    def start_servers(cls, internet):
        cls.api = internet.http("api.test")
        cls.echo = internet.tcp("echo.test")
        cls.tools = McpServer(send=lambda _: text("private-result"))
        cls.mail = internet.http("mail.test", cls.tools)
        cls.collector = Collector()
        cls.otlp = internet.http("127.0.0.1", cls.collector)
        header = cls.broker.folder / "header"
        header.write_text("Authorization: Bearer for-the-collector\n")
        configure_traces(cls.broker.home, endpoint=f"{cls.otlp.url}/otlp", header_file=str(header))

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.value = cls.bind("KEY", "http://api.test")
        register(cls.broker, "mail", cls.mail)
        cls.call("PUT", "/policies/tenant", {"version": 1, "tools": {"allow": ["mail/send"]},
                                             "network": {"allow": [cls.api.rule, cls.echo.rule]}})
        cls.sandbox = cls.new_sandbox(cc={"secrets": ["KEY"], "thread": "thread-7"})
        digest = hashlib.sha256(cls.sandbox.id.encode()).hexdigest()
        cls.life = {"traceId": digest[:32], "spanId": digest[32:48]}

    def request(self, method, path, header, body=None):
        return self.broker.request(method, path, body,
                                   {"X-API-Key": self.broker.key, "traceparent": header})

    def test_a_request_continues_its_callers_trace(self):
        trace, parent, header = new_parent()
        self.request("GET", f"/sandboxes/{self.sandbox.id}", header)
        span = self.collector.find("GET /sandboxes/*", traceId=trace, parentSpanId=parent)
        self.assertLessEqual(
            {"kind": SERVER, "http.request.method": "GET", "http.route": "/sandboxes/*",
             "http.response.status_code": 200, "url.scheme": "http", "user.name": "owner",
             "cc.sandbox.id": self.sandbox.id, "cc.sandbox.simulated": True,
             "gen_ai.conversation.id": "thread-7"}.items(), span.items())
        self.assertEqual(self.collector.resource["service.name"], "cc-broker")
        self.assertEqual(self.otlp.requests[-1].headers["Authorization"],
                         "Bearer for-the-collector")

    def test_strangers_and_unsampled_traces_leave_nothing(self):
        (stranger, _, header), (unsampled, _, quiet) = new_parent(), new_parent("00")
        self.broker.request("GET", "/whoami", None, {"traceparent": header})
        self.request("GET", "/whoami", quiet)
        self.request("GET", "/users", "00-not-a-traceparent")
        self.assertNotIn("parentSpanId", self.collector.find("GET /users"))
        self.assertNotRegex(self.collector.text, f"{stranger}|{unsampled}")

    def test_egress_is_traced_without_what_it_carries(self):
        trace, parent, header = new_parent()
        self.sandbox.run(
            f"wget -qO- --header 'traceparent: {header}' --header \"Authorization: Bearer $KEY\" "
            f"--post-data private-body '{self.api.url}/private-path?private-query'; "
            f"echo private-bytes | nc echo.test {self.echo.port}; "
            "wget -qO- http://private-name.test; true")
        sent = self.api.requests[-1].headers
        self.assertEqual((sent["traceparent"], sent["Authorization"]),
                         (header, f"Bearer {self.value}"))
        span = self.collector.find("POST", traceId=trace, parentSpanId=parent, kind=CLIENT)
        self.assertEqual((span["server.address"], span["http.response.status_code"], span["links"]),
                         ("api.test", 200, [self.life]))
        self.collector.find("egress.connect", parentSpanId=self.life["spanId"],
                            **{"server.address": "echo.test"})
        self.collector.find("egress.connect", status=ERROR, **{"error.type": "denied"})
        self.collector.find("POST /process.Process/Start")
        hidden = f"private-|{self.value}|{self.broker.key}|{self.sandbox.token}"
        self.assertRegex(f"{sent}", hidden)
        self.assertNotRegex(self.collector.text, hidden)

    def test_a_tool_call_follows_the_conventions_and_passes_its_context_on(self):
        trace, parent, header = new_parent()
        call_tool(self.sandbox, "mail__private-name", {})
        self.assertIn("private-result", call_tool(self.sandbox, "mail__send", {"a": "private-a"},
                                                  traceparent=header, baggage="a=b"))
        served = self.collector.find("tools/call mail/send", kind=SERVER, parentSpanId=parent)
        sent = self.collector.find("tools/call mail/send", kind=CLIENT, traceId=trace,
                                   parentSpanId=served["spanId"])
        self.assertLessEqual(
            {"mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool",
             "gen_ai.tool.name": "mail/send", "jsonrpc.request.id": "7"}.items(), served.items())
        self.assertEqual(self.tools.calls[-1].message["params"]["_meta"],
                         {"traceparent": f"00-{trace}-{sent['spanId']}-01"})
        self.collector.find("tools/call", status=ERROR)
        self.assertNotIn("private-", self.collector.text)

    def test_a_busy_collector_gets_the_batch_again(self):
        trace, _, header = new_parent()
        self.collector.statuses.append(503)
        self.request("GET", "/whoami", header)
        self.collector.find("GET /whoami", traceId=trace)

    def test_the_life_of_a_sandbox(self):
        self.collector.find("sandbox.create", links=[self.life],
                            parentSpanId=self.collector.find("POST /sandboxes")["spanId"])
        trace, _, header = new_parent()
        path = f"/sandboxes/{self.sandbox.id}"
        self.request("POST", f"{path}/pause", header, {"memory": False})
        self.request("POST", f"{path}/connect", header)
        self.request("DELETE", path, header)
        for name in "sandbox.pause", "sandbox.resume":
            self.collector.find(name, traceId=trace, kind=INTERNAL, links=[self.life])
        life = self.collector.find("sandbox", **self.life)
        self.assertLess(life["startTimeUnixNano"],
                        self.collector.find("sandbox.create")["startTimeUnixNano"])


class DeadCollector(TeamCase):
    @classmethod
    def setUpClass(cls):
        cls.home = cls.new_home()

    def test_requests_go_on_and_spans_are_dropped_while_it_hangs(self):
        internet = self.enterContext(Internet(self.home.path.parent))
        release = threading.Event()
        self.addCleanup(release.set)
        silent = internet.tcp("127.0.0.1", lambda _: release.wait(PATIENCE))
        configure_traces(self.home.path, endpoint=silent.url, queue_kib=4)
        self.home.serve("--listen", "127.0.0.1:0")
        key = self.home.cli("key", "create").strip()
        wait_until(lambda: silent.connections, "the exporter is stuck")
        for _ in range(50):
            self.assertEqual(self.request("GET", "/whoami", key=key).status, 200)
        metrics = self.request("GET", "/metrics", key=key).body.decode()
        self.assertGreater(int(re.search(r'cc_spans_total{outcome="dropped"} (\d+)', metrics)[1]),
                           30)

    def test_bad_settings_stop_the_broker(self):
        home = self.new_home()
        for settings, message in [({"endpoint": "http://collector.test"}, "must be https"),
                                  ({"sample_ratio": 2}, "from 0 to 1"), ({"url": ""}, "url")]:
            configure_traces(home.path, **settings)
            self.assertIn(message, home.run("cc-broker", "--tee", "sim", status=2))
