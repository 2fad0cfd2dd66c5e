"""Requests to the ports of a real guest."""
import http.client
import os
import ssl
import threading
import unittest
from pathlib import Path

from link_client import wait_until
from team_case import TeamCase, read_reply

TOKEN = "e2b-traffic-access-token"


class PortCase(TeamCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.home.close()
        cls.home.run("cc-broker", "init")
        cls.home.serve("--listen", "127.0.0.1:0")

    def host(self, port=8000):
        return f"{port}-{self.sandbox['sandboxID']}.{self.sandbox['domain']}"

    def get(self, path="/", port=8000, **options):
        headers = {"Host": self.host(port), **options.pop("headers", self.tokens)}
        return self.request("GET", path, headers=headers, check=False, **options)


class Private(PortCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.home.cli("image", "build-base")
        cls.sandbox = cls.create(cls.key, templateID="base", network={
            "httpsPorts": [8443], "maskRequestHost": "inside:${PORT}"})
        cls.tokens = {TOKEN: cls.sandbox["trafficAccessToken"]}
        for file in Path(__file__).with_name("port_server.py"), cls.home.path / "tls/server.pem":
            cls.request("POST", f"/files?path=/tmp/{file.name}", file.read_bytes(), headers={
                **cls.envd(cls.sandbox), "Content-Type": "application/octet-stream"})
        output = cls.shell(cls.sandbox, "python3 /tmp/port_server.py")
        assert output == "", output

    def begin(self, method, path, *lines, connection=None):
        connection = connection or self.connect()
        connection.sendall("\r\n".join([f"{method} {path} HTTP/1.1", f"Host: {self.host()}",
                                        f"{TOKEN}: {self.tokens[TOKEN]}", *lines, "", ""]).encode())
        return connection

    def connect_tls(self):
        context = ssl.create_default_context(cafile=self.home.path / "tls/ca.pem")
        return self.enterContext(
            context.wrap_socket(self.connect(), server_hostname=self.host().split(":")[0]))

    def test_a_port_needs_a_token_or_a_key(self):
        for status, headers in [
                (403, {}), (403, {TOKEN: "0" * len(self.tokens[TOKEN])}), (403, {TOKEN: ""}),
                (401, {"X-API-Key": "e2b_" + "0" * 40}), (200, self.tokens),
                (200, {"X-Access-Token": self.sandbox["envdAccessToken"]}),
                (200, {"X-API-Key": self.key})]:
            self.assertEqual(self.get(headers=headers).status, status, headers)

    def test_the_traffic_token_does_not_open_envd(self):
        for name in TOKEN, "X-Access-Token":
            reply = self.get("/files?path=/etc/passwd", 49983, headers={name: self.tokens[TOKEN]})
            self.assertEqual(reply.status, 401)

    def test_the_guest_gets_the_request_without_our_credentials(self):
        seen = self.get("/a%20b/../c?d=%zz", headers={
            **self.tokens, **self.envd(self.sandbox), "Authorization": f"Bearer {self.key}",
            "X-API-Key": "the-apps-own", "Connection": "Host, Secret", "Secret": "1"}).body.decode()
        self.assertEqual(set(seen.splitlines()), {
            "GET /a%20b/../c?d=%zz HTTP/1.1", "Accept-Encoding: identity", "Host: inside:8000",
            "X-API-Key: the-apps-own", f"X-Forwarded-Host: {self.host()}"})

    def test_ipv6_and_tls_servers(self):
        for port in 8001, 8443:
            self.assertIn(b"Host: inside:%d" % port, self.get(port=port).body)

    def test_a_guest_has_no_say_over_the_apis_origin(self):
        own = self.get("/grabby").headers
        self.assertEqual((own.get_all("Set-Cookie"), own["Alt-Svc"]), (["own=1"], None))
        self.assertEqual(own["Content-Security-Policy"], "default-src *")
        shared = self.get("/grabby", headers={
            **self.envd(self.sandbox), "E2b-Sandbox-Port": "8000", "Host": "localhost"})
        self.assertEqual((shared.body, shared.headers["Set-Cookie"]), (b"<script>", None))
        self.assertRegex(shared.headers["Content-Security-Policy"], "^sandbox;")
        self.assertEqual(self.get(headers={**self.tokens, "E2b-Sandbox-Port": "1"}).status, 400)

    def test_a_guest_cannot_forge_the_next_reply(self):
        connection = self.begin("GET", "/two")
        self.assertEqual(read_reply(connection), (200, b"one"))
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        self.assertIn(b"version", read_reply(connection)[1])

    def test_failures(self):
        self.assertEqual(self.get(port=9).json, {
            "code": 502, "message": "The sandbox is running but port is not open", "port": 9,
            "sandboxId": self.sandbox["sandboxID"]})
        gone = self.get(headers={"Host": "80-absent.localhost"})
        self.assertEqual((gone.status, gone.json["message"]), (502, "The sandbox was not found"))
        self.assertEqual([self.get(path).status for path in ("/junk", "/unasked")], [502, 502])
        with self.assertRaises(http.client.IncompleteRead):
            read_reply(self.begin("GET", "/short"))
        early = self.begin("POST", "/early", "Content-Length: 999999999")
        self.assertEqual(read_reply(early)[0], 413)

    def test_both_bodies_stream_at_once(self):
        connection = self.begin("POST", "/echo", "Transfer-Encoding: chunked")
        reply = self.enterContext(http.client.HTTPResponse(connection))
        reply.begin()
        connection.sendall(b"4\r\nping\r\n")
        self.assertEqual(reply.read(4), b"ping")
        data = os.urandom(6 << 20)
        threading.Thread(target=connection.sendall,
                         args=[b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data)]).start()
        self.assertTrue(reply.read() == data)

    def test_an_upgrade_is_carried_over_tls(self):
        connection = self.begin("GET", "/socket", "Connection: keep-alive, Upgrade",
                                "Upgrade: websocket", connection=self.connect_tls())
        stream = self.enterContext(connection.makefile("rb"))
        head = b"".join(iter(stream.readline, b"\r\n"))
        self.assertRegex(head, rb"(?s)^HTTP/1.1 101 .*Upgrade: websocket")
        for message in b"\x81\x02hi", os.urandom(100000):
            connection.sendall(message)
            self.assertTrue(stream.read(len(message)) == message)

    def test_a_stalled_reader_stalls_no_other(self):
        stalled = self.begin("GET", "/endless")
        self.assertEqual(stalled.recv(12), b"HTTP/1.1 200")
        for _ in range(20):
            self.assertEqual(self.get().status, 200)
        self.assertEqual(self.shell(self.sandbox, "echo alive"), "alive\n")

    def test_ports_leave_streams_for_commands(self):
        held = [self.begin("POST", "/echo", "Transfer-Encoding: chunked") for _ in range(270)]
        statuses = [connection.recv(12)[9:] for connection in held]
        self.assertEqual(set(statuses), {b"200", b"429"})
        self.assertLessEqual(statuses.count(b"200"), 256)
        self.assertEqual(self.shell(self.sandbox, "echo alive"), "alive\n")
        for connection in held:
            connection.close()
        wait_until(lambda: self.get().status == 200, "the connections are given back")

    def test_bad_options_are_refused(self):
        for network in {"httpsPorts": [0]}, {"httpsPorts": 1}, {"maskRequestHost": "a\r\nB: c"}:
            reply = self.request("POST", "/v2/sandboxes",
                                 {"templateID": "busybox", "network": network}, self.key)
            self.assertEqual(reply.status, 400)


class Public(PortCase):
    tokens = {}

    def test_a_public_port_lasts_while_tenant_and_user_may_have_it(self):
        self.home.cli("tenant", "add", "web", "publicPorts=1")
        self.sandbox = self.create(self.home.add_user("web", "wes"),
                                   network={"allowPublicTraffic": True})
        self.shell(self.sandbox, "echo hello >/tmp/index.html; httpd -p 127.0.0.1:8000 -h /tmp")
        self.assertEqual(self.get().body, b"hello\n")
        self.assertEqual(self.get("/files?path=/etc/passwd", 49983).status, 401)

        self.home.cli("tenant", "set", "web", "publicPorts=0")
        self.assertEqual(self.get().status, 403)
        self.assertEqual(self.get(headers=self.envd(self.sandbox)).status, 200)
        self.home.cli("user", "rm", "wes", "--tenant", "web")
        self.assertEqual(self.get(headers=self.envd(self.sandbox)).status, 502)
        self.assertEqual(self.request("GET", "/files?path=/etc/passwd",
                                      headers=self.envd(self.sandbox)).status, 502)
        admin = self.home.add_user("web", "ada", "admin")
        self.assertEqual(self.request("GET", "/v2/sandboxes", key=admin).json, [])


class Redirects(PortCase):
    tokens = {}

    def test_a_guest_cannot_send_a_key_to_another_host(self):
        self.sandbox = self.create(self.key)
        self.shell(self.sandbox, r"""mkdir /tmp/cgi-bin; cd /tmp; cat >cgi-bin/go <<'END'
#!/bin/sh
printf 'HTTP/1.0 302 Found\r\nLocation: %s\r\n\r\n' "$QUERY_STRING"
END
chmod +x cgi-bin/go; httpd -p 127.0.0.1:8000 -h /tmp""")

        def location(url, headers):
            reply = self.get(f"/cgi-bin/go?{url}", headers=headers)
            self.assertEqual(reply.status, 302)
            return reply.headers["Location"]

        for headers in {"X-API-Key": self.key}, {"X-Access-Token": self.sandbox["envdAccessToken"]}:
            for url in "https://away.test/", "//away.test/", "/\\away.test/", "https:away.test":
                self.assertIsNone(location(url, headers), url)
            self.assertEqual(location("/in?to=a:b", headers), "/in?to=a:b")
        self.assertTrue(location("https://away.test/", {TOKEN: self.sandbox["trafficAccessToken"]}))


if __name__ == "__main__":
    unittest.main()
