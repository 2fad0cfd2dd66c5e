"""Receipts of real sessions on the simulated TEEs, and what cc-verify makes of changed ones."""
import contextlib
import json
import os
import secrets
import sqlite3
import unittest
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from link_client import PATIENCE
from receipt_format import (accepted, binding, of_type, public, read, rechain, records,
                            run_verifier, sign, spell, verdict, write)
from sandbox_case import MANIFEST, RELEASE
from sealed import lineage_key
from team_case import TeamCase

KEPT = Path(__file__).parents[1] / "fuzz/receipt/seeds/receipt"


def changed(value):
    """Another value of the same form."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, list):
        return value[:-1] if value else ["0" * 64]
    middle = len(value or "") // 8
    return "x" if not value else value[:middle] + "01"[value[middle] == "0"] + value[middle + 1:]


def each_change(lines):
    for number, line in enumerate(lines):
        for field, value in line.items():
            yield (line["type"], field), [*lines[:number], {**line, field: changed(value)},
                                          *lines[number + 1:]]


@unittest.skipIf(os.environ.get("CC_TEST_DATABASE"), "reads the broker's key from state.db")
class Forgery(TeamCase):
    @classmethod
    def session(cls, tee, script, *options, status=0):
        path = cls.home.path.parent / "receipt"
        cls.home.cli("run", "--tee", tee, "--memory", "128M", "--receipt", path, *options, "--",
                     "sh", "-c", script, status=status)
        return path.read_bytes()

    @classmethod
    def sql(cls, statement, *parameters):
        with contextlib.closing(sqlite3.connect(cls.home.path / "state.db", PATIENCE)) as database:
            with database:
                return database.execute(statement, parameters).fetchall()

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.value, cls.control = secrets.token_hex(16), secrets.token_hex(16)
        cls.home.cli("secret", "set", "TOKEN", "--release", input=cls.value)
        cls.home.cli("secret", "set", "UNUSED", "--release", input=secrets.token_hex(16))
        cls.snp = cls.session("sim", f": {cls.value} {cls.control} '\x1b[2J'; exit 3", "--secret",
                              "TOKEN", status=3)
        cls.other = cls.session("sim", "sleep 600", "--timeout", "1", status=125)
        cls.tdx = cls.session("sim-tdx", "true", "--secret", "TOKEN")
        cls.public = cls.home.cli("receipt", "--broker-key").strip()
        (sealed,), = cls.sql("SELECT sealed FROM keys WHERE name = 'ca'")
        cls.private = Ed25519PrivateKey.from_private_bytes(
            lineage_key((cls.home.path / "master.key").read_bytes(), sealed))

    def assert_rejected(self, data, reason, message, *options, key=None):
        report = verdict(data, key or self.public, *options)
        self.assertEqual(report["reason"], reason, report["message"])
        self.assertRegex(report["message"], message)

    def assert_forgery_fails(self, lines, reason, message):
        self.assert_rejected(sign(lines, self.private), reason, message)

    def test_it_has_the_session_and_what_recomputes_the_bindings(self):
        image = self.request("GET", "/images/busybox", key=self.key).json["id"]
        for data, claim, algorithm in ((self.snp, "host_data", "sha256"),
                                       (self.tdx, "mr_config_id", "sha384")):
            lines, report = read(data), accepted(data, self.public, "--manifest", RELEASE)
            self.assertEqual(sign(lines, self.private), data)
            boot, attestation = of_type(lines, "boot", "attestation")
            claims = report["boots"][0]["attestations"][0]["claims"]
            self.assertEqual(claims[claim], binding(algorithm, "cc-sandbox launch v1", self.public,
                                                    boot["launch_id"]))
            self.assertEqual(claims["report_data"], binding(
                "sha512", "cc-sandbox guest channel v1", attestation["exporter"],
                attestation["nonce"], boot["launch_id"], boot["guest_key"]))
            self.assertEqual((boot["release"], report["sandbox"]["image_id"], report["secrets"]),
                             (MANIFEST["name"], image, [{"name": "TOKEN", "uses": 1}]))
            self.assertEqual((len(report["policies"]), report["ended"]), (1, True))
            self.assertEqual((report["simulated"], report["hardware_proves"]), (True, []))
            logged = json.loads(self.home.cli("audit", "--json", "--sandbox", lines[1]["sandbox"]))
            self.assertEqual({entry["event_id"]: entry["outcome"] for entry in report["timeline"]
                              if "event_id" in entry},
                             {event["event_id"]: event["outcome"] for event in logged})
        self.assertTrue(accepted(self.other, self.public)["ended"])

    def test_it_has_no_secret_and_nothing_of_other_sandboxes(self):
        self.assertIn(self.control.encode(), self.snp)
        hashes = [row[0] for row in self.sql("SELECT hash FROM audit")]
        for text in self.value, "UNUSED", read(self.other)[1]["sandbox"], *hashes:
            self.assertNotIn(text.encode(), self.snp)

    def test_collateral_is_stored_once(self):
        first, second = (of_type(read(data), "attestation")[0] for data in (self.snp, self.other))
        self.assertEqual(first["roots"], second["roots"])
        items = {line["base64"] for data in (self.snp, self.other, self.tdx)
                 for line in of_type(read(data), "collateral")}
        self.assertCountEqual([row[0] for row in self.sql("SELECT base64 FROM receipt_collateral")],
                              items)

    def test_the_timeline_says_who_vouches_for_what(self):
        key_file = self.home.path.parent / "key"
        key_file.write_text(f"\ufeff{self.public.upper()}\r\n")
        text = run_verifier(self.snp, key_file, "--allow-simulated").stdout.decode()
        self.assertRegex(text, r"(?s)SIMULATED.*sandbox.create.*evidence.*secret.release +success"
                         r" +\[secret TOKEN\].*process.start +error.*sandbox.end.*proves nothing"
                         r".*broker's word.*the image.*ACCEPT: SIMULATED")
        lines = read(self.snp)
        lines[1]["image"] = "a\x1b[2J\nACCEPT"
        shown = run_verifier(sign(lines, self.private), self.public, "--allow-simulated").stdout
        self.assertIn(b"a?[2J?ACCEPT", shown)
        self.assertNotIn(b"\x1b", shown)

    def test_a_simulated_one_is_refused_unless_allowed_and_cannot_pass_for_hardware(self):
        for data, tee in (self.snp, "snp"), (self.tdx, "tdx"):
            done = run_verifier(data, self.public)
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stdout, b"^REJECT.*simulated.*--allow-simulated")
            lines = read(data)
            of_type(lines, "boot")[0]["tee"] = tee
            self.assert_forgery_fails(lines, "chain", "root")

    def test_the_readers_own_expectations_hold(self):
        for data in self.snp, self.tdx:
            accepted(data, self.public, "--measurement",
                     of_type(read(data), "boot")[0]["measurement"])
            self.assert_rejected(data, "policy", "measurement", "--measurement", "00" * 48)
            self.assert_rejected(data, "expired", "expired", "--at", "2200-01-01")
            lines = read(data)
            of_type(lines, "boot")[0]["release"] = "another"
            self.assert_rejected(sign(lines, self.private), "binding", "release", "--manifest",
                                 RELEASE)

    def test_any_changed_field_is_rejected(self):
        for field, lines in each_change(read(self.tdx)):
            with self.subTest(field):
                self.assertIn(verdict(write(lines), self.public)["reason"],
                              ("signature", "malformed"))
        self.assert_rejected(self.tdx.replace(b"\n", b"\r\n"), "malformed", "carriage returns")
        self.assert_rejected(self.tdx + b"{}\n", "malformed", "cut short or edited")
        self.assert_rejected(self.tdx.replace(b'"version":1', b'"version":12', 1), "malformed",
                             "upgrade")

    def test_even_the_brokers_key_can_change_only_what_rests_on_its_word(self):
        passed = {field for field, lines in each_change(read(self.tdx))
                  if field[0] != "signature"
                  and verdict(sign(lines, self.private), self.public)["verdict"] == "accept"}
        passed.discard(("attestation", "collateral"))  # Its last item may not be needed.
        self.assertEqual(passed, {
            ("receipt", "time_ms"), ("policy", "time_ms"), ("policy", "sha256"),
            ("boot", "release"), ("attestation", "time_ms"),
            *[("sandbox", name) for name in ("user_id", "thread_id", "lineage", "image",
                                             "image_id")]})

    def test_another_key_is_rejected_even_by_a_reader_who_trusts_it(self):
        other = Ed25519PrivateKey.generate()
        for data in self.snp, self.tdx:
            forged = sign(read(data), other)
            self.assert_rejected(forged, "signature", "not this broker's")
            self.assert_rejected(forged.replace(public(other).encode(), self.public.encode()),
                                 "signature", "does not match")
            self.assert_rejected(forged, "binding", "host-data", key=public(other))

    def test_another_sessions_evidence_is_rejected_under_the_right_key(self):
        def with_boots(*sources):
            lines = read(self.snp)
            boots = [line for data in sources
                     for line in of_type(read(data), "boot", "collateral", "attestation")]
            return [*lines[:3], *boots, *of_type(lines, "event", "secret", "summary", "signature")]

        accepted(sign(with_boots(self.snp), self.private), self.public)
        self.assert_rejected(write(with_boots(self.other)), "signature", "does not match")
        self.assert_forgery_fails(with_boots(self.other), "binding", "other evidence")
        self.assert_forgery_fails(with_boots(self.snp, self.other), "binding", "another session's")
        self.assert_forgery_fails(with_boots(self.snp, self.snp), "binding", "twice")
        self.assert_forgery_fails(with_boots(), "binding", "other evidence")
        theirs = of_type(read(self.other), "attestation")[0]
        for fields in ["evidence"], ["evidence", "nonce", "exporter"]:
            lines = read(self.snp)
            of_type(lines, "attestation")[0].update({field: theirs[field] for field in fields})
            self.assert_forgery_fails(lines, "binding", "host-data|report-data")
        lines = read(self.other)
        lines[1] = read(self.snp)[1]
        self.assert_forgery_fails(lines, "audit", "another sandbox")

    def test_the_records_must_be_whole_and_account_for_the_boots(self):
        def edited(of_tool, **members):
            lines = read(self.snp)
            for line, record in zip(of_type(lines, "event"), records(lines)):
                if record.get("tool", "outcome") == of_tool:
                    line["record"] = spell({**record, **members})
            return rechain(lines)

        self.assert_forgery_fails(edited("guest.verdict", tool="guest.renew"), "binding", "other")
        self.assert_forgery_fails(edited("guest.launch", tool="guest.claim"), "binding", "missing")
        self.assert_forgery_fails(edited("outcome", ends=10 ** 6), "audit", "no action")
        self.assert_forgery_fails(edited("sandbox.end", event_id=1), "audit", "chain breaks")
        self.assert_forgery_fails(edited("secret.release", secrets=[]), "audit", "do not follow")
        unattested = edited("guest.verdict", policy_decision="deny")
        self.assert_forgery_fails([line for line in unattested if line["type"] not in (
            "boot", "collateral", "attestation")], "policy", "no evidence")
        lines = read(self.snp)
        for number, line in enumerate(lines):
            if line["type"] in ("event", "secret", "summary", "attestation"):
                rest = sign(lines[:number] + lines[number + 1:], self.private)
                self.assertEqual(verdict(rest, self.public)["verdict"], "reject")
        again = lines.index(of_type(lines, "attestation")[0]) + 1
        lines.insert(again, {**lines[again - 1], "occasion": "renewal"})
        self.assert_forgery_fails(lines, "binding", "twice")

    def test_no_receipt_is_signed_over_an_edited_log(self):
        sandbox = read(self.other)[1]["sandbox"]
        edit = "UPDATE audit SET record = replace(record, ?, ?) WHERE sandbox = ?"
        self.sql(edit, "sleep 600", "sleep 601", sandbox)
        self.assertIn("audit log was changed", self.home.cli("receipt", sandbox, status=1))
        self.sql(edit, "sleep 601", "sleep 600", sandbox)
        self.assertEqual(read(self.home.cli("receipt", sandbox).encode())[1:-1],
                         read(self.other)[1:-1])

    def test_wrong_usage(self):
        self.assertIn("no receipt", self.home.cli("receipt", "a" * 20, status=1))
        self.assertIn("usage", self.home.cli("receipt", status=2))
        self.assertIn("cannot write the receipt", self.home.cli(
            "run", "--receipt", self.home.path / "no/folder", "--", "true", status=125))
        self.assertIn("give --broker-key", self.home.run("cc-verify", "receipt", "-", status=2))
        self.assertEqual(run_verifier(self.snp, "abcd").returncode, 2)


class Kept(unittest.TestCase):
    def test_receipts_of_version_1_still_verify(self):
        for name in "snp", "tdx":
            data = (KEPT / name).read_bytes()
            accepted(data, read(data)[-1]["key"])


if __name__ == "__main__":
    unittest.main()
