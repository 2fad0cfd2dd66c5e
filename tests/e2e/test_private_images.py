"""Images of which hosts get only ciphertext. A public image of the same form is the control."""
import hashlib
import json
import os
import secrets
import shutil
import sqlite3
import unittest
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from image_sources import entry, symlink, tar
from link_client import BIN, PATIENCE, wait_until
from receipt_format import accepted
from sandbox_case import hostile
from sealed import lineage_key
from team_case import TeamCase

BLOCK = 4096
CONFIG = {"env": {}, "user": "root", "workdir": ""}


class PrivateImages(TeamCase):
    @classmethod
    def import_image(cls, name, *options):
        """Returns it, and a canary that compression leaves as it is."""
        canary = secrets.token_hex(16)
        source = cls.folder / f"{name}.tar"
        source.write_bytes(tar(
            entry("bin/busybox", Path(shutil.which("busybox")).read_bytes(), mode=0o755),
            *[symlink(f"bin/{tool}", "busybox") for tool in ("sh", "cat", "sleep")],
            entry("canary", os.urandom(1 << 16) + f"\n{canary}\n".encode() + os.urandom(1 << 16))))
        image = cls.home.cli("image", "import", source, "--json", *options)
        return json.loads(image), canary

    @classmethod
    def new_home(cls):
        home = super().new_home()
        cls.folder = home.path.parent
        home.env["XDG_CACHE_HOME"] = str(cls.folder / "cache")  # The host's disk.
        home.env["PATH"] = f"{BIN}:{os.environ['PATH']}"
        return home

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.image, cls.canary = cls.import_image("private", "--private")
        cls.home.cli("tenant", "add", "rival")
        cls.rival = cls.home.add_user("rival", "mallory", "admin")

    def file_of(self, image):
        return self.home.path / "images" / image["id"].removeprefix("sha256:")

    def upload(self, key, name, data, **more):
        head = json.dumps({"name": name, "size": len(data), "config": CONFIG, **more})
        return self.request("POST", "/images", head.encode() + b"\n" + data, key)

    def read_canary(self, image, status=0, **host):
        return self.home.cli("run", "--tee", "sim", "--image", image, *hostile(**host), "--",
                             "busybox", "grep", "-aE", "^[0-9a-f]{32}$", "/canary", status=status)

    def holders(self, text):
        return {path.relative_to(self.folder).parts[0] for path in self.folder.rglob("*")
                if path.is_file() and path.suffix != ".tar" and text in path.read_bytes()}

    def test_neither_the_host_nor_the_link_sees_its_files(self):
        public, control = self.import_image("public")
        self.assertEqual((self.image["private"], public["private"]), (True, False))
        self.assertRegex(self.home.cli("image", "ls"), r"\nprivate .*, private\n")
        shutil.rmtree(self.folder / "cache/cc-sandbox/guest-files-v1", ignore_errors=True)
        for name, canary in ("private", self.canary), ("public", control):
            self.assertEqual(self.read_canary(name, record=self.folder / "link"), canary + "\n")
        self.assertEqual(self.holders(control.encode()), {"home", "cache", "link"})
        self.assertEqual(self.holders(self.canary.encode()), set())
        ciphertext = self.file_of(self.image).read_bytes()[:64]
        self.assertEqual(self.holders(ciphertext), {"home", "cache", "link"})
        if not os.environ.get("CC_TEST_DATABASE"):
            key = self.key_of(self.image)
            self.assertEqual(self.holders(key[:32]) | self.holders(key[:32].hex().encode()), set())

    def key_of(self, image):
        with closing(sqlite3.connect(self.home.path / "state.db", PATIENCE)) as database:
            sealed, = database.execute("SELECT sealed FROM images WHERE id = ?",
                                       [image["id"]]).fetchone()
        return lineage_key((self.home.path / "master.key").read_bytes(), sealed)

    @unittest.skipIf(os.environ.get("CC_TEST_DATABASE"), "reads the key from state.db")
    def test_the_format_is_as_documented_and_each_import_has_its_own_key(self):
        plain = bytes(range(256)) * 16
        first, second = (self.upload(self.key, name, 2 * plain, private=True).json
                         for name in ("first", "second"))
        self.assertNotEqual(self.key_of(first), self.key_of(second))
        blocks = [Cipher(algorithms.AES(self.key_of(first)), modes.XTS(
            number.to_bytes(16, "little"))).encryptor().update(plain) for number in range(2)]
        leaves = b"".join(hashlib.sha256(bytes(32) + block).digest() for block in blocks)
        self.assertEqual(self.file_of(first).read_bytes(),
                         b"".join(blocks) + leaves.ljust(BLOCK, b"\0"))
        self.assertEqual(self.upload(self.key, "odd", plain + b"x", private=True).status, 400)
        self.assertEqual(self.upload(self.key, "odd", plain, private="yes").status, 400)

    def test_a_changed_block_is_an_error_and_never_garbage(self):
        """The block is in the middle of the canary's file, which is stored uncompressed."""
        path = self.file_of(self.image)
        message = self.home.cli(
            "run", "--tee", "sim", "--image", "private",
            *hostile(flip={"root": [path, path.stat().st_size - (96 << 10)]}), "--",
            "sh", "-c", "cat /canary >/dev/null", status=1)
        self.assertIn("Input/output error", message)

    def test_it_is_pooled_for_its_tenant_alone_and_survives_a_snapshot(self):
        def create(key, template):
            return self.request("POST", "/sandboxes", {"templateID": template, "timeout": 600}, key)

        self.home.close()
        self.home.serve("--listen", "127.0.0.1:0", "--warm", "private")
        wait_until(lambda: self.request("GET", "/placement", key=self.key).json["pooled"],
                   "a guest with the key is in the pool")
        for template in "private", self.image["id"]:
            self.assertEqual(create(self.rival, template).status, 404)
        # A rival who has the ciphertext from a host gets the same file, and another image.
        stored = self.file_of(self.image).read_bytes()
        tree = 1 + -(-len(stored) // BLOCK // 128)
        copy = self.upload(self.rival, "copy", stored[:-tree * BLOCK],
                           config=self.image["config"]).json
        self.assertEqual(copy["sha256"], self.image["sha256"])
        self.assertIn("root disk", create(self.rival, "copy").json["message"])
        sandbox = create(self.key, "private").json
        self.assertTrue(sandbox["cc"]["pooled"])

        path = f"/sandboxes/{sandbox['sandboxID']}"
        self.shell(sandbox, "echo new >>/canary; sleep 600 >/dev/null 2>&1 & echo $! >/pid")
        self.assertEqual(self.request("POST", f"{path}/pause", {}, self.key).status, 204)
        resumed = self.request("POST", f"{path}/connect", {"timeout": 600}, self.key)
        self.assertEqual(resumed.status, 201, resumed.body)
        self.assertEqual(self.shell(resumed.json, "kill -0 $(cat /pid); busybox tail -c 4 /canary; "
                                    "busybox grep -aE '^[0-9a-f]{32}$' /canary"),
                         f"new\n{self.canary}\n")
        receipt = accepted(self.home.cli("receipt", sandbox["sandboxID"]).encode(),
                           self.home.cli("receipt", "--broker-key").strip())
        self.assertEqual((receipt["sandbox"]["image_id"], len(receipt["boots"])),
                         (self.image["id"], 2))
        self.assertEqual(self.holders(self.canary.encode()), set())
        self.home.close()
        self.home.serve("--listen", "127.0.0.1:0")


if __name__ == "__main__":
    unittest.main()
