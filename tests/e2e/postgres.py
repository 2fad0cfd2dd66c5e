"""A real PostgreSQL on loopback, and the switch that puts every test's broker on one.

As a program: `postgres.py COMMAND...` runs the command with $CC_TEST_POSTGRES naming a new server.
"""
import atexit
import csv
import functools
import io
import itertools
import os
import pwd
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from contextlib import closing
from pathlib import Path

from link_client import PATIENCE, is_running, wait_until

SKIPPED = 77


def find_programs():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    for root in Path("/"), cache / "cc-sandbox/postgres":
        for program in sorted(root.glob("usr/lib/postgresql/*/bin/postgres"), reverse=True):
            return program.parent
    if shutil.which("postgres"):
        return Path(shutil.which("postgres")).resolve().parent
    raise unittest.SkipTest("there is no PostgreSQL: run ci/unpack-packages postgres")


class Postgres:
    """`cls.enterClassContext(Postgres())`. The role `broker` is no superuser, and owns the
    databases. They sort as people do, not by bytes, and commit lazily unless a session objects:
    a broker must depend on neither. `settings` are more of postgresql.conf's."""

    def __init__(self, **settings):
        self._settings = settings
        self._names = itertools.count()

    def __enter__(self):
        self._programs = find_programs()
        self.folder = Path(tempfile.mkdtemp(prefix="cc-pg-", dir="/tmp"))
        self._process = None
        self._user = {}
        try:
            self._create()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def _leave_root(self):
        """PostgreSQL refuses to run as root, and nobody else can read root's cache."""
        nobody = pwd.getpwnam("nobody")
        self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        if not self._programs.is_relative_to("/usr") and "cc-sandbox" in self._programs.parts:
            root = self._programs.parents[4]
            shutil.copytree(root / "usr", self.folder / "usr", symlinks=True,
                            ignore=shutil.ignore_patterns("bitcode", "locale", "man", "doc"))
            self._programs = self.folder / self._programs.relative_to(root)

    def _create(self):
        if os.geteuid() == 0:
            self._leave_root()
        self.data = self.folder / "data"
        subprocess.run([self._programs / "initdb", "-D", self.data, "-U", "postgres", "--no-sync",
                        "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8",
                        "--locale-provider=icu", "--icu-locale=en"],
                       check=True, stdout=subprocess.DEVNULL, cwd="/", env={}, **self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()
        self.sql("CREATE ROLE broker LOGIN CREATEDB")

    def start(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "fsync": "off",
                    "unix_socket_directories": self.folder, "synchronous_commit": "off",
                    "wal_writer_delay": "10s", "shared_buffers": "32MB",
                    "dynamic_shared_memory_type": "mmap", **self._settings}
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", self.data,
                 *(f"--{name}={value}" for name, value in settings.items())],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", env={}, **self._user)
        wait_until(self._is_ready, "PostgreSQL takes connections")

    def _is_ready(self):
        assert self._process.poll() is None, self.log()[-2000:]
        return subprocess.run([self._programs / "pg_isready", "-q", "-h", self.folder, "-p",
                               str(self.port), "-U", "postgres"], env={}).returncode == 0

    def stop(self, how=signal.SIGINT):
        """SIGINT is a clean stop. SIGQUIT ends every process at once, and saves nothing."""
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait(PATIENCE)

    def kill(self):
        """SIGKILL for the server and each of its processes."""
        pid = self._process.pid
        self._process.send_signal(signal.SIGSTOP)
        children = list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
        for child in children:
            os.kill(child, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, children)), "PostgreSQL's processes are gone")
        self.stop(signal.SIGKILL)

    def restart(self, crash=False):
        (self.kill if crash else self.stop)()
        self.start()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def url(self, database, over_socket=False):
        """The socket is reached from any network namespace."""
        if over_socket:
            return f"postgresql://broker@/{database}?host={self.folder}&port={self.port}"
        return f"postgresql://broker@127.0.0.1:{self.port}/{database}"

    def new_database(self, over_socket=False):
        """The URL of an empty one, for config.json's {"database": {"url": ...}}."""
        name = f"test{next(self._names)}"
        self.sql(f"CREATE DATABASE {name} OWNER broker")
        return self.url(name, over_socket)

    def sql(self, script, url=None):
        """The rows, as lists of text. Without `url` it is the superuser who asks."""
        url = url or f"postgresql://postgres@/postgres?host={self.folder}&port={self.port}"
        done = subprocess.run([self._programs / "psql", "-Xqt", "--csv", "-vON_ERROR_STOP=1", url],
                              input=f"SET synchronous_commit = on;\n{script}", text=True,
                              capture_output=True, env={}, timeout=4 * PATIENCE)
        assert done.returncode == 0, done.stderr
        return list(csv.reader(io.StringIO(done.stdout)))


@functools.cache
def shared_server():
    server = Postgres().__enter__()
    atexit.register(server.__exit__)
    return server


def database_env():
    """For a new home's environment: a database of its own if $CC_TEST_DATABASE is `postgres`."""
    if os.environ.get("CC_TEST_DATABASE") != "postgres":
        return {}
    return {"CC_DATABASE_URL": shared_server().new_database()}


def state_file(home):
    """For a test that opens the database itself."""
    if os.environ.get("CC_TEST_DATABASE") == "postgres":
        raise unittest.SkipTest("it opens SQLite's file")
    return home / "state.db"


def query(env, statement, *parameters):
    """The rows, from the database of a home with that environment. Each parameter is a `?`."""
    if "CC_DATABASE_URL" not in env:
        with closing(sqlite3.connect(Path(env["CC_HOME"], "state.db"), PATIENCE)) as database:
            with database:
                return database.execute(statement, parameters).fetchall()
    for value in parameters:
        statement = statement.replace("?", "NULL" if value is None else f"$v${value}$v$", 1)
    return [tuple(int(text) if re.fullmatch(r"-?\d{1,19}", text) else text for text in row)
            for row in shared_server().sql(statement, env["CC_DATABASE_URL"])]


if __name__ == "__main__":
    try:
        with Postgres() as server:
            sys.exit(subprocess.call(sys.argv[1:], env={
                **os.environ, "CC_TEST_POSTGRES": server.new_database()}))
    except unittest.SkipTest as cause:
        print(f"SKIPPED: {cause}")
        sys.exit(SKIPPED)
