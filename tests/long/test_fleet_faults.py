"""A fleet under a steady load loses a broker, its database and its hosts, one after another."""
import contextlib
import http.client
import itertools
import json
import os
import random
import secrets
import signal
import sys
import threading
import time
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from cluster_case import at, order, start  # noqa: E402
from fleet import Fleet  # noqa: E402
from lifecycle_case import events, output_of  # noqa: E402
from link_client import PATIENCE, is_running  # noqa: E402
from team_case import TeamCase  # noqa: E402

LEASE = 60
WRITES_PER_SNAPSHOT = 8


class Unanswered(Exception):
    """A request that was not acknowledged. It may or may not have been carried out."""


class Client(threading.Thread):
    """Repeats `step`, each request through either broker, as behind a load balancer."""
    rest = 1

    def __init__(self, fleet):
        super().__init__(daemon=True)
        self.fleet, self.stopping = fleet, threading.Event()
        self.steps, self.last_refusal, self.failure = 0, None, None
        self.audited = []  # (tool, text) of the events that the log must have.

    def call(self, method, path, body=None, **options):
        try:
            reply = random.choice([self.fleet.a, self.fleet.b]).request(
                method, path, body, check=False, **options)
        except (OSError, http.client.HTTPException) as cause:
            raise Unanswered(cause) from None
        if reply.status >= 300:
            raise Unanswered(reply)
        return reply.body

    def shell(self, sandbox, script):
        mark = secrets.token_hex(8)
        messages = list(events(self.call("POST", "/process.Process/Start",
                                         start(f": {mark}; {script}"),
                                         headers=TeamCase.envd(sandbox))))
        if not any("end" in message.get("event", {}) for message in messages):
            raise Unanswered(messages)
        self.audited.append(("process.start", mark))
        return output_of(messages).decode()

    def run(self):
        while not self.stopping.wait(self.rest):
            try:
                self.step()
                self.steps += 1
            except Unanswered as cause:
                self.last_refusal = cause
            except Exception as cause:
                self.failure = cause
                return


class Resident(Client):
    """Keeps one sandbox, and checks at each write that it has all that was acknowledged."""

    def __init__(self, fleet, member, host, recover):
        super().__init__(fleet)
        with fleet.placing_on(host):
            self.sandbox = member.create({"recover": recover}, timeout=7200)
        self.numbers = itertools.count()
        self.guests = []  # The boot ids of those that have served it, in order.
        self.files, self.saved, self.snapshots = set(), set(), {}

    def step(self):
        number = str(next(self.numbers))
        guest, *found = self.shell(self.sandbox, f"""cat /proc/sys/kernel/random/boot_id
            mkdir -p ~/kept; echo {number} >~/kept/{number}; cat ~/kept/*""").split()
        if guest not in self.guests[-1:]:
            assert guest not in self.guests, "a guest that was replaced has served it again"
            self.guests.append(guest)
            self.files = set(self.saved)
        self.files.add(number)
        assert self.files <= set(found), f"lost the files {self.files - set(found)}"
        if self.steps % WRITES_PER_SNAPSHOT == 0:
            made = self.call("POST", at(self.sandbox, "/snapshots"), {"memory": False})
            self.saved = self.snapshots[made["snapshotID"]] = set(self.files)
            self.audited.append(("snapshot.create", made["snapshotID"]))


class SecretWriter(Client):
    def __init__(self, fleet):
        super().__init__(fleet)
        self.values = {}

    def step(self):
        name, value = f"s{secrets.token_hex(8)}", secrets.token_hex(16)
        self.call("POST", "/secrets", {"name": name, "value": value, "cc": {"mode": "release"}})
        self.values[name] = value
        self.audited.append(("secret.create", name))
        self.rest = 1 + len(self.values) / 5  # A few sandboxes can then hold them all.


class Visitor(Client):
    def step(self):
        sandbox = self.call("POST", "/v2/sandboxes",
                            order({"bootTimeout": PATIENCE // 2}, timeout=60))
        self.audited.append(("sandbox.create", sandbox["sandboxID"]))
        assert self.shell(sandbox, "echo here") == "here\n"
        self.call("DELETE", at(sandbox))
        self.audited.append(("sandbox.end", sandbox["sandboxID"]))


class Faults(unittest.TestCase):
    def wait(self, condition, what):
        deadline = time.monotonic() + 3 * PATIENCE
        while not condition():
            for client in self.clients:
                if client.failure:
                    raise client.failure
            if time.monotonic() > deadline:
                self.fail("\n".join([f"gave up waiting until {what}",
                                     *(str(client.last_refusal) for client in self.clients),
                                     self.fleet.a.log()[-4000:], self.fleet.b.log()[-4000:]]))
            time.sleep(0.2)

    def settle(self, phase, guests, clients=None):
        """Waits until the clients are served again. `guests` is how many each resident has had."""
        clients = clients or self.clients
        before = [client.steps for client in clients]
        self.wait(lambda: all(client.steps > steps + (not isinstance(client, Visitor))
                              for client, steps in zip(clients, before)), f"all is served {phase}")
        self.assertEqual([len(resident.guests) for resident in self.residents], guests, phase)
        print(f"served {phase}", file=sys.stderr)

    def cc(self, resident):
        return self.fleet.b.info(resident.sandbox)["cc"]

    def test_nothing_that_was_acknowledged_is_lost(self):
        fleet = self.fleet = self.enterContext(Fleet(lease=LEASE))
        a, b, (host1, host2) = fleet.a, fleet.b, fleet.hosts
        first, second, wary = self.residents = [Resident(fleet, a, host1, recover=True),
                                                Resident(fleet, b, host2, recover=True),
                                                Resident(fleet, a, host2, recover=False)]
        writer = SecretWriter(fleet)
        self.clients = [*self.residents, writer, Visitor(fleet)]
        for client in self.clients:
            client.start()
            self.addCleanup(client.stopping.set)
        self.settle("at first", [1, 1, 1])

        a.kill()
        self.settle("after a broker was killed", [1, 1, 1])
        self.assertEqual({self.cc(resident)["broker"] for resident in self.residents}, {"b"})
        fleet.serve(a)

        fleet.postgres.restart(crash=True)
        self.settle("after PostgreSQL crashed", [1, 1, 1])

        cuts = b.log().count("link was cut")
        host1.partition()
        self.wait(lambda: b.log().count("link was cut") > cuts, "the broker notices")
        host1.heal()
        self.settle("after a short partition", [1, 1, 1])

        host2.kill()
        self.wait(lambda: len(second.guests) == 2, "it is recovered on the other host")
        self.settle("after a host was killed", [1, 2, 1], [first, second, writer])
        self.wait(lambda: "lost" in self.cc(wary), "its loss is reported")
        self.assertEqual(b.request("POST", at(wary.sandbox, "/connect")).status, 409)
        host2.start()
        with fleet.placing_on(host2):
            a.call("POST", at(wary.sandbox, "/rollback"))
        self.settle("after a rollback", [1, 2, 2])

        # Stopped, the launchers keep their guests past the lease, as a hostile host would.
        host1.partition()
        launchers = host1.launchers()
        for pid in launchers:
            os.kill(pid, signal.SIGSTOP)
        self.wait(lambda: [len(first.guests), len(second.guests)] == [2, 3], "both are recovered")
        host1.heal()
        for pid in launchers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
        self.wait(lambda: not any(map(is_running, launchers)), "the fenced guests are destroyed")
        self.settle("after a long partition", [2, 3, 2])

        for client in self.clients:
            client.stopping.set()
        for client in self.clients:
            client.join()
            self.assertIsNone(client.failure)
        self.assertEqual([len(self.cc(resident).get("recoveries", []))
                          for resident in self.residents], [1, 2, 0])
        self.check_snapshots_and_secrets(writer.values)
        self.check_audit()

    def check_snapshots_and_secrets(self, values):
        a = self.fleet.a
        listed = {each["snapshotID"] for each in json.loads(a.cli("snapshot", "ls", "--json"))}
        names = list(values)
        for turn, resident in enumerate(self.residents):
            self.assertLessEqual(resident.snapshots.keys(), listed)
            snapshot, files = random.choice(list(resident.snapshots.items()))
            share = names[turn::len(self.residents)]
            copy = a.create({"secrets": share}, templateID=snapshot)
            self.assertLessEqual(files, set(a.shell(copy, "cat ~/kept/*").split()))
            released = a.shell(copy, "echo " + " ".join(f"${name}" for name in share))
            self.assertEqual(released.split(), [values[name] for name in share])
            a.call("DELETE", at(copy))

    def check_audit(self):
        log = json.loads(self.fleet.b.cli("audit", "--json", "--limit", "100000"))
        by_tool = {}
        for event in log:
            by_tool[event["tool"]] = by_tool.get(event["tool"], "") + json.dumps(event)
        expected = [pair for client in self.clients for pair in client.audited]
        self.assertEqual([(tool, text) for tool, text in expected if text not in by_tool[tool]], [])
        self.assertEqual(sum(event["tool"] == "sandbox.recover" for event in log), 3)
        for member in self.fleet.a, self.fleet.b:
            member.cli("audit", "verify")
        print(f"{len(expected)} acknowledged events are among {len(log)}", file=sys.stderr)
