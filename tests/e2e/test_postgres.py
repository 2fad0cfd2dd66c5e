"""A broker on a real PostgreSQL: the store's tests, its SQL, and a server that goes away."""
import contextlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

from link_client import BIN, PATIENCE, REPOSITORY, TEST_PROGRAMS, wait_until
from postgres import Postgres
from sandbox_case import SandboxCase

SERVER = Postgres()


def setUpModule():
    unittest.enterModuleContext(SERVER)


class PostgresCase(SandboxCase):
    def setUp(self):
        super().setUp()
        self.env.pop("CC_DATABASE_URL", None)
        self.home.mkdir(0o700)
        self.url = SERVER.new_database()
        self.configure()

    def configure(self, home=None, **section):
        ((home or self.home) / "config.json").write_text(
            json.dumps({"version": 1, "database": {"url": self.url, **section}}))

    def serve(self):
        with (self.home / "broker.log").open("w") as log:
            broker = self.enterContext(subprocess.Popen([BIN / "cc-broker"], env=self.env,
                                                        stderr=log))
        self.addCleanup(broker.terminate)
        wait_until(lambda: "is serving" in self.log() or broker.poll() is not None, "it serves")
        self.assertIsNone(broker.poll(), self.log())
        return broker

    def program(self, *arguments, home=None):
        return subprocess.run([BIN / arguments[0], *arguments[1:]], capture_output=True, text=True,
                              env={**self.env, "CC_HOME": str(home or self.home)},
                              timeout=PATIENCE)

    def second_home(self):
        home = self.folder / "second"
        home.mkdir(0o700)
        self.configure(home)
        (home / "master.key").write_bytes((self.home / "master.key").read_bytes())
        return home

    def add_tenant(self, name):
        """A write that fails if it is repeated, and has an audit event."""
        return self.api("POST", "/tenants", {"name": name})

    def assert_stored_once(self, names):
        rows = SERVER.sql("SELECT name FROM tenants WHERE name <> 'default'", self.url)
        self.assertCountEqual([name for name, in rows], names)
        events = SERVER.sql("SELECT count(*) FROM audit WHERE tool = 'tenant.create'", self.url)
        self.assertEqual(events, [[str(len(names))]])
        self.cli("audit", "verify")


class Store(PostgresCase):
    def test_the_unit_tests_of_the_broker_pass_on_it(self):
        # That one tries random policies, too many to store each on a server.
        programs = [path for path in sorted(TEST_PROGRAMS.glob("test_*"))
                    if b"CC_TEST_POSTGRES" in path.read_bytes()
                    and path.name != "test_intersection"]
        self.assertIn("test_database", [path.name for path in programs])
        for path in programs:
            with self.subTest(path.name):
                done = subprocess.run([path], capture_output=True, text=True, errors="replace",
                                      env={**self.env, "CC_TEST_POSTGRES": self.url})
                self.assertEqual(done.returncode, 0, done.stderr[-3000:])
        schemas = SERVER.sql("SELECT 1 FROM pg_namespace WHERE nspname LIKE 'home%'", self.url)
        self.assertGreater(len(schemas), 10)

    def test_it_can_plan_every_statement_in_the_broker(self):
        self.cli("secret", "ls")
        texts = re.findall(rb"(?<=\0)(?:SELECT|INSERT INTO|UPDATE|DELETE FROM|WITH) [ -~]+(?=\0)",
                           (BIN / "cc-broker").read_bytes())
        statements = {re.sub(r"\$\d+", "NULL", text.decode()) for text in texts
                      if not re.search(rb"%[sz]|sqlite_schema|=$", text)}
        self.assertGreater(len(statements), 150)
        control = "SELECT rowid FROM keys"
        refused = SERVER.sql("""
            CREATE FUNCTION refusal(statement text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
                EXECUTE 'EXPLAIN ' || statement; RETURN NULL;
                EXCEPTION WHEN OTHERS THEN RETURN SQLERRM; END $$;
            SELECT s, refusal(s) FROM (VALUES """ + ", ".join(
            f"($text${text}$text$)" for text in [control, *statements])
            + ") AS listed (s) WHERE refusal(s) IS NOT NULL", self.url)
        self.maxDiff = None
        self.assertEqual(refused, [[control, 'column "rowid" does not exist']])

    def test_brokers_that_start_at_once_migrate_once(self):
        self.assertEqual(self.program("cc-broker", "move-database").returncode, 1)
        (self.home / "master.key").write_bytes(b"cc-sandbox master key 1\n" + bytes(32))
        with ThreadPoolExecutor() as pool:
            ended = list(pool.map(
                lambda i: self.program("cc-broker", "backup", self.folder / str(i)), range(4)))
        for done in ended:
            self.assertIn("is empty", done.stderr)
        migrations = list((REPOSITORY / "host/broker/state/migrations").iterdir())
        self.assertEqual(SERVER.sql("SELECT user_version FROM cc_schema", self.url),
                         [[str(len(migrations))]])

    def test_a_sandbox_gets_its_secret_and_outlives_a_crash_of_the_server(self):
        value = self.set_secret()
        running = self.start("echo ready; read line; echo $TOKEN", "-i", "--secret", "TOKEN")
        self.assertEqual(running.stdout.readline(), b"ready\n")
        SERVER.restart(crash=True)
        self.assertEqual(running.communicate(b"\n", PATIENCE)[0], value + b"\n")
        self.cli("audit", "verify")
        self.assertFalse((self.home / "state.db").exists())
        stored = b"".join(path.read_bytes() for path in SERVER.data.glob("pg_wal/0*"))
        self.assertTrue(b"secret.release" in stored and value not in stored)


class Others(PostgresCase):
    def test_a_second_broker_and_a_rotation_are_refused_while_one_runs(self):
        self.serve()
        second = self.second_home()
        self.assertIn("a broker must be alone", self.program("cc-broker", home=second).stderr)
        self.assertIn("another broker is using the database",
                      self.program("cc-master-key", "rotate", home=second).stderr)
        self.assertEqual(self.add_tenant("a")[0], 201)

    def test_a_broker_that_missed_a_rotation_seals_nothing_with_the_old_key(self):
        broker = self.serve()
        self.set_secret()
        broker.send_signal(signal.SIGSTOP)
        self.addCleanup(broker.send_signal, signal.SIGCONT)
        SERVER.restart()
        second = self.second_home()
        done = self.program("cc-master-key", "rotate", home=second)
        self.assertEqual(done.returncode, 0, done.stderr)
        broker.send_signal(signal.SIGCONT)
        status, reply = self.add_tenant("a")
        self.assertEqual(status, 500)
        self.assertIn("restart this one, with the present master.key", reply["message"])
        broker.terminate()
        broker.wait(PATIENCE)
        self.assertIn("the same master.key", self.program("cc-broker").stderr)
        (self.home / "master.key").write_bytes((second / "master.key").read_bytes())
        self.assertIn(b"TOKEN", self.cli("secret", "ls").stdout)


class Cutter(threading.Thread):
    """Relays to the server. It drops the piece that `countdown` reaches, with its connection."""

    def __init__(self):
        super().__init__(daemon=True)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.countdown = None
        self.dropped = []
        self.start()

    def run(self):
        with contextlib.suppress(OSError), self.listener:
            while True:
                threading.Thread(target=self.relay, args=self.listener.accept()[:1],
                                 daemon=True).start()

    def relay(self, client):
        with contextlib.suppress(OSError), client:
            with socket.create_connection(("127.0.0.1", SERVER.port)) as server:
                while True:
                    source = select.select([client, server], [], [])[0][0]
                    piece = source.recv(1 << 20)
                    if self.countdown is not None:
                        self.countdown -= 1
                    if self.countdown == 0:
                        self.countdown = None
                        return self.dropped.append(piece)
                    if not piece:
                        return
                    (server if source is client else client).sendall(piece)


class Faults(PostgresCase):
    def test_a_write_happens_once_wherever_its_connection_is_cut(self):
        cutter = Cutter()
        self.addCleanup(cutter.listener.shutdown, socket.SHUT_RDWR)
        self.configure(url=self.url.replace(f":{SERVER.port}/", f":{cutter.port}/"))
        self.serve()
        names = []
        while len(cutter.dropped) == len(names):
            names.append(f"t{len(names)}")
            cutter.countdown = len(names)
            self.assertEqual(self.add_tenant(names[-1])[0], 201)
        cutter.countdown = None
        self.assertTrue(any(b"COMMIT\0Z" in piece for piece in cutter.dropped))
        self.assert_stored_once(names)

    def test_nothing_acknowledged_is_lost_when_the_server_is_killed(self):
        self.serve()
        names = []
        for crash in True, False:
            for _ in range(10):
                names.append(f"t{len(names)}")
                self.assertEqual(self.add_tenant(names[-1])[0], 201)
            self.cli("secret", "rm", "ABSENT", status=1)
            count = SERVER.sql("SELECT count(*) FROM audit", self.url)
            (SERVER.kill if crash else SERVER.stop)()
            with ThreadPoolExecutor() as pool:
                waiting = pool.submit(self.api, "GET", "/tenants")
                SERVER.start()
                self.assertEqual(len(waiting.result()[1]), len(names) + 1)
            self.assertEqual(SERVER.sql("SELECT count(*) FROM audit", self.url), count)
        self.assert_stored_once(names)

    def test_a_server_that_stays_away_is_reported(self):
        self.configure(timeout_seconds=3)
        self.serve()
        SERVER.stop()
        try:
            status, reply = self.add_tenant("lost")
        finally:
            SERVER.start()
        self.assertGreaterEqual(status, 500)
        self.assertIn("PostgreSQL", reply["message"])
        wait_until(lambda: self.add_tenant("kept")[0] == 201, "it writes again")
        self.assert_stored_once(["kept"])


class Connecting(PostgresCase):
    def test_a_password_comes_from_a_file_and_the_server_is_verified(self):
        for name in "server", "stranger":
            subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                            "ec_paramgen_curve:P-256", "-nodes", "-subj",
                            f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                            self.folder / f"{name}.key", "-out", self.folder / f"{name}.crt"],
                           check=True, capture_output=True)
        owner = SERVER.data.stat()
        for name in "server.key", "server.crt":
            (SERVER.data / name).write_bytes((self.folder / name).read_bytes())
            (SERVER.data / name).chmod(0o600)
            os.chown(SERVER.data / name, owner.st_uid, -1)
        rules = SERVER.data / "pg_hba.conf"
        rules.write_text("hostssl all guarded all scram-sha-256\nhost all guarded all reject\n"
                         + rules.read_text())
        SERVER.sql("CREATE ROLE guarded LOGIN PASSWORD 'canary' IN ROLE broker;"
                   "ALTER SYSTEM SET ssl = on")
        self.addCleanup(SERVER.restart)
        self.addCleanup(SERVER.sql, "ALTER SYSTEM RESET ssl")
        SERVER.restart()
        password = self.folder / "password"
        for text, ca, complaint in [("canary", "stranger", "certificate verify failed"),
                                    ("canary-not", "server", "password authentication failed"),
                                    ("canary", "server", None)]:
            password.write_text(text + "\n")
            self.configure(url=self.url.replace("broker@", "guarded@"),
                           password_file=str(password), ca_file=str(self.folder / f"{ca}.crt"))
            if complaint:
                said = self.program("cc-broker").stderr
                self.assertIn(complaint, said)
                self.assertNotIn("canary", said)
        self.set_secret()
