"""Requests that the proxy holds, from a guest that the test plays. See egress_case."""
import concurrent.futures
import json

from egress_case import EgressCase
from link_client import wait_until
from postgres import shared_server


def guarded(server, **narrowing):
    """Rules that allow all of a server, and ask a person for a part of it."""
    return server.rule, {**server.rule, **narrowing, "approval": True}


class ApprovalCase(EgressCase):
    def setUp(self):
        self.threads = concurrent.futures.ThreadPoolExecutor(8)
        self.addCleanup(self.threads.shutdown)
        super().setUp()
        self.enterContext(self.connect())  # It keeps the embedded broker from leaving.
        self.server = self.internet.https("api.test")

    def configure(self, **settings):
        """Before the first guest."""
        path = self.home / "config.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), "approvals": settings}))

    def send(self, guest, target="/", method="DELETE", headers={}, body=None):
        """The response to come."""
        client = guest.client(self.server)
        return self.threads.submit(guest.fetch, self.server, target, headers, method, body, client)

    def approvals(self, state="pending"):
        return self.call("GET", f"/approvals?state={state}")

    def await_approval(self, state="pending", count=1):
        """The latest, with its arguments parsed, once there are so many."""
        wait_until(lambda: len(self.approvals(state)) == count, f"{count} approvals are {state}")
        approval = self.call("GET", f"/approvals/{self.approvals(state)[-1]['id']}")
        return {**approval, "arguments": json.loads(approval["arguments"])}

    def decide(self, approval, verb="approve", key=None, **body):
        return self.api("POST", f"/approvals/{approval['id']}/{verb}", body,
                        {"X-API-Key": key} if key else {})[0]

    def crash(self, guest):
        """Kills the process that carries the guest's requests. Returns the guest, served anew."""
        self.rig.kill()
        self.rig.communicate()
        self.rig = None
        return self.guest(sandbox=guest.id)

    def stored(self):
        if url := self.env.get("CC_DATABASE_URL"):
            script = "TABLE approvals; TABLE webhooks; TABLE idempotency; TABLE audit;"
            return repr(shared_server().sql(script, url)).encode()
        return b"".join(path.read_bytes() for path in self.home.glob("state.db*"))
