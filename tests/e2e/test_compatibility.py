"""The two promises of docs/compatibility.md, and files as other editors save them."""
import json
import subprocess
import unittest

import surface
from link_client import BIN
from stored import PASSPHRASE
from team_case import TeamCase

RELEASES = sorted(path.parent for path in surface.PINNED.parent.glob("*/expected.json"))


def as_on_windows(text):
    return ("\ufeff" + text.replace("\n", "\r\n")).encode()


class Surface(unittest.TestCase):
    maxDiff = None

    def test_nothing_public_has_gone_or_changed(self):
        self.assertGreater(len(surface.pinned()), 1000)
        self.assertEqual(sorted(surface.pinned() - surface.current()), [])


class Stored(TeamCase):
    @classmethod
    def setUpClass(cls):
        assert RELEASES

    def unpack(self, archive, folder):
        folder.mkdir(0o700, exist_ok=True)
        subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", folder], check=True)

    def new_sqlite_home(self):
        home = type(self).home = self.new_home()
        home.env.pop("CC_DATABASE_URL", None)
        return home

    def assert_holds(self, found, expected, where):
        """A later release may add members."""
        if isinstance(expected, dict):
            for name, value in expected.items():
                self.assertIn(name, found, where)
                self.assert_holds(found[name], value, f"{where}.{name}")
        elif isinstance(expected, list):
            self.assertEqual(len(found), len(expected), where)
            for pair in zip(found, expected):
                self.assert_holds(*pair, f"{where}[]")
        else:
            self.assertEqual(found, expected, where)

    def serve_and_compare(self, release):
        expected = json.loads((release / "expected.json").read_text())
        self.home.serve("--listen", "127.0.0.1:0")
        for route, reply in expected["replies"].items():
            self.assert_holds(self.request("GET", route, key=expected["key"]).json, reply, route)
        kept = json.loads((release / "checkpoint.json").read_text())
        copy = self.home.path.parent / "checkpoint"
        copy.write_bytes(as_on_windows(json.dumps(
            kept | {name: kept[name].upper() for name in ("hash", "key", "signature")})))
        self.home.cli("audit", "verify", "--checkpoint", copy)
        return expected

    def assert_files(self, sandbox, image):
        for path, text in ("/image.txt", image), ("/written.txt", "written"):
            reply = self.request("GET", f"/files?path={path}", headers=self.envd(sandbox))
            self.assertEqual(reply.body, text.encode())

    def assert_accepted(self, receipt, release, expected):
        """Its readers' files may have passed through any editor."""
        folder = self.home.path.parent
        key = expected["replies"]["/broker/key"]["key"]
        (folder / "key").write_bytes(as_on_windows(f" {key.upper()}\n"))
        (folder / "manifest").write_bytes(as_on_windows((release / "manifest.json").read_text()))
        self.home.run("cc-verify", "receipt", receipt, "--broker-key", folder / "key", "--manifest",
                      folder / "manifest", "--allow-simulated")

    def test_each_releases_home_opens_and_its_snapshots_resume(self):
        for release in RELEASES:
            home = self.new_sqlite_home()
            self.unpack(release / "home.tar.gz", home.path)
            passphrase = home.path.parent / "passphrase"
            passphrase.write_bytes(as_on_windows(PASSPHRASE + "\n"))
            home.env["CC_PASSPHRASE_FILE"] = str(passphrase)
            expected = self.serve_and_compare(release)

            login = json.loads((release / "login.json").read_text())
            user = self.new_home()
            (user.path / "login.json").touch(0o600)
            (user.path / "login.json").write_text(
                json.dumps({**login, "url": f"http://127.0.0.1:{home.port}"}))
            self.assertEqual(json.loads(user.cli("login", "--json"))["name"], "dev")
            user.cli("resume", expected["paused"]["sandboxID"])
            user.cli("logout")
            self.assert_files(expected["paused"], "private")
            self.assert_files(self.create(login["key"], templateID="template"), "plain")

            self.assert_accepted(release / "receipt", release, expected)
            home.cli("receipt", expected["ended"], "--output", home.path.parent / "receipt")
            self.assert_accepted(home.path.parent / "receipt", release, expected)

    def test_each_releases_backup_is_restored_and_all_that_is_sealed_opens(self):
        for release in RELEASES:
            home = self.new_sqlite_home()
            self.unpack(release / "backup.tar.gz", home.path.parent / "backup")
            home.run("cc-broker", "restore", home.path.parent / "backup")
            home.cli("secret", "master-key", "rotate")
            for name in "config.json", "attestation-policy.json":
                text = json.dumps(json.loads((home.path / name).read_text()), indent="\t")
                (home.path / name).write_bytes(as_on_windows(text))
            self.serve_and_compare(release)

    def test_a_mistake_in_the_configuration_is_named(self):
        home = self.new_sqlite_home()
        for text, message in [
                ('{"version": 1,\n"api": {,}}', "config.json is not valid JSON: line 2"),
                ('{"version": 1, "api": {"connections": "9"}}', '"connections": Expected integer'),
                ('{"version": 1, "api": {"conections": 9}}', "unknown member: conections")]:
            (home.path / "config.json").write_bytes(as_on_windows(text))
            done = subprocess.run([BIN / "cc-broker", "--embedded"], env=home.env,
                                  capture_output=True, text=True)
            self.assertIn(message, done.stderr.replace('\\"', '"'))
