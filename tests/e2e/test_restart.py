"""What becomes of guests when their broker dies."""
import json
import os
import signal
import socket
import sqlite3
import struct
from contextlib import closing

from lifecycle_case import LifecycleCase, vms_among
from link_client import PATIENCE, frame, is_running, wait_until
from postgres import state_file
from sandbox_case import hostile

HELLO, DESTROY = 7, 9


class Restart(LifecycleCase):
    def carries_on(self, *options):
        self.start_broker(*options)
        handle = self.create(envVars={"A": "canary-of-the-environment"}, metadata={"m": "1"})
        before, info = self.get(handle, "/attestation"), self.get(handle)
        pids = self.processes()
        script = "echo ran >>/tmp/log; until [ -e /tmp/go ]; do sleep 0.2; done; echo done"
        for turn in range(2):
            self.begin(handle, script, b'"pid"', cc={"id": "once"})
            self.begin(handle, "timeout 5 yes", b'"stdout"')  # The port is full of stale bytes.
            if turn == 0:
                self.kill_broker()
            else:
                self.cli("broker", "stop", "--keep")
            self.start_broker(*options)
        after = self.get(handle, "/attestation")
        self.assertEqual((after["guestKey"], after["launchID"]),
                         (before["guestKey"], before["launchID"]))
        self.assertNotEqual(after["reportData"], before["reportData"])
        self.assertEqual(self.get(handle), info)
        self.assertEqual(self.execute(handle, "echo $A; touch /tmp/go"),
                         b"canary-of-the-environment\n")
        self.assertEqual(self.execute(handle, script, cc={"id": "once", "offset": 0}), b"done\n")
        self.assertEqual(self.execute(handle, "cat /tmp/log"), b"ran\n")
        self.assertEqual(self.audited(handle).count(("guest.reconnect", "allow")), 2)
        stored = b"".join(path.read_bytes()
                          for path in self.home.glob(f"{state_file(self.home).name}*"))
        self.assertIn(handle["sandboxID"].encode(), stored)
        for secret in "canary-of", handle["envdAccessToken"], handle["trafficAccessToken"]:
            self.assertNotIn(secret.encode(), stored)
        self.kill(handle)
        self.assertFalse(any(map(is_running, vms_among(pids))))
        self.assert_all_gone(pids)

    def test_a_guest_carries_on(self):
        self.carries_on()

    def test_a_guest_on_another_host_carries_on(self):
        self.tee = "sim-tdx"
        self.carries_on(*hostile(record=self.folder / "link"))
        self.assertIn(b"host_data", (self.folder / "link").read_bytes())
        self.assertNotIn(b"credential", (self.folder / "link").read_bytes())

    def test_orphans_are_reaped_and_a_lost_guest_is_reported(self):
        self.start_broker("--pool", "1")
        lost = self.create({"pool": False})
        lost_vm, = vms_among(self.processes())
        expired, forged = self.create(), self.create({"pool": False})
        self.await_pool(1)
        pids = self.processes()
        self.assertEqual(len(vms_among(pids)), 4)
        self.kill_broker()
        os.kill(lost_vm, signal.SIGKILL)
        with closing(sqlite3.connect(state_file(self.home))) as database, database:
            database.execute("UPDATE sandboxes SET end_ms = 1 WHERE id = ?", [expired["sandboxID"]])
            database.execute("UPDATE sandboxes SET guest = json_set(guest, '$.terms.guest_key', ?)"
                             " WHERE id = ?", ["00" * 32, forged["sandboxID"]])
        self.start_broker()

        # A stranger cannot take the place of the launcher that is awaited.
        with socket.socket(socket.AF_UNIX) as stranger:
            stranger.settimeout(PATIENCE)
            stranger.connect(str(self.home / "launchers.sock"))
            stranger.sendall(frame(HELLO, json.dumps({"version": 1,
                                                      "credential": "00" * 32}).encode()))
            self.assertEqual(stranger.recv(5), struct.pack(">BI", DESTROY, 0))

        self.assertIn("reached its timeout", self.await_end(expired))
        self.assertIn("its key differs", self.await_end(forged))
        self.assertIn("did not come back", self.await_end(lost))
        self.assertIn(("guest.lost", "allow"), self.audited(lost))
        self.assert_all_gone(pids)

    def test_an_unreadable_record_of_its_guest_does_not_cost_a_sandbox_its_snapshot(self):
        self.start_broker()
        handle = self.create()
        self.call("POST", f"/sandboxes/{handle['sandboxID']}/snapshots", {"memory": False}, 201)
        pids = self.processes()
        self.kill_broker()
        with closing(sqlite3.connect(state_file(self.home))) as database, database:
            database.execute("UPDATE sandboxes SET guest = json_set(guest, '$.version', 0)")
        self.start_broker()
        self.assertEqual(self.get(handle)["state"], "paused")
        wait_until(lambda: not any(map(is_running, pids)), "its VM is gone")

    def test_a_guest_outlives_its_broker_only_for_the_lease(self):
        self.start_broker("--lease", "2")
        self.create()
        pids = self.processes()
        self.kill_broker()
        self.assert_all_gone(pids)

    def test_a_guest_that_dies_is_reported(self):
        self.start_broker()
        handle = self.create()
        os.kill(vms_among(self.processes())[0], signal.SIGKILL)
        self.assertRegex(self.await_end(handle), "the guest was lost.*killed by signal 9")
        wait_until(lambda: self.processes() == [], "its launcher is gone")
