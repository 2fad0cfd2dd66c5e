"""Who may spare a fetch of revocation lists, and what follows from the dates of a reply."""
import json
import shutil
import unittest
from datetime import datetime, timedelta, timezone

from service_case import ACCEPTED, REJECTED, UNREACHABLE, ServiceTest
from simulated import Snp, Tdx
from stand_ins import Kds, Pcs, Reply
from verify_case import real_evidence


def at(**offset):
    return "--at", (datetime.now(timezone.utc) + timedelta(**offset)).strftime("%Y-%m-%dT%H:%M:%SZ")


class FolderTest(ServiceTest):
    """The folder has collateral from before a revocation."""

    def send_as_folder(self, *names):
        folder = self.scratch / "sent"
        (folder / "collateral").mkdir(parents=True)
        shutil.copy(self.platform.evidence, folder)
        for name in names:
            shutil.copy(self.platform.folder / name, folder / "collateral")
        self.platform.evidence = folder

    def assert_only_the_caller_spares_the_fetch(self):
        self.verify(ACCEPTED, "--offline")
        self.verify(ACCEPTED, "--offline", "--cache-dir", self.scratch / "empty")
        self.verify(ACCEPTED, "--collateral", self.platform.evidence / "collateral")
        self.assertEqual(self.service.count(), 0)
        self.assertIn("revoked", self.verify(REJECTED)["message"])

    def test_snp(self):
        self.platform, self.service = Snp(), Kds().start(self)
        Snp(revoked=True).publish(self.service)
        self.send_as_folder("vcek.der", "chain.pem")
        self.assert_only_the_caller_spares_the_fetch()

    def test_tdx(self):
        self.platform, self.service = Tdx(), Pcs().start(self)
        Tdx(revoked=True).publish(self.service)
        self.send_as_folder("collateral.json")
        self.assert_only_the_caller_spares_the_fetch()


class SlowClockTest(ServiceTest):
    def test_only_what_was_fetched_may_be_five_minutes_ahead(self):
        self.platform, self.service = Tdx(age_minutes=0), Pcs().start(self)
        early = at(minutes=-3)
        self.platform.publish(self.service)
        self.assertEqual(self.verify(REJECTED, *at(minutes=-15))["reason"], "expired")
        self.verify(ACCEPTED, *early)
        given = ("--offline", "--collateral", self.platform.folder / "collateral.json")
        self.assertEqual(self.verify(REJECTED, *early, *given)["reason"], "expired")


class AmdCrlTest(ServiceTest):
    UNCHECKED = "revocation was not checked"

    def setUp(self):
        super().setUp()
        self.platform, self.service = Snp(), Kds().start(self)
        self.platform.publish(self.service)
        policy = self.scratch / "policy.json"
        policy.write_text(json.dumps({"version": 1, "snp": {"require_crl": True}}))
        self.strict = ("--policy", policy)

    def test_one_that_is_not_current_is_a_warning(self):
        self.assert_warns(self.UNCHECKED, *at(days=31))
        self.assertEqual(self.verify(REJECTED, *at(days=31), *self.strict)["reason"], "expired")

    def test_a_404_is_a_warning_and_an_outage_is_not(self):
        self.service.fail("/crl", Reply(404), times=2)
        self.assert_warns(self.UNCHECKED)
        self.assertEqual(self.verify(REJECTED, *self.strict)["reason"], "collateral-missing")
        self.service.fail("/crl", Reply(403))
        self.verify(UNREACHABLE)

    def test_one_that_is_not_current_still_revokes(self):
        Snp(revoked=True).publish(self.service)
        self.assertIn("revoked", self.verify(REJECTED, *at(days=31))["message"])

    def test_one_that_is_not_current_must_still_be_signed(self):
        crl = self.platform.read("crl.der")
        self.service.fail("/crl", Reply(body=crl[:-1] + bytes([crl[-1] ^ 1])))
        self.assertEqual(self.verify(REJECTED, *at(days=31))["reason"], "signature")

    def test_a_stale_one_that_was_given_is_a_reject(self):
        given = ("--collateral", self.platform.folder / "crl.der")
        self.assertEqual(self.verify(REJECTED, *at(days=31), *given)["reason"], "expired")

    def test_real_reports_need_only_the_service(self):
        self.service.put_folder(real_evidence() / "amd-kds")
        cases = [(path.parent, json.loads(path.read_text()))
                 for path in real_evidence().glob("snp/*/case.json")]
        cases = [(folder, case) for folder, case in cases
                 if case["verdict"] == "accept" and any(folder.glob("collateral/vcek*"))]
        self.assertGreaterEqual(len(cases), 10)
        for folder, case in cases:
            with self.subTest(folder.name):
                self.run_command(self.command(folder / "evidence.bin", "--at", case["at"],
                                              *case["flags"]), ACCEPTED)

    def test_a_real_crl_in_the_folder_does_not_spare_the_fetch(self):
        folder = real_evidence() / "snp/milan-v2-author-key-crl"
        command = self.command(folder, "--at", json.loads((folder / "case.json").read_text())["at"])
        self.assertIn(self.UNCHECKED, self.run_command(command, ACCEPTED).stdout)
        self.service.fail("/crl", Reply(403))
        self.run_command(command, UNREACHABLE)


if __name__ == "__main__":
    unittest.main()
