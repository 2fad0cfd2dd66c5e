"""A write with an Idempotency-Key reaches its server at most once."""
import threading
import unittest

from approval_case import ApprovalCase, guarded
from link_client import PATIENCE, wait_until


class Writes(ApprovalCase):
    def setUp(self):
        super().setUp()
        self.server.handle = self.handle
        self.go = threading.Event()
        self.addCleanup(self.go.set)
        self.value = self.bind("KEY", "api.test")

    def handle(self, exchange):
        exchange.body()
        number = len(self.server.requests)
        if exchange.path == "/slow":
            self.go.wait(PATIENCE)
        if exchange.path == "/cut":
            exchange.close_connection = True
        elif exchange.path == "/large":
            exchange.reply(bytes(3 << 20))
        elif exchange.path[1:].isdigit():
            exchange.reply(status=int(exchange.path[1:]))
        else:
            exchange.begin(201, {"Transfer-Encoding": "chunked", "X-Number": number})
            for piece in b"result-", b"%d %s" % (number, self.value.encode()), b"":
                exchange.chunk(piece)

    def post(self, guest, target="/", key=None, body=b"a", method="POST", **headers):
        return self.send(guest, target, method, {"Idempotency-Key": key or target, **headers}, body)

    def test_a_retry_gets_the_first_result(self):
        guest = self.guest(self.server, secrets=["KEY"])
        first = self.post(guest).result()
        self.assertEqual(first.text, "result-1 " + "*" * len(self.value))
        self.await_event(tool="egress.request", outcome="success")
        guest = self.crash(guest)
        again = self.post(guest, body=iter([b"a"]), Attempt="2").result()
        self.assertEqual((again.status, again.text, again.getheader("X-Number"),
                          again.getheader("Idempotent-Replayed")), (201, first.text, "1", "true"))
        self.assertRegex(self.events(tool="egress.request")[-1]["detail"], "first result")
        self.assertIn(guest.id.encode(), self.stored())
        self.assertNotIn(b"result-1", self.stored())

        for change in ({"body": b"b"}, {"target": "/other"}, {"target": "/?a"}, {"method": "PUT"},
                       {"Content-Type": "text/csv"}):
            self.assert_denied(self.post(guest, key="/", **change).result(), "other arguments")
        self.assertEqual(len(self.events(tool="egress.request", policy_decision="deny")), 5)
        self.assert_denied(self.post(guest, key="k" * 256).result(), "from 1 to 255", 400)
        self.assertEqual(len(self.server.requests), 1)

        self.assertRegex(self.post(guest, key="new").result().text, "result-2")
        self.assertRegex(self.post(guest, method="GET", body=None).result().text, "result-3")
        other = self.guest(self.server, secrets=["KEY"])
        self.assertRegex(self.post(other).result().text, "result-4")

    def test_which_outcomes_allow_another_try(self):
        guest = self.guest(self.server, secrets=["KEY"])
        for target, statuses, sent in [("/429", [429, 429], 2), ("/500", [500, 500], 1),
                                       ("/204", [204, 204], 1), ("/cut", [502, 409], 1),
                                       ("/large", [200, 409], 1)]:
            self.server.requests.clear()
            self.assertEqual([self.post(guest, target).result().status for _ in range(2)], statuses)
            self.assertEqual(len(self.server.requests), sent, target)

    def test_a_client_that_gave_up_gets_the_result_when_it_retries(self):
        guest = self.guest({**self.server.rule, "methods": ["POST"]})
        client = guest.client(self.server)
        client.request("POST", "/slow", b"a", {"Idempotency-Key": "/slow"})
        wait_until(lambda: self.server.requests, "the request has arrived")
        client.close()
        retry = self.post(guest, "/slow")
        self.assert_denied(self.post(guest, "/slow", body=b"b").result(), "other arguments")
        self.go.set()
        self.assertRegex(retry.result().text, "result-1")
        self.assertEqual(len(self.server.requests), 1)

    def test_a_crash_leaves_unknown_only_what_was_sent(self):
        guest = self.guest(*guarded(self.server, methods=["DELETE"]))
        self.post(guest, "/slow")
        self.post(guest, method="DELETE")
        approval = self.await_approval()
        wait_until(lambda: self.server.requests, "the request has arrived")
        guest = self.crash(guest)
        self.assert_denied(self.post(guest, "/slow").result(), "outcome .* is unknown", 409)
        self.decide(approval)
        for _ in range(2):  # The second needs no approval, since nothing is sent.
            self.assertRegex(self.post(guest, method="DELETE").result().text, "result-2")
        self.assertEqual(len(self.server.requests), 2)


if __name__ == "__main__":
    unittest.main()
