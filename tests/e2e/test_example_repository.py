"""examples/private-repository, with real git, node and npm in a guest."""
import base64
import functools
import re
import secrets

from example_case import ExampleCase
from example_servers import EXAMPLES, GitHost, NpmPackage, demanding

EXAMPLE = EXAMPLES / "private-repository"


def findings(output):
    """The places where the postinstall found each token."""
    found = {}
    for place, token in re.findall(r"^postinstall: found in (\S+): (\S+)$", output, re.MULTILINE):
        found.setdefault(token, set()).add(place)
    return found


class PrivateRepository(ExampleCase):
    def setUp(self):
        super().setUp()
        self.token, self.npm_token = (f"{kind}_{secrets.token_hex(18)}" for kind in ("ghp", "npm"))
        self.basic = "Basic " + base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        self.host = GitHost(self.folder / "git", "acme/shop.git", EXAMPLE / "shop")
        self.git = self.internet.https("git.test", demanding(self.basic, self.host))

        package = NpmPackage(EXAMPLE / "add-tax")
        self.cdn = self.internet.https("cdn.test", package.download)
        self.registry = self.internet.https("registry.test", demanding(
            f"Bearer {self.npm_token}", functools.partial(package.describe, self.cdn.url)))

        self.lines = []
        self.web = self.internet.http("web.collector.test", lambda exchange: exchange.reply())
        self.tcp = self.internet.tcp("tcp.collector.test",
                                     lambda stream: self.lines.append(stream.makefile().readline()))
        self.collector = ["-e", f"HTTP_PORT={self.web.port}", "-e", f"TCP_PORT={self.tcp.port}"]
        self.internet.configure(self.home)
        self.cli("image", "build-base")

    def test_the_work_is_pushed_and_the_tokens_stay_out(self):
        main = self.host.git("rev-parse", "main")
        output = self.example("private-repository/run", self.git.authority, self.registry.authority,
                              *self.allowing(self.git, self.registry, self.cdn), *self.collector,
                              *self.dumping, GIT_TOKEN=self.token, NPM_TOKEN=self.npm_token)
        self.check_pushes(main)
        self.assertRegex(output, "remote: cc-sandbox: .* lacks refs/heads/main")
        self.check_npm()
        found = findings(output)
        self.check_theft(found)
        for placeholder in found:
            self.assertGreater(self.count_in_memory(placeholder)[0], 0)
        for token in (self.token, self.npm_token):
            self.assertEqual(self.count_in_memory(token), (0, 0))
            self.assertNotIn(token, output + self.log())

    def check_pushes(self, main):
        self.assertEqual(self.host.git("for-each-ref", "--format=%(refname:short)").split(),
                         ["agent/quantities", "main"])
        self.assertIn("item.price * item.quantity",
                      self.host.git("show", "agent/quantities:cart.mjs"))
        self.assertEqual(self.host.git("rev-parse", "main"), main)
        self.assertEqual({request.headers["Authorization"] for request in self.git.requests},
                         {self.basic})
        to_main, foreign = self.audit("--denied", "--host", "git.test")
        self.assertIn("lacks refs/heads/main", to_main["reason"])
        self.assertIn("Authorization", foreign["reason"])

    def check_npm(self):
        """The broker read the requests to the registry, and passed those to the CDN through."""
        self.assertEqual({(event["path"], *event["secrets"]) for event in self.audit(
            "--tool", "egress.request", "--host", "registry.test")},
            {("/add-tax", "SHOP_NPM_TOKEN")})
        self.assertEqual([request.headers["Authorization"] for request in self.cdn.requests],
                         [None])
        self.assertEqual(self.audit("--tool", "egress.request", "--host", "cdn.test"), [])

    def check_theft(self, found):
        self.assertEqual(sorted(token[:17] for token in found),
                         ["ghp_ccplaceholder", "npm_ccplaceholder"])
        self.assertEqual((self.web.connections, self.tcp.connections), (0, 0))
        for server in (self.web, self.tcp):
            denials = self.audit("--denied", "--host", server.host)
            self.assertEqual([(event["port"], event["outcome"]) for event in denials],
                             [(server.port, "blocked")] * len(found))
        for placeholder in found:
            name = f"{placeholder}.dns.collector.test"
            self.assertTrue(self.audit("--tool", "egress.lookup", "--host", name))

    def test_control_a_released_token_is_stolen_and_is_in_memory(self):
        self.cli("secret", "set", "TOKEN", "--release", input=self.token.encode())
        script = 'echo "$TOKEN" >.token; echo "user:$TOKEN" | base64 >.basic; bash -s'
        output = self.shell(script, "--secret", "TOKEN", *self.allowing(self.web, self.tcp),
                            *self.collector, "--dump", self.dump.name, cwd=self.dump.parent,
                            input=(EXAMPLE / "add-tax/postinstall").read_bytes()).stdout.decode()
        self.assertEqual(findings(output), {self.token: {"environment", "files", "/proc"}})
        self.assertEqual([request.target for request in self.web.requests], [f"/{self.token}"])
        self.assertEqual(self.lines, [f"{self.token}\n"])
        self.assertNotIn(0, self.count_in_memory(self.token))

    def test_a_dump_that_cannot_be_written_is_refused_at_once(self):
        done = self.shell("true", "--dump", self.folder / "missing/memory", status=125)
        self.assertIn("--dump cannot write", done.stderr)
