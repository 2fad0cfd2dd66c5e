"""What becomes of a host's sandboxes when it is cut off, lost or drained, under a real Nomad."""
import datetime
import json
import unittest

from cluster_case import at
from fleet import Fleet
from link_client import PATIENCE, wait_until


class Hosts(unittest.TestCase):
    def setUp(self):
        self.fleet = self.enterContext(Fleet(lease=60))

    def end_of(self, sandbox):
        return datetime.datetime.fromisoformat(self.fleet.a.info(sandbox)["endAt"]).timestamp()

    def status(self, host):
        return next(each["status"] for each in json.loads(self.fleet.b.cli("host", "ls", "--json"))
                    if each["name"] == host.name)

    def test_a_partition_within_the_lease_loses_nothing_and_a_longer_one_fences(self):
        fleet, a = self.fleet, self.fleet.a
        sandbox = a.create()
        pid = a.shell(sandbox, "sleep 9999 >/dev/null 2>&1 & echo $!").strip()
        host = fleet.host_of(sandbox)
        host.partition()
        wait_until(lambda: self.status(host) == "lost" and "its link was cut" in a.log(),
                   "Nomad and the broker have noticed")
        host.heal()
        self.assertEqual(a.shell(sandbox, f"cat /proc/{pid}/comm"), "sleep\n")
        wait_until(lambda: self.status(host) == "ready", "the host is back")
        self.assertEqual(a.shell(sandbox, f"cat /proc/{pid}/comm"), "sleep\n")
        self.assertEqual([len(each.launchers()) for each in (host, fleet.other(host))], [1, 0])

        host.partition()
        wait_until(lambda: "found: " in a.request("GET", at(sandbox)).body.get("message", ""),
                   "the sandbox has ended")
        self.assertIn(f"Nomad has lost its host, {host.name}",
                      a.request("GET", at(sandbox)).body["message"])
        self.assertRegex(a.log(), f"the host {host.name} .* is lost")
        wait_until(lambda: not host.launchers(), "the launcher has given its VM up")
        host.heal()
        wait_until(lambda: fleet.nomad.call("GET", "jobs") == [], "the job is purged")
        self.assertEqual(fleet.other(host).launchers(), [])
        host.await_ready()

    def test_a_drain_moves_both_brokers_sandboxes_and_discards_pooled_guests(self):
        fleet, (old, new) = self.fleet, self.fleet.hosts
        with fleet.placing_on(old):
            sandboxes = [fleet.a.create(), fleet.b.create()]
            fleet.a.call("POST", "/v2/sandboxes", {"templateID": "busybox", "timeout": 1,
                                                   "cc": {"pool": True}}, local=True)
            wait_until(lambda: fleet.a.call("GET", "/placement", local=True)["pooled"] == 1,
                       "a guest is pooled")
        ends = list(map(self.end_of, sandboxes))
        report = json.loads(fleet.a.cli("drain", old.node()["ID"], "--json"))
        self.assertEqual([move["state"] for move in report["sandboxes"]], ["moved"] * 2)
        for sandbox, end in zip(sandboxes, ends):
            self.assertIs(fleet.host_of(sandbox), new)
            self.assertAlmostEqual(self.end_of(sandbox), end, delta=PATIENCE)
            self.assertEqual(fleet.b.shell(sandbox, "echo here"), "here\n")
        wait_until(lambda: not old.launchers(), "the host is empty")
        self.assertIn("its host is being drained", fleet.a.log())
