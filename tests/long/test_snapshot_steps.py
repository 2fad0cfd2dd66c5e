"""kill -9 of the broker, the launcher or QEMU, or a write that fails, at each step of a pause and
of a resume."""
import contextlib

from link_client import wait_until
from snapshot_case import PAUSE_WRITES, RESUME_WRITES, CrashCase


class Steps(CrashCase):
    @contextlib.contextmanager
    def recorded_as_paused(self):
        yield lambda: wait_until(lambda: self.broker.sql(
            "SELECT 1 FROM sandboxes WHERE id = ? AND state = 'paused'", self.sandbox.id),
            "the pause is recorded")

    def kill_at_each_step(self, victim):
        steps = [("pause", "sending", lambda: self.bucket.holding("PUT", 2)),
                 ("connect", "loading", lambda: self.bucket.holding("GET", 4))]
        for action, writes in ("pause", PAUSE_WRITES), ("connect", RESUME_WRITES):
            steps += [(action, name, lambda event=event: self.slow_write(event))
                      for name, event in writes.items()]
        if victim == "broker":
            steps += [("connect", "manifest", lambda: self.bucket.holding("GET", 1)),
                      ("pause", "destroying", self.recorded_as_paused)]
        for action, name, trap in steps:
            with self.subTest(step=name):
                self.interrupt(action, trap(), victim)

    def test_the_broker(self):
        self.kill_at_each_step("broker")

    def test_the_launcher(self):
        self.kill_at_each_step("cc-launch")

    def test_qemu(self):
        self.kill_at_each_step("qemu")

    def test_the_store_or_the_database_fails_in_a_resume(self):
        self.advance()
        self.bucket.before = lambda method: 507 if method == "PUT" else None
        self.assertRegex(self.sandbox.post("pause", 500)["message"], "runs on: .*507")
        self.bucket.before = lambda method: None
        for name, event in RESUME_WRITES.items():
            self.advance()
            self.sandbox.pause()
            with self.failing_write(event):
                self.assertGreaterEqual(self.attempt("connect"), 400)
            self.saved_mark = self.mark
            self.assertEqual(self.recover(may_lose=True), 409 if name == "awake" else 201)
