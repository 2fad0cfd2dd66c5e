"""A request that needs a person: what they see, who may decide, and what that is good for."""
import base64
import contextlib
import hashlib
import hmac
import json
import os
import queue
import select
import shutil
import socket
import subprocess
import threading
import unittest

from approval_case import ApprovalCase, guarded
from egress_case import read_all
from example_servers import GIT_ENV, GitHost
from link_client import PATIENCE, wait_until


class Requests(ApprovalCase):
    def start_guest(self, **order):
        return self.guest(*guarded(self.server, methods=["DELETE"]), **order)

    def test_what_is_sent_is_what_was_shown_and_it_is_sent_once(self):
        value = self.bind("KEY", "api.test")
        guest = self.start_guest(secrets=["KEY"])
        self.assertEqual(guest.fetch(self.server).status, 200)
        headers = {"Authorization": f"Bearer {guest.variables['KEY']}", "If-Match": "7"}
        pieces = [b"canary-of-", "the-body \x1b[2J\u202e".encode()]
        response = self.send(guest, "/a/%62?hard=1", headers=headers, body=iter(pieces))
        approval = self.await_approval()
        self.assertEqual(approval["action"], f"DELETE {self.server.url}/a/b")
        body = b"".join(pieces)
        self.assertEqual(approval["arguments"], {
            "method": "DELETE", "url": f"{self.server.url}/a/b?hard=1", "secrets": ["KEY"],
            "headers": ["Accept-Encoding: identity", "If-Match: 7",
                        f"Host: {self.server.authority}"],
            "body": body.decode(), "bodyBytes": len(body),
            "bodySha256": hashlib.sha256(body).hexdigest()})
        shown = self.cli("approval", "show", approval["id"]).stdout
        self.assertIn(rb"canary-of-the-body \u001B[2J\u202E", shown)
        self.assertIn(approval["id"].encode(), self.cli("approval", "ls").stdout)
        self.assertIn(approval["id"].encode(), self.stored())
        self.assertNotIn(b"canary-of", self.stored())
        self.assertEqual(len(self.server.requests), 1)

        self.cli("approval", "approve", approval["id"])
        self.assertTrue(response.result().text.endswith(body.decode("latin-1")))
        sent = self.server.requests[-1]
        self.assertEqual((sent.target, sent.headers["Authorization"]),
                         ("/a/b?hard=1", f"Bearer {value}"))
        events = self.events(approval_id=approval["id"])
        self.assertEqual([(each["tool"], each["policy_decision"], each["approver"], each["sandbox"])
                          for each in events],
                         [("egress.request", "pending_approval", None, guest.id),
                          ("approval.approve", "allow", "owner", guest.id),
                          ("egress.request", "allow", "owner", guest.id)])
        self.assertEqual({events[0]["args_hash"], events[2]["args_hash"]},
                         {approval["argumentsDigest"]})

        self.assertEqual(self.decide(approval), 409)
        again = self.send(guest, "/a/b?hard=1", headers=headers, body=body)
        second = self.await_approval()
        self.assertEqual(second["argumentsDigest"], approval["argumentsDigest"])
        self.cli("approval", "deny", second["id"], "--reason", "once is enough")
        self.assert_denied(again.result(), "owner denied it .*: once is enough")
        self.await_event(tool="egress.request", policy_decision="deny", approval_id=second["id"])
        self.assertEqual(len(self.server.requests), 2)

    def test_an_approval_is_good_for_no_other_request_and_outlives_a_crash(self):
        guest, other = self.start_guest(), self.start_guest()
        call = {"target": "/a?x=1", "headers": {"X-Mode": "soft"}, "body": b"1"}
        self.send(guest, **call)
        approval = self.await_approval()
        guest, other = self.crash(guest), self.guest(sandbox=other.id)
        self.assertEqual(self.decide(approval), 200)
        for sender, change in [(guest, {"target": "/b?x=1"}), (guest, {"target": "/a?x=2"}),
                               (guest, {"headers": {"X-Mode": "hard"}}), (guest, {"body": b"2"}),
                               (other, {})]:
            response = self.send(sender, **{**call, **change})
            self.decide(self.await_approval(), "deny")
            self.assert_denied(response.result(), "denied it")
        self.assertEqual(self.server.requests, [])
        self.assertEqual(self.send(guest, **call).result().status, 200)
        self.assertEqual(self.await_approval("used")["id"], approval["id"])

    def test_of_two_like_calls_one_goes_ahead(self):
        guest = self.start_guest()
        responses = [self.send(guest) for _ in range(2)]
        wait_until(lambda: len(self.events(policy_decision="pending_approval")) == 2, "both wait")
        self.decide(self.await_approval())
        self.decide(self.await_approval(), "deny")
        self.assertEqual(sorted(response.result().status for response in responses), [200, 403])
        self.assertEqual(len(self.server.requests), 1)

    def test_only_a_person_of_that_tenant_decides(self):
        def key(*options):
            return self.cli("key", "create", *options).stdout.decode().strip()

        self.cli("tenant", "add", "rival")
        self.cli("user", "add", "mallory", "--tenant", "rival", "--role", "admin")
        self.cli("user", "add", "member")
        self.cli("user", "add", "alice", "--role", "admin")
        response = self.send(self.start_guest())
        approval = self.await_approval()

        agent = key()
        status, minted = self.api("POST", "/api-keys", {"user": "alice"}, {"X-API-Key": agent})
        for each in agent, minted["key"]:
            self.assertEqual((self.decide(approval, key=each), self.decide(approval, "deny", each)),
                             (403, 403))
            for path, body in (("/api-keys", {"approver": True}),
                               ("/webhooks", {"url": "https://hook.test/"})):
                self.assertEqual(self.api("POST", path, body, {"X-API-Key": each})[0], 403)
        refusals = self.events(tool="approval.approve", policy_decision="deny")
        self.assertEqual([(each["user_id"], each["approval_id"], each["approver"])
                          for each in refusals],
                         [("owner", approval["id"], None), ("alice", approval["id"], None)])
        self.assertEqual(len(self.events(tool="key.create", policy_decision="deny")), 2)

        for stranger in (key("--approver", "--user", "mallory", "--tenant", "rival"),
                         key("--approver", "--user", "member")):
            headers = {"X-API-Key": stranger}
            self.assertEqual(self.decide(approval, key=stranger), 404)
            self.assertEqual(self.api("GET", f"/approvals/{approval['id']}", None, headers)[0], 404)
            self.assertEqual(self.api("GET", "/approvals", None, headers), (200, []))

        made = json.loads(key("--approver", "--user", "alice", "--json"))
        alice = made["key"]
        self.assertEqual(
            self.api("DELETE", f"/api-keys/{made['id']}", None, {"X-API-Key": agent})[0], 403)
        for method, body in ("DELETE", None), ("PATCH", {"role": "member"}):
            status, reply = self.api(method, "/users/alice", body, {"X-API-Key": agent})
            self.assertEqual((status, made["id"] in reply["message"]), (403, True))
        self.cli("user", "set", "member", "--role", "admin")
        for method, path, body in [("POST", "/sandboxes", {"templateID": "busybox"}),
                                   ("POST", "/api-keys", {}), ("GET", "/secrets", None),
                                   ("PUT", "/policies/tenant", {"version": 1})]:
            self.assertEqual(self.api(method, path, body, {"X-API-Key": alice})[0], 403, path)
        self.assertEqual(self.server.requests, [])
        self.assertEqual(self.decide(approval, key=alice), 200)
        self.assertEqual(response.result().status, 200)
        self.await_event(tool="egress.request", policy_decision="allow", approver="alice")

    def test_a_time_out_denies_and_leaves_a_dead_letter(self):
        self.configure(timeout_seconds=1)
        self.assert_denied(self.send(self.start_guest()).result(), "nobody decided in time")
        dead, = json.loads(self.cli("approval", "ls", "--dead", "--json").stdout)
        self.await_event(tool="approval.expire", approval_id=dead["id"])
        self.await_event(policy_decision="pending_approval", outcome="timeout")
        self.assertEqual((self.decide(dead), self.decide(dead, "deny")), (409, 200))
        self.assertEqual((self.approvals("expired"), self.server.requests), ([], []))

    def test_limits_and_pages(self):
        self.server = self.internet.http("plain.test")
        self.configure(max_pending_per_sandbox=2, max_pending_per_user=3)
        guest, other = self.start_guest(), self.start_guest()
        for count, sender in enumerate([guest, guest, other], 1):
            self.send(sender, f"/{count}", body=b"x" * 40000)
            approval = self.await_approval(count=count)
        self.assertEqual(approval["arguments"]["bodyBytesNotShown"], 40000 - 32768)
        self.assert_denied(self.send(guest).result(), "2 of this sandbox's are pending")
        self.assert_denied(self.send(other).result(), "3 of this user's are pending")
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
        self.assert_denied(self.send(guest, headers=upgrade).result(), "WebSocket")
        self.assert_denied(self.send(guest, body=bytes(128 << 20)).result(), "128 MiB at a time")
        page = self.call("GET", "/approvals?limit=2")
        page += self.call("GET", f"/approvals?nextToken={self.reply_headers['X-Next-Token']}")
        self.assertEqual([each["action"][-1] for each in page], ["1", "2", "3"])

    def test_it_is_judged_again_after_the_wait(self):
        self.bind("KEY", "api.test")
        guest = self.start_guest(secrets=["KEY"])
        headers = {"Authorization": f"Bearer {guest.variables['KEY']}"}
        response = self.send(guest, headers=headers)
        approval = self.await_approval()
        self.call("POST", "/secrets/KEY", {"value": "the-rotated-value"})
        self.decide(approval)
        self.assertEqual(response.result().status, 200)
        self.assertEqual(self.server.requests[0].headers["Authorization"],
                         "Bearer the-rotated-value")

        response = self.send(guest)
        approval = self.await_approval()
        self.assertEqual(approval["arguments"]["secrets"], [])
        self.call("POST", "/secrets/KEY", {"cc": {"basic": {"user": "goes-unasked"}}})
        self.decide(approval)
        self.assert_denied(response.result(), "changed while it waited")

        response = self.send(guest, headers=headers)
        approval = self.await_approval()
        self.call("DELETE", "/secrets/KEY")
        self.decide(approval)
        self.assertEqual((response.result().status, len(self.server.requests)), (403, 1))

    def test_a_request_that_was_begun_before_the_rule_is_not_finished_after_it(self):
        stream = self.start_guest().open(self.server)
        stream.sendall(f"PUT /a HTTP/1.1\r\nHost: {self.server.authority}\r\n"
                       "Content-Length: 2\r\n\r\n1".encode())
        wait_until(lambda: self.events(tool="egress.request"), "its head is sent")
        self.allow_tenant(*guarded(self.server, methods=["PUT"]))
        self.assertIn(b"now needs approval", read_all(stream))


@unittest.skipUnless(shutil.which("git"), "git is not installed")
class Pushes(ApprovalCase):
    """The real git, whose connections to 127.0.0.2 are the guest's."""

    def setUp(self):
        super().setUp()
        self.work = self.folder / "work"
        self.work.mkdir()
        (self.work / "file").write_text("first")
        self.host = GitHost(self.folder / "git", "shop.git", self.work)
        self.host.git("config", "receive.advertisePushOptions", "true")
        self.remote = self.internet.http("git.test", self.host)
        self.sandbox = self.guest(*guarded(self.remote), *guarded(self.server))
        self.listener = self.enterContext(socket.create_server(("127.0.0.2", self.remote.port)))
        self.addCleanup(self.listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self.accept, daemon=True).start()
        self.work = self.folder / "clone"
        subprocess.run(["git", "clone", "-q", self.host.repository, self.work], env=GIT_ENV,
                       check=True)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                ends = self.listener.accept()[0], self.sandbox.dial("git.test", self.remote.port)
                threading.Thread(target=self.join, args=ends, daemon=True).start()

    @staticmethod
    def join(near, far):
        with contextlib.suppress(OSError, ValueError), near, far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if source is near else near).sendall(data)

    def git(self, *words):
        return subprocess.run(
            ["git", "-c", f"http.curloptResolve={self.remote.authority}:127.0.0.2", "-c",
             "user.name=Agent", "-c", "user.email=agent@git.test", *words], cwd=self.work,
            env=GIT_ENV, capture_output=True, text=True, timeout=PATIENCE)

    def test_a_push_asks_once_and_shows_its_refs(self):
        before = self.host.git("rev-parse", "main").strip()
        self.host.git("branch", "old", "main")
        (self.work / "large").write_bytes(os.urandom(2 << 20))  # So git probes, and sends chunks.
        self.git("add", "large")
        self.git("commit", "-m", "Add")
        after = self.git("rev-parse", "HEAD").stdout.strip()
        push = ["push", "-o", "ci.skip", f"{self.remote.url}/shop.git", "main", ":old", "main:new"]

        done = self.threads.submit(self.git, *push)
        approval = self.await_approval()
        self.assertEqual(approval["action"],
                         f"POST {self.remote.url}/shop.git/git-receive-pack: "
                         "update refs/heads/main, delete refs/heads/old, create refs/heads/new")
        self.assertEqual(approval["arguments"]["push"]["refs"][0],
                         {"ref": "refs/heads/main", "change": "update", "from": before,
                          "to": after})
        self.assertEqual(approval["arguments"]["push"]["options"], ["ci.skip"])
        self.decide(approval, "deny")
        self.assertIn("owner denied it", done.result().stderr)
        self.assertNotEqual(done.result().returncode, 0)
        self.assertEqual([request.method for request in self.remote.requests], ["GET"])
        self.await_event(tool="egress.request", policy_decision="deny", approval_id=approval["id"])

        done = self.threads.submit(self.git, *push)
        self.decide(self.await_approval())
        self.assertEqual(done.result().returncode, 0, done.result().stderr)
        self.assertEqual(self.host.git("rev-parse", "--branches").split(), [after, after])
        self.assertEqual(len(self.call("GET", "/approvals")), 2)

    def test_nothing_else_passes_for_a_push_or_its_first_step(self):
        refs = "/a/info/refs?service=git-receive-pack"
        self.assert_denied(self.sandbox.fetch(self.server, refs), "reply is not git's")
        update = b"0061" + b"1" * 40 + b" " + b"2" * 40 + b" refs/tags/a0000"
        form = b"PACK\r\n--b\r\nContent-Disposition: form-data; name=a\r\n\r\nunseen\r\n--b--"
        for headers, body, pattern in [
                ({}, b"0032", "ends before"), ({}, b"0005x0000", "plain"),
                ({"Content-Encoding": "gzip"}, b"x", "compression"), ({}, update, "Content-Type"),
                ({"Content-Type": "multipart/form-data; boundary=b"}, update + form, "Type"),
                ({"Content-Type": "application/x-git-receive-pack-request"}, b"0000" + form,
                 "change a ref")]:
            self.assert_denied(
                self.send(self.sandbox, "/a/git-receive-pack", "POST", headers, body).result(),
                pattern)
        for target, method, body in [(refs + "&x=1", "GET", None), (refs, "GET", b"x"),
                                     (refs, "DELETE", None)]:
            response = self.send(self.sandbox, target, method, body=body)
            self.decide(self.await_approval(), "deny")
            self.assert_denied(response.result(), "denied it")
        self.assertEqual(len(self.server.requests), 1)


class Webhooks(ApprovalCase):
    def test_messages_are_signed_and_tried_again_and_reach_only_what_they_may(self):
        messages = queue.Queue()

        def receive(exchange):
            messages.put((exchange.path, exchange.headers, exchange.body()))
            exchange.reply(status=503 if len(hook.requests) == 1 else 200)

        hook = self.internet.https("hook.test", receive)
        inner = self.internet.https("inner.test")
        self.internet.configure(self.home)
        self.cli("broker", "stop")
        secret = self.cli("webhook", "add", "-", "--private",
                          input=f"{hook.url}/canary-of-the-path?a=b\n".encode()).stdout.strip()
        self.enterContext(self.connect())
        self.cli("webhook", "add", inner.url)
        self.cli("webhook", "add", "http://hook.test/", status=2)
        self.cli("user", "add", "alice", "--role", "admin")
        alice = self.call("POST", "/api-keys", {"user": "alice", "approver": True})["key"]
        self.assertEqual(self.api("POST", "/webhooks", {"url": inner.url, "private": True},
                                  {"X-API-Key": alice})[0], 403)

        def next_message():
            path, headers, body = messages.get(timeout=PATIENCE)
            signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
            mac = hmac.digest(base64.b64decode(secret.removeprefix(b"whsec_")), signed, "sha256")
            self.assertEqual((path, headers["webhook-signature"]),
                             ("/canary-of-the-path?a=b", "v1," + base64.b64encode(mac).decode()))
            self.assertNotIn(b"canary-of-the-body", body)
            return headers["webhook-id"], json.loads(body)

        self.send(self.guest(*guarded(self.server)), body=b"canary-of-the-body")
        first = next_message()
        self.assertEqual(next_message(), first)
        self.assertEqual((first[1]["type"], first[1]["data"]),
                         ("approval.pending", self.approvals()[0]))
        self.decide(first[1]["data"], key=alice)
        message = next_message()[1]
        self.assertEqual((message["type"], message["data"]["approver"]),
                         ("approval.approved", "alice"))

        wait_until(lambda: self.call("GET", "/webhooks")[1]["failure"], "the second one fails")
        listed = self.call("GET", "/webhooks")
        self.assertRegex(listed[1]["failure"], "not public")
        self.assertEqual(inner.connections, 0)
        self.assertIn(hook.url.encode(), self.stored())
        for text in secret, b"canary-of":
            self.assertNotIn(text, self.stored() + json.dumps(listed).encode())
        self.cli("webhook", "rm", listed[1]["id"])
        self.assertNotIn(b"inner.test", self.cli("webhook", "ls").stdout)

    def test_a_message_is_tried_again_by_the_next_broker(self):
        working = threading.Event()
        delivered = queue.Queue()
        refused = set()

        def receive(exchange):
            message = exchange.headers["webhook-id"], exchange.body()
            works = working.is_set()
            (delivered.put if works else refused.add)(message)
            exchange.reply(status=200 if works else 503)

        hook = self.internet.https("hook.test", receive)
        self.internet.configure(self.home)
        self.cli("broker", "stop")
        self.cli("webhook", "add", "--private", hook.url)
        self.send(self.guest(*guarded(self.server)))
        wait_until(lambda: json.loads(self.cli("webhook", "ls", "--json").stdout)[0]["failure"],
                   "the first attempt has failed")
        self.rig.terminate()  # It has a courier too.
        self.rig.communicate()
        self.rig = None
        self.cli("broker", "stop")
        working.set()
        self.cli("webhook", "ls")
        self.enterContext(self.connect())
        self.assertEqual({delivered.get(timeout=2 * PATIENCE)}, refused)
        wait_until(lambda: self.call("GET", "/webhooks")[0]["queued"] == 0, "the queue is empty")


if __name__ == "__main__":
    unittest.main()
