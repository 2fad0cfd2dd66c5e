"""One pass through a real Nomad, with two brokers and two hosts. tests/long has the faults."""
import base64
import contextlib
import json
import os
import secrets
import socket
import tempfile
import unittest
from pathlib import Path

from cluster_case import at, order
from fleet import DIAL_IN_PORTS, OWNER, Fleet
from link_client import wait_until
from namespaces import Capture
from sandbox_case import IMAGE, descendants
from sdk import prepare_sdk_tests, run_sdk_tests

# Holds a value that is in no file, and gives it and its pid on demand.
KEEPER = """mkfifo ask; (value=$(head -c 16 /dev/urandom | md5sum)
while read -r _ < ask; do read -r pid _ < /proc/self/stat; echo "$pid $value" > answer; done
) >/dev/null 2>&1 &"""
ASK = "rm -f answer; echo > ask; until [ -s answer ]; do sleep 0.1; done; cat answer"


def spellings(text):
    data = text.encode()
    return [data, data.hex().encode(),
            *(base64.b64encode(bytes(shift) + data)[4:-4] for shift in range(3))]


def found_in(contents, canaries):
    return {name for content in contents for name, text in canaries.items()
            if any(spelling in content for spelling in spellings(text))}


def written_parts(path):
    """Of a sparse file."""
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        end = 0
        while True:
            start = file.seek(end, os.SEEK_DATA)
            end = file.seek(start, os.SEEK_HOLE)
            yield os.pread(file.fileno(), end - start, start)


def scratch_disks(host):
    """They have no name, so they are read through QEMU's descriptors."""
    for pid in (each for launcher in host.launchers() for each in descendants(launcher)):
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                if os.readlink(link).startswith(f"{host.folder}/cc-sandbox/scratch/"):
                    yield from written_parts(link)


def disk_of(host):
    """As Nomad's agent sees it, with the tasks' mounts."""
    for folder, _, names in os.walk(f"/proc/{host.agent.process.pid}/root{host.folder}"):
        for path in filter(Path.is_file, (Path(folder, name) for name in names)):
            yield from written_parts(path)
    yield from scratch_disks(host)


class ThroughNomad(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="cc-test-")))
        cls.no_sdk = None
        try:
            cls.script = prepare_sdk_tests(folder)
        except unittest.SkipTest as cause:
            cls.no_sdk = cause
        cls.fleet = cls.enterClassContext(Fleet(key_slots=1))

    def tearDown(self):
        for sandbox in self.fleet.a.call("GET", "/v2/sandboxes"):
            self.fleet.a.request("DELETE", at(sandbox))
        wait_until(lambda: self.fleet.nomad.call("GET", "jobs") == [], "every job is purged")
        wait_until(lambda: not any(host.launchers() for host in self.fleet.hosts), "no VM is left")

    def hosts(self):
        return {host["name"]: host for host in json.loads(self.fleet.b.cli("host", "ls", "--json"))}

    def test_the_sdk_works(self):
        if self.no_sdk:
            raise self.no_sdk
        run_sdk_tests(self.script, self.fleet.sdk_env())

    def test_an_error_says_what_no_host_has(self):
        for wish, lack in ({"tee": "sim-tdx"}, "Not met.*sim-tdx on 2"), (
                {"memoryMB": 65536}, "Used up; memory on 2"):
            reply = self.fleet.a.request("POST", "/v2/sandboxes", order(wish), local=True)
            self.assertEqual(reply.status, 429, reply)
            self.assertRegex(reply.body["message"], f"no host can take this VM.*{lack}")

    def use(self, sandbox, canaries):
        """Has each canary cross the link, and reach the guest's disk."""
        said = self.fleet.a.shell(sandbox, f"""
            echo {canaries['command']} $TOKEN $VARIABLE | tee seen
            echo {canaries['output'][::-1]} | rev | tee -a seen; cat upload; sync""")
        self.assertEqual(found_in([said.encode()], canaries), set(canaries))

    def drain_and_search(self, canaries):
        fleet, a, b = self.fleet, self.fleet.a, self.fleet.b
        a.cli("secret", "set", "TOKEN", "--release", input=canaries["secret"])
        sandbox = a.create({"secrets": ["TOKEN"], "memoryMB": 256},
                           envVars={"VARIABLE": canaries["variable"]})
        a.call("POST", "/files?path=upload", canaries["file"],
               headers={"X-API-Key": a.key, "E2b-Sandbox-Id": sandbox["sandboxID"],
                        "Content-Type": "application/octet-stream"})
        a.shell(sandbox, KEEPER)
        memory, before = a.shell(sandbox, ASK), a.call("GET", at(sandbox, "/attestation"))
        old = fleet.host_of(sandbox)
        new = fleet.other(old)
        self.addCleanup(b.cli, "drain", old.name, "--undo")
        self.assertEqual([self.hosts()[host.name]["sandboxes"] for host in (old, new)], [1, 0])
        self.use(sandbox, canaries)
        self.search(old, canaries)

        with fleet.placing_on(old):
            self.assertRegex(a.request("POST", "/v2/sandboxes", order()).body["message"],
                             "Used up; key slots on 1")
            self.assertIn("1 of 1 sandboxes did not move", b.cli("drain", old.name, status=1))
        self.assertIn("no host can take", b.call("GET", f"/hosts/{old.name}/drain")
                      ["sandboxes"][0]["detail"])
        self.assertEqual((fleet.host_of(sandbox), a.shell(sandbox, ASK)), (old, memory))

        self.assertEqual(b.cli("drain", old.name), f"{sandbox['sandboxID']}  moved to {new.name}\n")
        self.assertEqual((fleet.host_of(sandbox), b.shell(sandbox, ASK)), (new, memory))
        after = a.call("GET", at(sandbox, "/attestation"))
        for key in "launchID", "guestKey", "reportData":
            self.assertNotEqual(after[key], before[key])
        self.assertIn("sandbox.move", a.events(sandbox))
        self.assertEqual([self.hosts()[old.name][key] for key in ("sandboxes", "eligible",
                                                                  "draining")], [0, False, True])
        wait_until(lambda: not old.launchers(), "the drained host is empty")
        self.use(sandbox, canaries)
        self.search(new, canaries)
        return after

    def search(self, host, canaries):
        disk = list(disk_of(host))
        self.assertGreater(sum(map(len, scratch_disks(host))), 0)
        self.assertIn(IMAGE.read_bytes()[:4096], [part[:4096] for part in disk])
        self.assertEqual(found_in(disk, canaries), set())
        (host.folder / "control").write_text(canaries["file"])
        self.assertEqual(found_in(disk_of(host), canaries), {"file"})
        (host.folder / "control").unlink()

    def test_a_process_survives_a_drain_and_the_hosts_learn_nothing(self):
        canaries = {name: f"canary-{secrets.token_hex(12)}"
                    for name in ("secret", "variable", "command", "output", "file")}
        control = {"control": secrets.token_hex(12)}
        with contextlib.ExitStack() as stack:
            captures = [stack.enter_context(Capture(host.link)) for host in self.fleet.hosts]
            attestation = self.drain_and_search(canaries)
            for host in self.fleet.hosts:
                with host.space.entered(), socket.create_connection(
                        (OWNER, DIAL_IN_PORTS["a"])) as plain:
                    plain.sendall(base64.b64encode(b"." + control["control"].encode()))
                    with contextlib.suppress(ConnectionError):
                        plain.recv(1)
        for capture in captures:
            self.assertEqual(found_in(capture.contents(), canaries | control), {"control"})
        self.assertEqual(found_in(captures[0].contents() + captures[1].contents(),
                                  {"launch": attestation["hostData"]}), {"launch"})
        self.fleet.b.cli("audit", "verify")
        self.doCleanups()
        self.assertTrue(all(host["eligible"] and not host["draining"]
                            for host in self.hosts().values()))
