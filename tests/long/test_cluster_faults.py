"""What two brokers do about faults that take longer than a lease to show."""
import json
import os
import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from cluster_case import ClusterCase, at  # noqa: E402
from lifecycle_case import vms_among  # noqa: E402
from link_client import is_running, wait_until  # noqa: E402
from sandbox_case import descendants  # noqa: E402


class Faults(ClusterCase):
    options = ("--lease", "40")

    def marked(self):
        sandbox = self.create(self.a)
        self.a.shell(sandbox, "echo kept >/tmp/file")
        return sandbox

    def assert_kept(self, sandbox, owner):
        for member in self.b, self.a:
            self.assertEqual(member.shell(sandbox, "cat /tmp/file"), "kept\n")
            self.assertEqual(member.info(sandbox)["cc"]["broker"], owner)
        self.assertNotIn("guest.lost", self.a.events(sandbox))

    def pages(self, order):
        found, token = [], ""
        while token is not None:
            connection = self.b.connect(local=True)
            connection.request("GET", f"/v2/sandboxes?limit=1&order={order}&nextToken={token}")
            reply = connection.getresponse()
            found += [each["sandboxID"] for each in json.load(reply)]
            token = reply.getheader("X-Next-Token")
            connection.close()
        return found

    def test_a_broker_that_was_alone_brings_its_sandboxes_into_a_cluster(self):
        self.b.close()
        self.a.close()
        path = self.a.path / "config.json"
        together = path.read_text()
        path.write_text(json.dumps({**json.loads(together), "cluster": {}}))
        self.serve(self.a)
        sandbox = self.marked()
        self.a.cli("broker", "stop", "--keep")
        self.a.broker.wait()
        path.write_text(together)
        self.serve(self.b)
        self.b.call("GET", at(sandbox, "/attestation"))
        self.serve(self.a)
        self.assert_kept(sandbox, "b")

    def test_the_guest_of_a_stalled_broker_moves_and_stays_moved(self):
        sandbox = self.marked()
        self.a.broker.send_signal(signal.SIGSTOP)
        self.addCleanup(self.a.broker.send_signal, signal.SIGCONT)
        wait_until(lambda: self.b.request("GET", at(sandbox, "/attestation")).status == 200,
                   "it has attested to the other broker")
        self.a.broker.send_signal(signal.SIGCONT)
        wait_until(lambda: self.b.alive() == ["a", "b"], "the stalled one has joined again")
        self.assert_kept(sandbox, "b")

    def test_a_long_absence_of_the_database_ends_nothing(self):
        sandbox, paused = self.marked(), self.marked()
        self.a.call("POST", at(paused, "/pause"))
        self.assertEqual(self.pages("asc"), [sandbox["sandboxID"], paused["sandboxID"]])
        self.assertEqual(self.pages("desc"), [paused["sandboxID"], sandbox["sandboxID"]])
        before = self.a.log().count("left to another broker")
        self.postgres.stop()
        wait_until(lambda: self.a.log().count("left to another broker") > before, "it lets go")
        self.postgres.start()
        self.b.call("POST", at(paused, "/connect"))
        for each in sandbox, paused:
            self.assert_kept(each, "a")

    def test_a_sandbox_whose_guest_died_with_its_broker_is_reported(self):
        sandbox = self.marked()
        doomed = descendants(self.a.broker.pid)
        vm, = vms_among(doomed)
        self.a.kill()
        os.kill(vm, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, doomed)), "its launcher is gone")
        wait_until(lambda: "sandbox.end" in self.b.events(sandbox), "it has ended")
        self.assertIn("the guest was lost", self.b.request("GET", at(sandbox)).body["message"])
        wait_until(lambda: len(self.b.call("GET", "/brokers")) == 1, "the dead one is forgotten")
