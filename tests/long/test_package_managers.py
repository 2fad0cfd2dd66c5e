"""npm and pip reach a registry, intercepted or not, with no settings but its URL."""
import io
import json
import zipfile

from network_case import NetworkCase

WHEEL = "demo-1.0-py3-none-any.whl"


def registry(exchange):
    if exchange.path.endswith(".whl"):
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as files:
            files.writestr("demo-1.0.dist-info/METADATA",
                           "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
            files.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        exchange.reply(wheel.getvalue())
    else:
        exchange.reply(json.dumps({"username": "somebody"}).encode(),
                       headers={"Content-Type": "application/json"})


class PackageManagers(NetworkCase):
    @classmethod
    def start_servers(cls, internet):
        cls.bound = internet.https("private.test", registry)
        cls.passed = internet.https("public.test", registry)

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.value = cls.bind("KEY", "private.test", header={"name": "X-Key"})
        cls.allow(cls.bound, cls.passed)
        cls.sandbox = cls.new_sandbox(templateID="base", cc={"secrets": ["KEY"]})

    def setUp(self):
        self.bound.requests.clear()

    def test_npm(self):
        self.sandbox.run(f"npm ping --no-update-notifier --registry {self.bound.url}")
        self.assertEqual(self.bound.requests[0].headers["X-Key"], self.value)

    def test_pip_and_its_requests(self):
        self.sandbox.run(
            "cd /tmp && pip download --disable-pip-version-check --no-index "
            f"{self.bound.url}/{WHEEL} && sudo python3 -c 'from pip._vendor import requests; "
            f"requests.get(\"{self.passed.url}\")'")
        self.assertEqual(self.bound.requests[0].headers["X-Key"], self.value)
        self.assertEqual(len(self.passed.requests), 1)
