"""Secrets from a real Vault, from a command, and minted: by a stand-in for GitHub that follows its
documents, and by SeaweedFS's STS, whose S3 checks the proxy's signatures."""
import base64
import datetime
import http.client
import json
import os
import secrets
import subprocess
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from conda_tool import conda_tool
from egress_case import EgressCase
from link_client import PATIENCE, is_running, wait_until
from seaweed import ROLE, Seaweed, free_ports, signed_headers


class LongCase(EgressCase):
    def api(self, *request):
        self.cli("secret", "ls")  # The broker may have left for idleness.
        return super().api(*request)


class SourceCase(LongCase):
    def setUp(self):
        super().setUp()
        self.server = self.internet.https("api.test")

    def store(self, *options, value=""):
        self.cli("secret", "set", "KEY", "--host", "api.test", *options, input=value.encode())

    def start_guest(self, **more):
        return self.guest(self.server, secrets=["KEY"], **more)

    def send(self, guest, path="/"):
        return guest.fetch(self.server, path, {"Authorization": f"Bearer {guest.variables['KEY']}"})

    def sent(self, guest, path="/"):
        """The value that reaches the server, whose echo does not show it."""
        response = self.send(guest, path)
        self.assertEqual(response.status, 200, response.text)
        value = self.server.requests[-1].headers["Authorization"].removeprefix("Bearer ")
        self.assertNotIn(value, response.text)
        return value

    def assert_source_fails(self, guest, cause, path="/"):
        """The agent learns less than the audit log."""
        count = len(self.server.requests)
        response = self.send(guest, path)
        self.assert_denied(response, "gave no value", 502)
        self.assertNotIn(cause, response.text)
        self.assertEqual(len(self.server.requests), count)
        self.assertIn(cause, json.dumps(self.events(outcome="error")))


class Vault(SourceCase):
    def vault(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, f"/v1/{path}", body and json.dumps(body),
                               {"X-Vault-Token": "root"})
            reply = connection.getresponse()
            return json.loads(reply.read() or "{}") if reply.status < 300 else None
        except ConnectionError:
            return None
        finally:
            connection.close()

    def test_a_reference_follows_vault_and_ends_with_its_token(self):
        program = conda_tool("vault", "vault=1.21.4")
        self.port, = free_ports(1)
        server = self.enterContext(subprocess.Popen(
            [program, "server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token",
             f"-dev-listen-address=127.0.0.1:{self.port}"], cwd=self.folder,
            env={"HOME": str(self.folder), "CHECKPOINT_DISABLE": "1"},
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        self.addCleanup(server.kill)
        wait_until(lambda: self.vault("POST", "secret/data/ci/api", {"data": {"key": "first-one"}}),
                   "Vault stores a secret")
        self.vault("PUT", "sys/policies/acl/ci",
                   {"policy": 'path "secret/data/ci/*" { capabilities = ["read"] }'})
        made = self.vault("POST", "auth/token/create", {"policies": ["ci"]})
        token = made["auth"]["client_token"]
        reference = ["--url", f"http://127.0.0.1:{self.port}", "--vault", "ci/api", "--field"]

        self.store(*reference, "key", "--cache", "0", value=token)
        guest = self.start_guest()
        self.assertEqual(self.sent(guest), "first-one")
        self.vault("POST", "secret/data/ci/api", {"data": {"key": "second-one"}})
        self.assertEqual(self.sent(guest), "second-one")
        self.cli("secret", "set", "OPEN", "--release", *reference, "key", input=token.encode())
        self.assertEqual(self.guest(secrets=["OPEN"]).variables["OPEN"], "second-one")
        self.store(*reference, "other", value=token)
        self.assert_source_fails(guest, "no text field other")
        self.store(*reference, "key", "--cache", "0", value=token)
        self.vault("POST", "auth/token/revoke", {"token": token})
        self.assert_source_fails(guest, "Vault answered 403")
        self.assertNotIn(token, json.dumps(self.events()) + self.log())


class Command(SourceCase):
    def run_script(self, script, *options):
        self.store(*options, "--command", "/bin/sh", "-c", script, "sh", str(self.folder))

    def test_it_runs_once_for_each_sandbox_with_no_shell_and_few_variables(self):
        self.env["OPERATORS_OWN"] = "exported"
        self.run_script('echo >> "$1/runs"; echo "$CC_USER-$CC_SANDBOX-$OPERATORS_OWN"')
        first, second = self.start_guest(), self.start_guest()
        for guest in first, second, first:
            self.assertEqual(self.sent(guest), f"owner-{guest.id}-")
        self.assertEqual((self.folder / "runs").read_text(), "\n\n")
        self.store("--command", "/bin/echo", "$HOME;", "--host", "`id`")
        self.assertEqual(self.sent(first), "$HOME; --host `id`")

    def test_it_does_not_run_for_a_secret_that_the_policy_withholds(self):
        self.run_script('echo >> "$1/runs"; echo the-value', "--cache", "0")
        guest = self.start_guest()
        self.assertEqual(self.sent(guest), "the-value")
        self.call("PUT", "/policies/tenant", {"version": 1, "secrets": ["OTHER"],
                                              "network": {"allow": [self.server.rule]}})
        self.assert_denied(self.send(guest), "KEY")
        self.assertEqual((self.folder / "runs").read_text(), "\n")

    def test_what_it_may_not_do(self):
        self.run_script("true")
        guest = self.start_guest()
        for script, cause in [("echo value; exit 3", "status 3"), ("true", "not 0"),
                              ("yes", "bytes at most"), (r"printf 'a\r\nX: y'", "line break"),
                              (r"printf 'a\0b'", "NUL"), (r"printf '\377'", "UTF-8")]:
            with self.subTest(script):
                self.run_script(script)
                self.assert_source_fails(guest, cause)
        self.run_script('sleep 600 & echo $! > "$1/pid"; wait')
        self.assert_source_fails(guest, "has 10 s")
        child = int((self.folder / "pid").read_text())
        wait_until(lambda: not is_running(child), "the command's child has ended")


class GitHub:
    """Creating and revoking an installation access token, by the REST API's documents."""

    def __init__(self):
        self.key = rsa.generate_private_key(65537, 2048)
        self.pem = self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption()).decode()
        self.lifetime_s, self.down = 3600, False
        self.minted, self.revoked = {}, []

    def check_jwt(self, jwt):
        header, claims, signature = (base64.urlsafe_b64decode(f"{part}==")
                                     for part in jwt.split("."))
        self.key.public_key().verify(signature, jwt.rpartition(".")[0].encode(), padding.PKCS1v15(),
                                     hashes.SHA256())
        claims = json.loads(claims)
        assert json.loads(header)["alg"] == "RS256" and claims["iss"] == "Iv1.app"
        assert claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600

    def __call__(self, exchange):
        credential = exchange.headers["Authorization"].removeprefix("Bearer ")
        body = exchange.body()
        assert exchange.headers["User-Agent"]
        if self.down:
            return exchange.reply(b'{"message": "Out for maintenance"}', 503)
        if (exchange.command, exchange.path) == ("DELETE", "/installation/token"):
            self.revoked.append(credential)
            return exchange.reply(status=204)
        assert (exchange.command, exchange.path) == ("POST", "/app/installations/42/access_tokens")
        self.check_jwt(credential)
        token = f"ghs_{secrets.token_hex(18)}"
        self.minted[token] = json.loads(body)
        expiry = datetime.datetime.fromtimestamp(time.time() + self.lifetime_s, datetime.UTC)
        exchange.reply(json.dumps({"token": token, "expires_at": f"{expiry:%FT%TZ}"}).encode(), 201)


class GitHubApp(SourceCase):
    path = "/repos/acme/app/issues"

    def setUp(self):
        super().setUp()
        self.github = GitHub()
        issuer = self.internet.http("127.0.0.1", self.github)
        self.store("--preset", "github", "--repo", "acme/app", "--github-app", "Iv1.app",
                   "--installation", "42", "--permissions", '{"issues": "read"}', "--url",
                   issuer.url, value=self.github.pem)

    def test_each_sandbox_and_fork_gets_one_token_for_the_presets_repositories(self):
        guest = self.start_guest()
        clients = [guest.client(self.server) for _ in range(6)]
        headers = {"Authorization": f"Bearer {guest.variables['KEY']}"}
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda each: guest.fetch(self.server, self.path, headers, client=each),
                          clients))
        token = self.sent(guest, self.path)
        self.assertEqual(self.github.minted,
                         {token: {"repositories": ["app"], "permissions": {"issues": "read"}}})
        fork = self.guest(fork_of=guest.id)
        fork.variables = guest.variables
        self.assertIn(self.sent(fork, self.path), self.github.minted.keys() - {token})

    def test_a_token_is_renewed_before_it_expires_and_serves_while_github_is_down(self):
        self.github.lifetime_s = 4
        guest = self.start_guest()
        first = self.sent(guest, self.path)
        self.github.lifetime_s = 3600
        wait_until(lambda: self.sent(guest, self.path) != first, "the token is renewed")

        self.github.lifetime_s = 8
        guest = self.start_guest()
        last = self.sent(guest, self.path)
        self.github.down = True
        wait_until(lambda: self.sent(guest, self.path) == last and self.events(outcome="error"),
                   "a renewal fails")
        wait_until(lambda: self.send(guest, self.path).status != 200, "the token expires")
        self.assert_source_fails(guest, "Out for maintenance", self.path)

    def test_a_real_sandboxs_token_is_revoked_at_a_pause_and_at_its_end(self):
        self.cli("broker", "stop")
        self.internet.configure(self.home)
        sandbox = self.call("POST", "/v2/sandboxes", {"templateID": "busybox", "cc": {
            "tee": "sim", "secrets": ["KEY"], "allow": [self.server.rule]}})["sandboxID"]
        guest = self.guest(sandbox=sandbox)
        first = self.sent_unasked(guest)
        self.call("POST", f"/sandboxes/{sandbox}/pause", {"memory": False})
        wait_until(lambda: self.github.revoked == [first], "the first token is revoked")
        second = self.sent_unasked(guest)
        self.call("DELETE", f"/sandboxes/{sandbox}")
        wait_until(lambda: self.github.revoked == [first, second], "the second token is revoked")

    def sent_unasked(self, guest):
        """For a guest whose placeholder the test does not know."""
        self.cli("secret", "change", "KEY", "--header", "Authorization", "--prefix", "Bearer ")
        self.assertEqual(guest.fetch(self.server, self.path).status, 200)
        return self.server.requests[-1].headers["Authorization"].removeprefix("Bearer ")


class S3(LongCase):
    @classmethod
    def setUpClass(cls):
        cls.seaweed = cls.enterClassContext(Seaweed())

    def start_guest(self, *source):
        self.internet.hosts["s3.test"] = ["127.0.0.1"]
        self.echo = self.internet.https("echo.test")
        port = self.seaweed.port
        self.s3 = SimpleNamespace(host="s3.test", port=port, tls=None,
                                  rule={"host": "s3.test", "ports": [port],
                                        "addresses": ["127.0.0.1"]})
        self.cli("secret", "set", "AWS", "--host", f"http://s3.test:{port}", "--sigv4", "s3",
                 "--region", Seaweed.region, *source,
                 input=f"{self.seaweed.access_key}:{self.seaweed.secret_key}".encode())
        return self.guest(self.s3, self.echo, secrets=["AWS"])

    def request(self, guest, method, target, body=b"", key=None, **more):
        variables = guest.variables
        headers = signed_headers(method, f"{self.s3.host}:{self.s3.port}", target, body,
                                 key or variables["AWS_ACCESS_KEY_ID"],
                                 variables["AWS_SECRET_ACCESS_KEY"])
        return guest.fetch(self.s3, target, headers | more, method, body or None)

    def assert_stores(self, guest, name):
        target, body = urllib.parse.quote(f"/bucket/{name}"), os.urandom(3 << 20)
        response = self.request(guest, "PUT", target, body, **{"x-amz-meta-note": " two  words"})
        self.assertEqual(response.status, 200, response.text)
        self.assertEqual(self.seaweed.request("GET", f"/bucket/{name}"), (200, body))
        self.assertEqual(self.request(guest, "GET", target).text.encode("latin-1"), body)

    def test_requests_that_were_signed_with_placeholders_are_signed_anew(self):
        guest = self.start_guest()
        self.assertNotIn(self.seaweed.secret_key, json.dumps(guest.variables))
        self.assert_stores(guest, "a b+c/\u00e9=$.bin")
        listed = self.request(guest, "GET", "/bucket?prefix=a%20b%2B&list-type=2")
        self.assertIn("<KeyCount>1</KeyCount>", listed.text)
        unsigned = self.request(guest, "PUT", "/bucket/u", b"text",
                                **{"x-amz-content-sha256": "UNSIGNED-PAYLOAD"})
        self.assertEqual(unsigned.status, 200, unsigned.text)

        self.assert_denied(self.request(guest, "GET", "/bucket/u", key="AKIASTRANGER"),
                           "credential|AWS_ACCESS_KEY_ID")
        self.assert_denied(self.request(guest, "PUT", "/bucket/u", b"x", **{
            "x-amz-content-sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}), "signing of chunks")
        # The control: the server does check what the proxy signs.
        self.cli("secret", "rotate", "AWS", input=f"{self.seaweed.access_key}:wrong".encode())
        self.assertIn("SignatureDoesNotMatch", self.request(guest, "GET", "/bucket/u").text)

    def test_a_role_is_assumed_for_the_sandbox(self):
        guest = self.start_guest("--aws-role", ROLE, "--url", self.seaweed.url)
        self.assert_stores(guest, "by-the-role")
        self.assertEqual([event["outcome"] for event in self.events(tool="secret.mint")],
                         ["success"])

        self.cli("secret", "change", "AWS", "--host", "echo.test")
        self.s3 = self.echo
        echoed = self.request(guest, "GET", "/").text
        sent = self.echo.requests[-1].headers
        self.assertNotIn(self.seaweed.access_key, sent["Authorization"])
        self.assertIn(sent["Authorization"], echoed)
        self.assertNotIn(sent["x-amz-security-token"], echoed)
