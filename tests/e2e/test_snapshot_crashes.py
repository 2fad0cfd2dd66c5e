"""A few of the mishaps that tests/long/test_snapshot_steps.py has at every step."""
import subprocess
from pathlib import Path

from snapshot_case import PAUSE_WRITES, RESUME_WRITES, TICKER, CrashCase, SnapshotCase


class Crashes(CrashCase):
    def test_a_dead_broker_leaves_it_thawed(self):
        self.interrupt("pause", self.bucket.holding("PUT", 2), "broker")
        self.interrupt("connect", self.slow_write(RESUME_WRITES["waking"]), "broker")
        self.broker.await_collected()
        self.assertEqual(set(self.bucket.objects), {key for key, in self.broker.sql(
            "SELECT writer || '/' || name FROM snapshot_objects")})

    def test_going_back_to_an_older_state_takes_an_order(self):
        self.advance()
        self.kill("qemu")
        self.sandbox.await_state("paused")
        self.assertRegex(self.sandbox.post("connect", 409)["message"],
                         f"lost its guest.* snapshot rollback {self.sandbox.id}")
        self.assertEqual(self.recover(may_lose=True), 409)
        self.assertEqual(self.mark, 0)

    def test_a_pause_that_cannot_be_recorded_leaves_it_running(self):
        for event in PAUSE_WRITES.values():
            self.advance()
            with self.failing_write(event):
                self.assertRegex(self.sandbox.post("pause", 422)["message"], "runs on: .*is full")
            self.assertEqual(self.recover(may_lose=False), 200)


class FullStore(SnapshotCase):
    @classmethod
    def prepare(cls, broker):
        """The store is a small file system in another process's mount namespace."""
        holder = cls.enterClassContext(subprocess.Popen(
            ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m store "$0" && echo && cat',
             broker.folder / "tmp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline() == b"\n"
        broker.store = Path(f"/proc/{holder.pid}/root{broker.folder}/tmp/store")
        broker.configure(folder=str(broker.store))

    def test_a_full_store_or_quota_fails_the_save_and_keeps_the_last(self):
        box = self.box()
        box.run(f"echo one > file; {TICKER}")
        kept = box.post("snapshots", memory=False)["snapshotID"]
        objects = self.broker.objects()
        box.run("echo two > file; head -c 10000000 /dev/urandom > big")
        self.assertRegex(box.post("pause", 500, memory=False)["message"], "runs on: .*No space")
        self.broker.cli("tenant", "set", "default", "snapshotMB=4")
        self.assertRegex(box.post("pause", 429, memory=False)["message"], "runs on: .*quota")
        box.ticks()
        self.broker.await_collected()
        self.assertEqual(self.broker.objects(), objects)
        box.post("rollback", 200, snapshotID=kept)
        self.assertEqual(box.run("cat file"), "one\n")
