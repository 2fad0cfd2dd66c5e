"""A whole fleet on one machine: PostgreSQL, SeaweedFS, Nomad and two brokers in one network
namespace, and two hosts in one each. None has a route out. It needs root.

As a program, `fleet.py` runs E2B's SDK against it, and `fleet.py COMMAND...` that command, with the
SDK's variables and the first broker's CC_HOME.
"""
import atexit
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cluster_case import Member
from conda_tool import conda_tool
from link_client import wait_until
from namespaces import Namespace
from nomad import Nomad
from postgres import Postgres
from sdk import prepare_sdk_tests, run_sdk_tests, sdk_env
from seaweed import Seaweed
from snapshot_case import name_of

OWNER = "192.0.2.1"
DIAL_IN_PORTS = {"a": 7001, "b": 7002}


class Host:
    """`folder` is its disk, and `link` its interface in the owner's namespace."""

    def __init__(self, fleet, number, space):
        self.name, self.link = f"host{number}", f"link{number}"
        self.address = f"192.0.2.{10 + number}"
        self.fleet, self.space, self.folder = fleet, space, fleet.folder / self.name
        fleet.space.ip("link", "add", self.link, "type", "veth", "peer", "uplink", "netns",
                       space.name)
        fleet.space.ip("link", "set", self.link, "master", "switch", "up")
        space.ip("address", "add", f"{self.address}/24", "dev", "uplink")
        space.ip("link", "set", "uplink", "up")
        self.agent = fleet.nomad.client(
            self.folder, self.name, self.address, fleet.key_slots, space.prefix,
            {"CC_ACCEL": "tcg", "XDG_CACHE_HOME": str(self.folder), "TMPDIR": str(self.folder),
             **{name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name}})

    def node(self):
        """As Nomad lists it, or {}."""
        return next((node for node in self.fleet.nomad.call("GET", "nodes")
                     if node["Name"] == self.name), {})

    def await_ready(self):
        def is_ready():
            self.agent.check()
            node = self.node()
            return node.get("Status") == "ready" and node["Drivers"]["raw_exec"]["Healthy"]
        wait_until(is_ready, f"{self.name} is ready")

    def set_eligible(self, eligible):
        self.fleet.nomad.call("POST", f"node/{self.node()['ID']}/eligibility",
                              {"Eligibility": "eligible" if eligible else "ineligible"})

    def kill(self):
        """As a power cut: nothing of it says goodbye. Its VMs end with their launchers."""
        self.partition()
        self.space.kill_all()
        self.agent.kill()

    def start(self):
        self.heal()
        self.agent.start()
        self.await_ready()

    def partition(self):
        """Its packets are lost, both ways."""
        self.fleet.space.ip("link", "set", self.link, "nomaster")

    def heal(self):
        self.fleet.space.ip("link", "set", self.link, "master", "switch")

    def launchers(self):
        return [pid for pid in self.space.pids() if name_of(pid) == "cc-launch"]


class Fleet:
    """`cls.enterClassContext(Fleet())` has the brokers `a` and `b`, `hosts`, `postgres`, `s3` and
    `nomad`. Until it ends, the calling thread is in the owner's namespace. `lease` is a launcher's,
    and `cluster_lease` a broker's."""

    def __init__(self, lease=60, cluster_lease=10, key_slots=8, options=()):
        self.cluster_lease, self.key_slots = cluster_lease, key_slots
        self._options = ["--lease", str(lease), *options]

    def __enter__(self):
        for tool in ("nomad", "nomad"), ("weed", "seaweedfs"):
            conda_tool(*tool)  # While there is still a network to install from.
        # Namespaces and Nomad's tasks would outlive an interrupted run.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cc-fleet-")))
            self.space = stack.enter_context(Namespace())
            stack.enter_context(self.space.entered())
            self.space.ip("link", "add", "switch", "address", "02:00:00:00:00:01", "type", "bridge")
            self.space.ip("address", "add", f"{OWNER}/24", "dev", "switch")
            self.space.ip("link", "set", "switch", "up")
            self._start(stack)
            self._stack = stack.pop_all()
        atexit.register(self._stack.close)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, stack):
        self.nomad = Nomad(self.folder / "nomad", OWNER)
        stack.callback(self.nomad.server.kill)
        self.nomad.server.start()
        self.postgres = stack.enter_context(Postgres())
        self.url = self.postgres.new_database()
        self._nomad_settings = self.nomad.admit_brokers()
        self.hosts = [Host(self, number, stack.enter_context(Namespace())) for number in (1, 2)]
        for host in self.hosts:
            stack.callback(host.agent.kill)
            host.agent.start()
        self.s3 = stack.enter_context(Seaweed())
        self.a = self._start_broker(stack, "a")
        self.b = self._start_broker(stack, "b")
        self.a.key = self.b.key = self.a.cli("key", "create").strip()
        for host in self.hosts:
            host.await_ready()

    def _start_broker(self, stack, name):
        member = Member(self.folder / name)
        member.env.pop("CC_DATABASE_URL", None)
        (member.path / "config.json").write_text(json.dumps({
            "version": 1, "database": {"url": self.url}, "api": {"failures_per_minute": 100000},
            "cluster": {"name": name, "listen": "127.0.0.1:0", "lease_seconds": self.cluster_lease},
            "snapshots": {"s3": {"url": f"{self.s3.url}/{self.s3.bucket}", "region": self.s3.region,
                                 "access_key_id": self.s3.access_key,
                                 "secret_access_key": self.s3.secret_key}},
            "hosts": {"listen": f"{OWNER}:{DIAL_IN_PORTS[name]}", "nomad": self._nomad_settings,
                      "addresses": [f"{OWNER}:{port}" for port in DIAL_IN_PORTS.values()]}}))
        if name != "a":
            shutil.copy(self.a.path / "master.key", member.path)
        stack.callback(member.close)
        self.serve(member)
        return member

    def serve(self, member):
        """Starts a broker again after `member.kill()`."""
        member.serve("--listen", "127.0.0.1:0", *self._options)

    def host_of(self, sandbox, member=None):
        name = (member or self.a).info(sandbox)["cc"]["host"]
        return next(host for host in self.hosts if host.name == name)

    def other(self, host):
        return next(each for each in self.hosts if each is not host)

    @contextlib.contextmanager
    def placing_on(self, host):
        self.other(host).set_eligible(False)
        try:
            yield
        finally:
            self.other(host).set_eligible(True)

    def sdk_env(self):
        """Sandboxes are made through one broker, and entered through the other."""
        return sdk_env(self.a.port, self.b.port, self.a.key)


def main(command):
    if command:
        with Fleet() as fleet:
            return subprocess.call(command, env={**fleet.a.env, **fleet.sdk_env()})
    with tempfile.TemporaryDirectory(prefix="cc-test-") as folder:
        script = prepare_sdk_tests(Path(folder))
        with Fleet() as fleet:
            print(run_sdk_tests(script, fleet.sdk_env()))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except unittest.SkipTest as cause:
        sys.exit(f"cannot start the fleet: {cause}")
