"""Secrets are stored encrypted, and reach nobody but an attested guest."""
import base64
import json
import os
import pty
import re
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from link_client import process_status
from postgres import state_file
from sandbox_case import MANIFEST, SANDBOX, SandboxCase, hostile


def traces(value, data):
    """Counts `value` as it is, in hex, and in base64 at each alignment."""
    forms = [value, value.hex().encode(), value.hex().upper().encode()]
    forms += [base64.b64encode(b"\0" * shift + value)[4:-4] for shift in range(3)]
    return sum(data.count(form) for form in forms)


class Secrets(SandboxCase):
    def edit(self, sql):
        with closing(sqlite3.connect(state_file(self.home))) as database, database:
            database.execute(sql)

    def home_bytes(self):
        return b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())

    def test_no_trace_on_the_link_in_the_home_or_in_a_host_process(self):
        secret = self.set_secret()
        record = self.folder / "link"
        process = self.start("echo $TOKEN; cat", "--secret", "TOKEN", *hostile(record=record))
        self.assertEqual(process.stdout.readline(), secret + b"\n")
        for pid in self.vm_processes():
            self.assertEqual(traces(secret, Path(f"/proc/{pid}/cmdline").read_bytes()), 0)
        self.assertEqual(process.communicate(secret)[0], secret)
        self.assertEqual(traces(secret, record.read_bytes()), 0)
        self.assertEqual(traces(secret, self.home_bytes()), 0)
        self.cli("broker", "stop")
        self.assertEqual(traces(secret, self.home_bytes()), 0)
        # Controls: the same search finds what is not hidden, in both places.
        self.assertGreater(traces(b"console=ttynull", record.read_bytes()), 0)
        self.cli("secret", "set", secret, input=b"x")
        self.assertGreater(traces(secret, self.home_bytes()), 0)
        for path in self.home.iterdir():
            self.assertEqual(path.stat().st_mode & 0o077, 0, path)

    def test_a_local_launcher_gets_none_of_the_users_variables(self):
        self.env["MY_TOKEN"] = "exported-in-the-shell"
        process = self.start("echo; cat")
        process.stdout.readline()
        environment = Path(f"/proc/{self.vm_processes()[0]}/environ").read_bytes()
        self.assertIn(b"CC_ACCEL=tcg", environment)
        self.assertNotIn(b"exported-in-the-shell", environment)

    def test_values_arrive_exactly_and_only_when_named_and_released(self):
        values = {"LINES": "one\n'two' \u00e9\\".encode(), "LONG": b"x" * 65536}
        for name, value in values.items():
            self.cli("secret", "set", name, "--release", input=value + b"\n")
        self.cli("secret", "set", "--release", "SAVED", input=b"old")
        self.cli("secret", "set", "--release", "SAVED", input=b"\xef\xbb\xbfon windows\r\n\r\n")
        self.assertIn("white space", self.cli("secret", "set", "PADDED", input=b"x \n").stderr)
        self.cli("secret", "set", "HIDDEN", "--host", "a.example", "b.example", input=b"hidden")
        self.set_secret("UNNAMED")
        os.kill(self.broker_pid(), signal.SIGKILL)
        done = self.shell('printf "%s|" "$LINES" "$LONG" "$SAVED" "$HIDDEN" "$UNNAMED"', "-v",
                          *(f"--secret={name}" for name in ("LINES", "LONG", "SAVED", "HIDDEN")))
        self.assertEqual(re.sub(rb"(?<=cc-placeholder-)[0-9a-f]{32}", b"", done.stdout).split(b"|"),
                         [*values.values(), b"on windows", b"cc-placeholder-", b"", b""])
        self.assertIn("HIDDEN is a placeholder", done.stderr)

    def test_listing_and_removing(self):
        secret = self.set_secret()
        self.cli("secret", "set", "KEY", "--host", "a.example", "--host", "b.example", input=b"k")
        listed = self.cli("secret", "ls", "--json").stdout
        self.assertEqual([(item["name"], item["cc"]["mode"], item["cc"]["hosts"])
                          for item in json.loads(listed)],
                         [("KEY", "inject", ["a.example", "b.example"]), ("TOKEN", "release", [])])
        self.assertEqual(traces(secret, listed), 0)
        self.cli("secret", "rm", "TOKEN")
        self.assertRegex(self.cli("secret", "ls").stdout.decode(), r"^KEY +inject .*b.example\n$")
        self.assertIn("no secret TOKEN", self.cli("secret", "rm", "TOKEN", status=1).stderr)

    def test_bad_input_is_refused_unquoted_and_changes_nothing(self):
        self.set_secret("A")
        before = self.cli("secret", "ls", "--json").stdout
        for arguments, value, message in [
                (["A"], b"", "empty"), (["A"], b"hunter2\0", "NUL"), (["A"], b"\xff", "UTF-8"),
                (["A"], b"x" * 65537, "65536"), (["A=hunter2"], b"x", "letters, digits"),
                (["A", "hunter2"], b"x", "standard input"), (["A'; DROP TABLE x"], b"x", "letters"),
                (["A", "--release", "--host", "h"], b"x", "choose one"),
                (["A", "--host", "https://h/"], b"x", "such as api.example.com")]:
            with self.subTest(arguments):
                errors = self.cli("secret", "set", *arguments, input=value, status=2).stderr
                self.assertIn(message, errors)
                self.assertNotIn("hunter2", errors)
        self.assertEqual(self.cli("secret", "ls", "--json").stdout, before)

    def test_a_typed_value_is_unseen_and_a_pasted_one_is_never_cut(self):
        for typed, status in (b"hunter2\n", 0), (b"first\nsecond", 2):
            ours, theirs = pty.openpty()
            with open(ours, "r+b", 0) as terminal, open(theirs) as stdin, subprocess.Popen(
                    [SANDBOX, "secret", "set", "A"], env=self.env, stdin=stdin,
                    stderr=subprocess.PIPE) as process:
                self.assertIn(b"type the value", process.stderr.readline())
                terminal.write(typed)
                self.assertEqual(process.wait(), status)
                self.assertEqual(terminal.read(2), b"\r\n")

    def test_the_broker_locks_its_secrets_in_memory(self):
        self.set_secret()
        self.assertNotEqual(process_status(self.broker_pid())["VmLck"], "0 kB")

    def test_editing_the_database_releases_nothing(self):
        self.set_secret("OTHER")
        self.edit("UPDATE secret_records SET name = 'TOKEN'")
        self.assert_refused("cannot open the secret TOKEN: it was changed", *self.rogue("honest"))
        self.assertIn(b"damaged", self.cli("secret", "ls").stdout)
        self.cli("secret", "rm", "TOKEN")

    def test_demands_are_judged_against_the_attested_guest(self):
        secret = self.set_secret()
        self.cli("secret", "change", "TOKEN", "--demand-hardware")
        self.assert_refused("demands real hardware")
        levels = {product: {"snp": 1} for product in ("Milan", "Genoa", "Turin")}
        self.cli("secret", "change", "TOKEN", "--allow-simulated", "--demand-tee", "sim",
                 "--demand-image", "busybox", "--demand-release", MANIFEST["name"], "--demand-tcb",
                 json.dumps(levels))
        self.assertEqual(self.shell("echo $OTHER", "--secret", "OTHER=token").stdout,
                         secret + b"\n")
        self.cli("secret", "change", "TOKEN", "--demand-tcb",
                 json.dumps({product: {"snp": 255} for product in levels}))
        self.assert_refused("demands TCB level 255")

    def test_a_lost_or_wrong_master_key_loses_nothing(self):
        self.set_secret()
        self.cli("broker", "stop")
        path = self.home / "master.key"
        key = path.read_bytes()
        path.unlink()
        self.assertIn("master.key is missing", self.cli("secret", "ls", status=1).stderr)
        path.write_bytes(key[:-1] + bytes([key[-1] ^ 1]))
        self.assertIn("not the key that sealed it", self.cli("secret", "ls", status=1).stderr)
        path.write_bytes(key)
        self.assertIn(b"TOKEN", self.cli("secret", "ls").stdout)

    def test_a_later_format_is_refused(self):
        self.set_secret()
        self.cli("broker", "stop")
        self.edit("PRAGMA user_version = 99")
        self.assertIn("format 99", self.cli("secret", "ls", status=1).stderr)
