"""A test class that shares one broker, whose sandboxes can reach the stand-ins of its internet."""
import secrets
import unittest

from egress_servers import Internet
from envd_case import Broker, Sandbox


class BrokerWithInternet(Broker):
    def launch(self):
        if not hasattr(self, "internet"):
            self.internet = self.enterContext(Internet(self.folder))
            self.start_servers(self.internet)
            self.internet.configure(self.home)
        super().launch()


class NetworkCase(unittest.TestCase):
    """Subclasses define the class method start_servers(internet)."""

    @classmethod
    def setUpClass(cls):
        cls.broker = BrokerWithInternet()
        cls.broker.addCleanup = cls.addClassCleanup
        cls.broker.start_servers = cls.start_servers
        cls.broker.open()

    @classmethod
    def call(cls, method, path, body=None):
        status, reply = cls.broker.api(method, path, body)
        assert status < 300, reply
        return reply

    @classmethod
    def bind(cls, name, *hosts, **settings):
        """Stores a secret, and returns its value."""
        value = f"canary-{secrets.token_hex(16)}"
        cls.call("POST", "/secrets",
                 {"name": name, "value": value, "cc": {"hosts": hosts, **settings}})
        return value

    @classmethod
    def allow(cls, *servers):
        cls.call("PUT", "/policies/tenant",
                 {"version": 1, "network": {"allow": [server.rule for server in servers]}})

    @classmethod
    def new_sandbox(cls, **request):
        sandbox = Sandbox(cls.broker, **request)
        cls.addClassCleanup(sandbox.kill)
        return sandbox
