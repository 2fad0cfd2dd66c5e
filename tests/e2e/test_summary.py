"""An accept claims the expected measurements only if the launch measurement is among them."""
import json

from verify_case import VerifyCase, real_evidence

CLAIM = "with the expected measurements"


class SummaryTest(VerifyCase):
    def accept(self, name, **policy):
        folder = real_evidence() / name
        at = json.loads((folder / "case.json").read_text())["at"]
        return self.assert_accepted(self.verify(folder, "--offline", "--at", at, "--policy",
                                                self.write({"version": 1, **policy})))

    def assert_claims_nothing(self, verdict):
        self.assertIn("nothing more", verdict["message"])
        self.assertIn("prove nothing", " ".join(verdict["warnings"]))

    def test_rtmrs_need_mrtd(self):
        name = "tdx/v4-uptodate"
        claims = self.accept(name)["claims"]
        rtmrs = {"1": claims["rtmr1"]}
        self.assert_claims_nothing(self.accept(name, rtmrs=rtmrs))
        verdict = self.accept(name, rtmrs=rtmrs, measurements=claims["mr_td"])
        self.assertIn(CLAIM, verdict["message"])

    def test_azure_pcrs_need_the_launch_measurement(self):
        name = "azure/snp-milan-v3-a"
        pcrs = json.loads((real_evidence() / name / "pcrs.json").read_text())["sha256"]
        self.assert_claims_nothing(self.accept(name, pcrs={"0": pcrs["0"]}))

    def test_nitro_s_pcr_0_is_its_launch_measurement(self):
        name = "nitro/nitrotpm"
        pcrs = self.accept(name)["claims"]["pcrs"]
        self.assertIn(CLAIM, self.accept(name, pcrs={"0": pcrs["0"]})["message"])
