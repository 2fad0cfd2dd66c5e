"""Backup, restore and the move to PostgreSQL, of a deployment with a paused sandbox."""
import json
import subprocess
import threading

from link_client import BIN, PATIENCE
from postgres import Postgres
from sandbox_case import SandboxCase


class Backups(SandboxCase):
    def setUp(self):
        super().setUp()
        self.env.pop("CC_DATABASE_URL", None)

    def broker(self, *arguments, status=0):
        done = subprocess.run([BIN / "cc-broker", *arguments, "--json"], capture_output=True,
                              text=True, env=self.env, timeout=PATIENCE)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status else json.loads(done.stdout)

    def go_to(self, name, url=None):
        self.stop_broker()
        self.home = self.folder / name
        self.env["CC_HOME"] = str(self.home)
        self.home.mkdir(0o700, exist_ok=True)
        (self.home / "config.json").write_text(
            json.dumps({"version": 1, "database": {"url": url} if url else {}}))

    def back_up_under_load(self, name):
        stop = threading.Event()

        def write():
            while not stop.is_set():
                self.set_secret("BUSY")
                self.cli("audit", "checkpoint")
        writer = threading.Thread(target=write)
        writer.start()
        try:
            return self.broker("backup", self.folder / name)
        finally:
            stop.set()
            writer.join()

    def assert_whole(self, events):
        summary = json.loads(self.cli("audit", "verify", "--json").stdout)
        self.assertGreater(summary["events"], events)
        self.assertIn(b"TOKEN", self.cli("secret", "ls").stdout)

    def test_a_paused_sandbox_survives_a_move_and_a_restore_on_each_engine(self):
        server = self.enterContext(Postgres())
        self.addCleanup(self.stop_broker)
        value = self.set_secret()
        sandbox = self.cli("create", "--tee", "sim", "--secret", "TOKEN").stdout.decode().strip()
        self.cli("exec", sandbox, "--", "sh", "-c", "echo kept > file")
        self.cli("pause", sandbox)
        first = self.back_up_under_load("first")
        self.assertEqual((first["missing"], first["storeIncluded"]), (0, True))
        self.assertEqual((self.folder / "first").stat().st_mode & 0o777, 0o700)

        self.go_to("from-file")
        self.assertEqual(self.broker("restore", self.folder / "first")["rows"], first["rows"])
        self.assert_whole(first["events"])
        self.assertIn("first name PostgreSQL",
                      self.stop_broker() or self.broker("move-database", status=2))

        url = server.new_database()
        self.go_to("from-file", url)
        self.assertIn("move-database", subprocess.run(
            [BIN / "cc-broker"], env=self.env, capture_output=True, text=True).stderr)
        moved = self.broker("move-database")
        self.assertFalse((self.home / "state.db").exists())
        self.assert_whole(moved["events"])
        second = self.back_up_under_load("second")

        self.go_to("from-server", url)
        self.assertIn("holds a deployment already",
                      self.broker("restore", self.folder / "second", status=1))
        self.go_to("from-server", server.new_database())
        self.broker("restore", self.folder / "second")
        self.assert_whole(second["events"])
        self.cli("resume", sandbox)
        done = self.cli("exec", sandbox, "--", "sh", "-c", "cat file; echo $TOKEN")
        self.assertEqual(done.stdout, b"kept\n" + value + b"\n")

        next((self.home / "snapshots").glob("*/*")).unlink()
        self.assertIn("lacks 1 images or", self.broker("backup", self.folder / "third", status=1))
        self.cli("kill", sandbox)

    def test_nothing_is_overwritten_and_half_a_backup_is_refused(self):
        backup = self.folder / "backup"
        self.assertIn("no broker has run", self.broker("backup", backup, status=1))
        self.set_secret()
        self.assertIn("outside", self.broker("backup", self.home / "inside", status=2))
        self.broker("backup", backup)
        self.assertIn("File exists", self.broker("backup", backup, status=1))
        self.go_to("other")
        self.set_secret("OTHER")
        self.assertIn("a broker is running", self.broker("restore", backup, status=1))
        self.stop_broker()
        self.assertIn("master.key is not the backup's", self.broker("restore", backup, status=1))
        self.go_to("new")
        (backup / "state.db").write_bytes(b"")
        self.assertIn("not the one that was saved", self.broker("restore", backup, status=1))
        (backup / "backup.json").unlink()
        self.assertIn("not a whole backup", self.broker("restore", backup, status=1))
