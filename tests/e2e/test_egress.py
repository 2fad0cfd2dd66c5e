"""What may leave a sandbox, and what the workload is told when it may not. No VM is needed."""
import contextlib
import json
import queue
import socket
import ssl
import threading

from egress_case import ACCEPT, EgressCase, read_all, read_exactly
from egress_servers import Authority
from link_client import PATIENCE


def issuer(stream):
    return dict(part[0] for part in stream.getpeercert()["issuer"])["commonName"]


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = name is not None
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


class Denials(EgressCase):
    strict = True

    def test_everything_is_denied_by_default_with_the_missing_rule(self):
        secure, plain = self.internet.https("a.test"), self.internet.http("b.test")
        database = self.internet.tcp("db.test")
        guest = self.guest()
        for server in secure, plain:
            self.assert_denied(guest.fetch(server), f'lacks the rule .*"host": "{server.host}"')
        as_json = guest.fetch(secure, headers={"Accept": "application/json"})
        self.assertRegex(as_json.text, r'^\{"error":"cc-sandbox: a.test')
        stream = guest.open(database)
        stream.sendall(b"\0\0\0\x08startup")
        self.assertRegex(read_all(stream), rb"^cc-sandbox: db.test:\d+ is not allowed")
        self.assertIn(b"git.test:22 is not allowed", read_all(guest.dial("git.test", 22)))

        self.assertEqual([server.connections for server in (secure, plain, database)], [0, 0, 0])
        denied = self.events(tool="egress.connect", policy_decision="deny", outcome="blocked")
        self.assertEqual({event["host"] for event in denied},
                         {"a.test", "b.test", "db.test", "git.test"})
        stream = guest.dial("denials.sandbox.internal", 80)
        stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
        self.assertRegex(read_all(stream), rb"(?s)200 OK.* db.test:\d+ .*lacks the rule")

    def test_a_name_is_resolved_only_once_it_is_allowed(self):
        guest = self.guest("allowed.test")
        replies = {}
        for name in "allowed.test", "denied.test":
            stream = guest.dial(name, 80)
            stream.sendall(f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
            replies[name] = read_all(stream)
        self.assertRegex(replies["allowed.test"], rb"(?s) 502 .*not in the broker's table")
        self.assertRegex(replies["denied.test"], rb"(?s) 403 .*lacks the rule")

    def test_an_address_that_no_rule_names_is_not_dialled(self):
        server = self.internet.https("a.test")
        guest = self.guest(server.authority)
        self.assert_denied(guest.fetch(server), "at the loopback address 127.0.0.1")
        self.assertEqual(server.connections, 0)
        self.assertEqual(self.events(policy_decision="deny")[0]["detail"], "127.0.0.1")

    def test_a_name_that_rebinds_gets_nowhere(self):
        server = self.internet.https("a.test")
        inside = self.enterContext(socket.create_server(("127.0.0.2", server.port)))
        self.bind("KEY", "a.test", header={"name": "X-Key"})
        guest = self.guest(server, secrets=["KEY"])
        self.assertEqual(guest.fetch(server).status, 200)
        for addresses, status in (["127.0.0.2"], 403), (["127.0.0.2", "127.0.0.1"], 200):
            self.stop_rig()
            self.internet.hosts["a.test"] = addresses
            self.assertEqual(self.guest(sandbox=guest.id).fetch(server).status, status)
        inside.setblocking(False)
        self.assertRaises(BlockingIOError, inside.accept)

    def test_methods_and_paths_are_judged_on_each_request(self):
        server = self.internet.https("a.test")
        guest = self.guest({**server.rule, "methods": ["GET"], "paths": ["/public"]})
        client = guest.client(server)
        self.assertRegex(issuer(client.sock), "^cc-sandbox CA")
        self.assertEqual(guest.fetch(server, "/%70ublic/a?x=/..", client=client).status, 200)
        self.assert_denied(guest.fetch(server, "/private", client=client), "GET a.test.*/private")
        self.assert_denied(guest.fetch(server, "/public", method="DELETE"), "lacks the rule")
        for path in ("/public/../private", "/public/%2e%2e/private", "/public/.%2E/private",
                     "/public/..%2fprivate", "/public/..;/private", "/public\\..\\private",
                     "/public/%252e%252e/private", "//private", "/publicity", "/private#/public",
                     f"{server.url}/private"):
            with self.subTest(path):
                self.assertIn(guest.fetch(server, path).status, (400, 403))
        for header in "X-HTTP-Method-Override", "X_Original_URL":
            self.assert_denied(guest.fetch(server, "/public", {header: "/private"}), header)
        self.assertEqual([request.target for request in server.requests], ["/public/a?x=/.."])
        self.assertTrue(self.events(tool="egress.request", policy_decision="deny", path="/private"))

    def test_a_rule_for_the_address_can_ask_for_inspection(self):
        server = self.internet.https("a.test")
        guest = self.guest(server.authority, {**server.rule, "methods": ["GET"]})
        self.assertEqual(guest.fetch(server).status, 200)
        self.assert_denied(guest.fetch(server, method="POST"), "lacks the rule")

    def test_a_request_hidden_in_a_body_is_not_carried(self):
        server = self.internet.http("a.test")
        guest = self.guest({**server.rule, "paths": ["/public"]})
        hidden = f"0\r\n\r\nGET /private HTTP/1.1\r\nHost: {server.authority}\r\n\r\n"
        for fields in ("Transfer-Encoding: chunked", "Connection: Content-Length"):
            stream = guest.open(server)
            stream.sendall(f"POST /public HTTP/1.1\r\nHost: {server.authority}\r\n{fields}\r\n"
                           f"Content-Length: {len(hidden)}\r\n\r\n{hidden}".encode())
            self.assertRegex(read_all(stream), b"^HTTP/1.1 400")
        self.assertEqual(server.requests, [])

    def test_an_intercepted_server_is_verified(self):
        stranger = Authority(self.folder, "stranger")
        servers = [self.internet.https("a.test", tls=stranger.server_context("a.test")),
                   self.internet.https("b.test",
                                       tls=self.internet.authority.server_context("other.test"))]
        self.bind("KEY", "a.test", "b.test", header={"name": "X-Key"})
        guest = self.guest(*servers, secrets=["KEY"])
        for server in servers:
            self.assert_denied(guest.fetch(server), "certificate of .* is not trusted", 502)
            self.assertEqual(server.requests, [])


class PassThrough(EgressCase):
    def test_tls_is_not_intercepted(self):
        server = self.internet.https("a.test")
        guest = self.guest(server)
        client = guest.client(server)
        self.assertEqual(issuer(client.sock), "test-ca")
        self.assertIn("Bearer own", guest.fetch(server, "/", {"Authorization": "Bearer own"},
                                                client=client).text)
        client.close()
        event = self.await_event(tool="egress.connect", outcome="success")
        self.assertEqual((event["host"], event["port"]), ("a.test", server.port))

    def test_the_server_name_must_be_the_one_dialled(self):
        server = self.internet.https("a.test")
        guest = self.guest(server)
        self.assert_denied(guest.fetch(server, name="evil.test"), r"\(SNI\) is evil.test")

    def test_a_client_hello_is_read_however_it_is_cut(self):
        received = queue.Queue()
        server = self.internet.tcp("a.test", lambda stream: received.put(read_all(stream)))
        guest = self.guest(server)

        def send(name, before=b""):
            hello = client_hello(name)[5:]
            records = before + b"".join(b"\x16\x03\x01\x00%c%s" % (len(part), part) for part in
                                        (hello[at:at + 9] for at in range(0, len(hello), 9)))
            stream = guest.open(server)
            stream.sendall(records)
            stream.shutdown(socket.SHUT_WR)
            read_all(stream)
            return records

        send("evil.test")
        send(None)
        send("evil.test", before=b"\x15\x03\x01\x00\x02\x01\x5a")
        good = send("a.test")
        while (arrived := received.get(timeout=PATIENCE)) != good:
            self.assertEqual(arrived, b"")
        self.assertEqual(len(self.events(policy_decision="deny")), 3)

    def test_plain_http_has_its_host_checked_on_each_request(self):
        server = self.internet.http("a.test")
        guest = self.guest(server)
        client = guest.client(server)
        self.assertEqual(guest.fetch(server, "/a//b/../c", client=client).status, 200)
        self.assert_denied(guest.fetch(server, "/", {"Host": "evil.test"}, client=client),
                           "Host header says evil.test")
        self.assertEqual([request.target for request in server.requests], ["/a//b/../c"])

    def test_plain_tcp_with_either_side_first_and_a_half_close(self):
        def greet_then_count(stream):
            stream.sendall(b"hello\n")
            stream.sendall(b"%d" % len(read_all(stream)))

        server = self.internet.tcp("db.test", greet_then_count)
        guest = self.guest(server, f"127.0.0.1:{server.port}")
        for host, waits in ("db.test", True), ("db.test", False), ("127.0.0.1", True):
            stream = guest.open(server, dial=host)
            greeting = read_exactly(stream, 6) if waits else b""
            stream.sendall(bytes(3 << 20))
            stream.shutdown(socket.SHUT_WR)
            self.assertEqual(greeting + read_all(stream), b"hello\n%d" % (3 << 20))

    def test_narrowing_cuts_what_is_open(self):
        done = threading.Event()
        self.addCleanup(done.set)
        tunnel, kept = self.internet.tcp("db.test"), self.internet.tcp("kept.test")
        stream = self.internet.https("a.test", lambda exchange: (exchange.begin(), done.wait()))
        rules = [tunnel.rule, kept.rule, {**stream.rule, "methods": ["GET"]}]
        self.allow_tenant(*rules)
        guest = self.guest(*rules)
        cut, other, client = guest.open(tunnel), guest.open(kept), guest.client(stream)
        client.request("GET", "/")
        client.getresponse()
        for each in cut, other:
            each.sendall(b"\0")
            read_exactly(each, 1)

        self.allow_tenant(kept.rule)
        self.assertEqual(read_all(cut), b"")
        self.await_event(tool="egress.request", policy_decision="allow", outcome="blocked")
        other.sendall(b"\1")
        self.assertEqual(read_exactly(other, 1), b"\1")

    def test_connections_are_bounded(self):
        server = self.internet.tcp("db.test")
        guest = self.guest(server)
        streams = [guest.open(server) for _ in range(96)]
        guest.ask("db.test")
        guest.ask("db.test")  # The broker has gone round its loop since the last connection.
        self.assertTrue(guest.streams[ACCEPT].empty())
        streams[0].close()
        stream = guest.open(server)
        stream.sendall(b"\0")
        self.assertEqual(read_exactly(stream, 1), b"\0")


class Names(EgressCase):
    def test_names_and_the_ca_outlive_the_broker_and_pass_to_forks_alone(self):
        server = self.internet.https("a.test")
        rule = {**server.rule, "methods": ["GET"]}
        first = self.guest(rule)
        status, address = first.ask("A.Test")
        self.assertEqual(status, 0)
        self.assertRegex(address, r"^198\.1[89]\.")
        self.assertEqual(first.ask("a.test", kind=28), (0, None))
        self.stop_rig()
        for guest in self.guest(sandbox=first.id), self.guest(fork_of=first.id):
            self.assertEqual(guest.ca, first.ca)
            self.assertEqual(guest.fetch(server, dial=address).status, 200)

        stranger = self.guest(rule)
        self.assert_denied(stranger.fetch(server, dial=address), "look the name up again")
        self.assertNotIn("PRIVATE", stranger.ca)
        stranger.ca = first.ca
        self.assertRaises(ssl.SSLCertVerificationError, stranger.fetch, server)

    def test_lookups_are_logged_once_and_limited(self):
        self.call("POST", "/secrets",
                  {"name": "OWN", "value": "Released0123456789", "cc": {"mode": "release"}})
        guest = self.guest(secrets=["OWN"])
        self.assertEqual(guest.ask("Released0123456789.evil.test"), (3, None))
        self.assertEqual(guest.ask("a b.test"), (3, None))
        statuses = [guest.ask(f"n{number // 2}.test")[0] for number in range(1300)]
        self.assertEqual(statuses, [0] * 2 * 598 + [2] * 104)
        self.assertEqual(guest.ask("n0.test")[0], 0)
        logged = [event["host"] for event in self.events(tool="egress.lookup",
                                                         policy_decision="allow")]
        self.assertEqual(logged[:4], ["[secret OWN].evil.test", "a?b.test", "n0.test", "n1.test"])
        self.assertEqual(len(logged), 600)
        self.assertEqual(len(self.events(tool="egress.lookup", policy_decision="deny")), 1)


class Rate(EgressCase):
    def test_allowed_connections_and_requests_are_limited(self):
        plain, secure = self.internet.http("a.test"), self.internet.https("b.test")
        path = self.home / "config.json"
        config = json.loads(path.read_text())
        config["egress"]["requests_per_minute"] = 3
        path.write_text(json.dumps(config))
        guest = self.guest(plain, secure)

        def until_refused(server, **options):
            replies = (guest.fetch(server, **options) for _ in range(9))
            reply = next(reply for reply in replies if reply.status != 200)
            self.assert_denied(reply, "at most 3 connections and requests a minute", 429)
            self.assertIn(int(reply.getheader("Retry-After")), range(1, 21))

        until_refused(plain, client=guest.client(plain))  # Requests on one connection.
        self.assertGreaterEqual(len(plain.requests), 2)
        self.assertEqual(len(self.events(tool="egress.request", policy_decision="allow")),
                         len(plain.requests))
        until_refused(secure)  # Tunnels.
        self.assertEqual({event["tool"] for event in self.events(policy_decision="deny")},
                         {"egress.request", "egress.connect"})
        self.assertEqual(self.guest(plain).fetch(plain).status, 200)
