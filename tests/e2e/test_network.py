"""A real guest's network: what its programs see, with no settings of their own."""
import copy
import hashlib
import os

from egress_case import read_all
from link_client import wait_until
from network_case import NetworkCase

BLOB = os.urandom(8 << 20)
CA = "/usr/local/share/ca-certificates/cc-sandbox.crt"


class Capture(NetworkCase):
    @classmethod
    def start_servers(cls, internet):
        cls.web = internet.http("web.test", lambda exchange: exchange.reply(BLOB))
        cls.api = internet.http("api.test")
        cls.count = internet.tcp("count.test",
                                 lambda stream: stream.sendall(b"%d" % len(read_all(stream))))

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.value = cls.bind("KEY", "http://api.test")
        cls.allow(cls.web, cls.api, cls.count)
        cls.sandbox = cls.new_sandbox(cc={"secrets": ["KEY"]})

    def test_downloads_and_half_closed_uploads_are_whole(self):
        self.assertIn(hashlib.md5(BLOB).hexdigest(),
                      self.sandbox.run(f"wget -qO- {self.web.url} | md5sum"))
        self.assertEqual(
            self.sandbox.run(f"head -c 3000000 /dev/zero | nc count.test {self.count.port}"),
            "3000000")

    def test_a_denial_says_what_is_missing(self):
        self.assertIn('lacks the rule {"host": "git.test", "ports": [22]}',
                      self.sandbox.run("nc git.test 22 </dev/null"))
        self.assertIn("git.test:22", self.sandbox.run("wget -qO- http://denials.sandbox.internal"))
        self.assertNotIn("proxy", self.sandbox.run("env").lower())

    def test_only_tcp_has_a_route_and_local_servers_are_left_alone(self):
        self.assertIn("Network is unreachable",
                      self.sandbox.run("nslookup a.test 198.18.0.1 2>&1; true"))
        self.assertEqual(self.sandbox.run(
            "echo own >/tmp/index.html && httpd -p 8080 -h /tmp && "
            "wget -qO- http://localhost:8080 http://169.254.0.21:8080"), "own\nown\n")

    def test_connections_beyond_the_limit_wait_their_turn(self):
        self.assertEqual(self.sandbox.run(
            f"mkfifo /tmp/gate; exec 3<>/tmp/gate 4</tmp/gate; for i in $(seq 110); do "
            f"nc count.test {self.count.port} <&4 3>&- & done; "
            "until [ $(netstat -tn | grep -c ' 169.254.0.21:[0-9]* *198.*ESTAB') -ge 110 ]; do :; "
            "done; exec 3>&-; wait"), "0" * 110)

    def test_the_network_outlives_a_restart_a_pause_and_a_fork_but_not_a_template(self):
        sandbox = self.new_sandbox(cc={"secrets": ["KEY"]})
        address = sandbox.run("nslookup -type=a api.test").split()[-1]
        ca = sandbox.run(f"cat {CA}")

        def check(sandbox):
            sandbox.run(f"wget -qO- --header 'Host: {self.api.authority}' "
                        f'--header "X-Api-Key: $KEY" http://{address}:{self.api.port}')
            self.assertEqual(self.api.requests.pop().headers["X-Api-Key"], self.value)
            self.assertEqual(sandbox.run(f"cat {CA}"), ca)

        self.broker.crash_and_restart()
        check(sandbox)
        before = self.count.connections
        sandbox.run(f"sleep 3600 2>&- | nc count.test {self.count.port} >/dev/null 2>&1 &")
        wait_until(lambda: self.count.connections > before, "a connection is open")
        self.call("POST", f"/sandboxes/{sandbox.id}/pause", {})
        self.call("POST", f"/sandboxes/{sandbox.id}/connect", {"timeout": 3600})
        check(sandbox)
        handle = self.call("POST", f"/sandboxes/{sandbox.id}/fork", {})[0]["sandbox"]
        fork = copy.copy(sandbox)
        fork.headers = {"E2b-Sandbox-Id": handle["sandboxID"],
                        "X-Access-Token": handle["envdAccessToken"]}
        check(fork)

        template = self.call("POST", f"/sandboxes/{sandbox.id}/snapshots", {})["snapshotID"]
        stranger = self.new_sandbox(templateID=template)
        own, bundle = (stranger.run(f"cat {path}") for path in (CA, "$SSL_CERT_FILE"))
        self.assertEqual((own in bundle, ca in bundle), (True, False))

    def test_rules_for_headers_can_be_replaced(self):
        path = f"/sandboxes/{self.sandbox.id}/network"
        rule = [{"transform": {"headers": {"X-Api-Key": "${e2b.secrets.KEY}"}}}]
        status, reply = self.broker.api("PUT", path, {"rules": {"web.test": rule}})
        self.assertGreaterEqual(status, 400)
        self.assertRegex(reply["message"], "network.rules for web.test.*bound")
        self.call("PUT", path, {"rules": {"api.test": rule}})


class Clients(NetworkCase):
    """Programs of the base image. tests/long has npm and pip, which start slowly."""

    @classmethod
    def start_servers(cls, internet):
        cls.bound = internet.https("api.test", cls.serve)
        cls.passed = internet.https("public.test", cls.serve)

    @staticmethod
    def serve(exchange):
        ref = f"{'1' * 40}\trefs/heads/main\n".encode()
        exchange.reply(ref if "/info/refs" in exchange.path else b"{}",
                       headers={"Content-Type": "text/html"})

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.value = cls.bind("KEY", "api.test", header={"name": "X-Key"})
        cls.allow(cls.bound, cls.passed)
        cls.sandbox = cls.new_sandbox(templateID="base", cc={"secrets": ["KEY"]})

    def check(self, command):
        """Runs it against a host that is intercepted, and one that is passed through."""
        for server, key in (self.bound, self.value), (self.passed, None):
            server.requests.clear()
            self.sandbox.run(command.replace("URL", server.url))
            self.assertEqual(server.requests[0].headers["X-Key"], key)

    def test_curl(self):
        self.check("curl -fsS URL")

    def test_git(self):
        self.check("git ls-remote URL/repository")

    def test_python(self):
        self.check("python3 -c 'import urllib.request as u; u.urlopen(\"URL\")'")

    def test_node_under_sudo(self):
        self.check("sudo node -e 'require(\"https\").get(\"URL\", reply => reply.resume())'")

    def test_the_public_roots_are_kept(self):
        self.assertGreater(int(self.sandbox.run("grep -c BEGIN $SSL_CERT_FILE")), 100)
