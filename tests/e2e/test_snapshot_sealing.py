"""What a snapshot's store can learn, and what it can get away with."""
import contextlib
import json
import os
from pathlib import Path

from cryptography.exceptions import InvalidTag

import sealed
from link_client import wait_until
from postgres import state_file
from sandbox_case import SandboxCase, hostile
from seaweed import Seaweed
from snapshot_case import TICKER, SnapshotCase, creation


@contextlib.contextmanager
def replaced(path, contents):
    """None removes it for the time being."""
    original = path.read_bytes()
    path.unlink() if contents is None else path.write_bytes(contents)
    try:
        yield
    finally:
        path.write_bytes(original)


def flipped(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    return data


class Sealing(SnapshotCase):
    def test_a_released_secret_is_in_no_file_of_the_host(self):
        secret = self.broker.set_secret()
        link = self.broker.folder / "link"
        self.broker.cli("secret", "set", "INJECTED", "--host", "api.test", input=b"never sent")
        box = self.box(cc={"secrets": ["TOKEN", "INJECTED"], "via": hostile(record=link)[1]})
        earlier = box.post("snapshots", memory=False)["snapshotID"]
        self.addCleanup(self.broker.cli, "snapshot", "rm", earlier)
        box.run("echo $TOKEN > file; (copy=$TOKEN; sleep 1000) >/dev/null 2>&1 &")
        box.pause()
        files = [path for path in self.broker.folder.rglob("*") if path.is_file()]
        self.assertLess({link, state_file(self.broker.home)}, set(files))
        self.assertEqual([path for path in files if secret in path.read_bytes()], [])

        lineage, _, parts = self.broker.unseal(box.latest())
        holders = {part: chunk for part, chunks in parts.items() for chunk in chunks
                   if secret in lineage.open(sealed.CHUNK, *chunk)}
        self.assertIn("disk", holders)
        self.assertGreater(len(holders), 1)
        for chunk in holders.values():
            with self.assertRaises(InvalidTag):
                sealed.Lineage(self.broker.store, os.urandom(32)).open(sealed.CHUNK, *chunk)
            data = (self.broker.store / chunk[0] / chunk[1].hex()).read_bytes()
            self.assertEqual({sealed.decompress(data[skip:]) for skip in range(32)}, {None})
            self.assertGreater(len(sealed.compress(data[8:])), len(data[8:]))

        self.broker.cli("secret", "change", "TOKEN", "--demand-hardware")
        self.assertIn("may not have", box.post("connect", 403)["message"])
        box.post("rollback", 403, snapshotID=earlier)
        self.broker.cli("secret", "revoke", "INJECTED")
        self.broker.cli("secret", "change", "TOKEN", "--unset", "demands")
        box.resume()
        self.assertEqual(box.run("cat file").encode(), secret + b"\n")

    def test_a_template_and_a_fork_carry_their_secrets_demands(self):
        self.broker.set_secret("CARRIED")
        box = self.box(cc={"secrets": ["CARRIED"]})
        snapshot = box.post("snapshots", memory=False)["snapshotID"]
        self.addCleanup(self.broker.cli, "snapshot", "rm", snapshot)
        self.broker.cli("secret", "revoke", "CARRIED")
        self.assertIn("may not have", self.broker.call(
            "POST", "/sandboxes", creation(templateID=snapshot), 403)["message"])
        self.assertEqual(box.post("fork")[0]["error"]["code"], 403)
        box.post("rollback", 403, snapshotID=snapshot)
        self.assertEqual(box.info()["state"], "running")

    def test_a_changed_store_is_refused_before_anything_runs(self):
        box = self.box()
        box.run(f"head -c 2000000 /dev/urandom > data; {TICKER}")
        older = box.post("snapshots")["snapshotID"]
        self.addCleanup(self.broker.cli, "snapshot", "rm", older)
        older_manifest = self.broker.unseal(older)[1]
        with replaced(older_manifest, None):
            box.post("rollback", 403, snapshotID=older)
        box.run("echo newer > file")
        box.pause()

        self.broker.cli("tenant", "add", "other")
        self.broker.cli("user", "add", "eve", "--tenant", "other", "--role", "admin")
        eve = {"X-API-Key": self.broker.cli("key", "create", "--user", "eve", "--tenant", "other")
               .stdout.decode().strip()}
        self.assertEqual(self.broker.request("GET", "/snapshots", None, eve), (200, []))
        self.assertEqual(self.broker.request("DELETE", f"/templates/{older}", None, eve)[0], 404)
        self.assertIn(self.broker.request("POST", "/sandboxes", {"templateID": older}, eve)[0],
                      (400, 404))
        hers = self.broker.request("POST", "/sandboxes", creation(), eve)[1]
        path = f"/sandboxes/{hers['sandboxID']}"
        self.addCleanup(self.broker.request, "DELETE", path, None, eve)
        self.assertEqual(
            self.broker.request("POST", f"{path}/rollback", {"snapshotID": older}, eve)[0], 404)
        self.broker.request("POST", f"{path}/pause", {"memory": False}, eve)
        (her_snapshot,), = self.broker.sql("SELECT id FROM snapshots WHERE tenant = 'other'")

        _, manifest, parts = self.broker.unseal(box.latest())
        first, last = (self.broker.store / writer / name.hex()
                       for writer, name in (parts["disk"][0], parts["images"][-1]))
        attacks = [(manifest, flipped(manifest)), (manifest, older_manifest.read_bytes()),
                   (manifest, self.broker.unseal(her_snapshot)[1].read_bytes()),
                   (last, flipped(last)), (last, None), (first, last.read_bytes())]
        for path, contents in attacks:
            with replaced(path, contents):
                self.assertRegex(box.post("connect", 403)["message"],
                                 f"{path.name}: it (was changed|is missing)")
            self.assertEqual((box.info()["state"], self.broker.vm_count()), ("paused", 0))
            self.assertNotIn("lost", box.info()["cc"])
        self.assertEqual(len(self.broker.audited(box, "sandbox.resume")), len(attacks))
        box.resume()
        self.assertEqual(box.run("cat file"), "newer\n")


class S3(SnapshotCase):
    @classmethod
    def prepare(cls, broker):
        cls.s3 = cls.enterClassContext(Seaweed())
        broker.configure(s3={"url": f"{cls.s3.url}/{cls.s3.bucket}", "prefix": "team/one-",
                             "access_key_id": cls.s3.access_key,
                             "secret_access_key": cls.s3.secret_key})

    def count_keys(self):
        return self.s3.request("GET", f"/{self.s3.bucket}", query="list-type=2")[1].count(
            b"<Key>team/one-snap")

    def test_pause_resume_share_and_collect(self):
        box = self.box()
        digest = box.run(f"head -c 5000000 /dev/urandom > data; {TICKER} md5sum data")
        first = box.post("snapshots")
        box.pause()
        self.assertLess(box.info()["cc"]["snapshot"]["cc"]["storedBytes"], 1e6)
        self.broker.cli("snapshot", "rm", first["snapshotID"])
        self.broker.await_collected()
        self.assertEqual([(self.count_keys(),)],
                         self.broker.sql("SELECT COUNT(*) FROM snapshot_objects"))
        box.resume()
        self.assertEqual(box.run("md5sum data"), digest)
        box.kill()
        wait_until(lambda: self.count_keys() == 0, "the bucket is empty")
        self.assertFalse(self.broker.store.exists())


class Settings(SandboxCase):
    def test_bad_ones_stop_the_broker_with_the_cause(self):
        s3 = {"url": "http://127.0.0.1:1/bucket", "access_key_id": "id",
              "secret_access_key": "hush"}
        self.home.mkdir(mode=0o700)
        self.addCleanup(Path.unlink, self.home / "config.json")
        for section, cause in (({"folder": "relative"}, "absolute"), ({"bucket": "b"}, "bucket"),
                               ({"s3": {**s3, "url": "ftp://127.0.0.1/b"}}, "s3.url"),
                               ({"s3": {**s3, "prefix": "../"}}, "s3.prefix")):
            (self.home / "config.json").write_text(json.dumps({"version": 1, "snapshots": section}))
            said = self.cli("snapshot", "ls", status=1).stderr
            self.assertRegex(said, f"snapshots: .*{cause}")
            self.assertNotIn("hush", said)

    def test_the_demo(self):
        counts = json.loads(self.cli("demo", "memfile", "--memory", "192M", "--json").stdout)
        self.assertTrue(counts.pop("simulated"))
        self.assertEqual({place: found["count"] > 0 for place, found in counts.items()},
                         {"plain_snapshot": True, "sealed_snapshot": False,
                          "live_ram_released": True, "live_ram_injected": False})
