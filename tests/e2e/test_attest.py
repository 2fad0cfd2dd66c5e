"""cc-attest on a played Azure VM, all the way into cc-verify.

Each run gets an empty --sysroot and a loopback --imds-url, so that it can reach no device or
metadata service of the machine that runs the tests.
"""
import hashlib
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from azure_vm import AzureVm, base64url
from simulated import BIN, Tdx
from stand_ins import Reply

NONCE = "c0ffee" * 8


class AttestTest(unittest.TestCase):
    def boot(self, tee):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.vm = AzureVm(self, self.folder, tee)

    def attest(self, *arguments, status=0, tpm=True, env=None):
        done = subprocess.run(
            [BIN / "cc-attest", "report", "--sysroot", self.folder, "--imds-url", self.vm.imds.url,
             *(["--tcti", self.vm.tcti] if tpm else []), *arguments],
            capture_output=True, text=True, timeout=300, env={**os.environ, **(env or {})})
        self.assertEqual(done.returncode, status, done.stderr)
        if status != 0:
            self.assertEqual(done.stdout, "")
        return done

    def verify(self, evidence, *arguments, status=0):
        done = subprocess.run(
            [BIN / "cc-verify", "-", "--offline", "--json", "--root", self.vm.platform.root,
             *arguments], input=evidence, capture_output=True, text=True, timeout=300)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return json.loads(done.stdout)

    def test_snp(self):
        self.boot("snp")
        event = hashlib.sha256(b"the kernel").digest()
        self.vm.extend(11, event)
        # A proxy would break the request, and must not be used.
        done = self.attest("--nonce", NONCE, env={"http_proxy": self.vm.imds.url, "no_proxy": ""})
        self.assertEqual(done.stderr,
                         f"cc-attest: snp evidence from azure-vtpm, with report data {NONCE}\n")
        self.assertEqual([request.target for request in self.vm.imds.requests],
                         ["/metadata/THIM/amd/certification"])
        verdict = self.verify(done.stdout, "--report-data", NONCE)
        self.assertEqual((verdict["kind"], verdict["simulated"], verdict["claims"]["nonce"]),
                         ("azure-snp", True, NONCE))
        self.assertIn(hashlib.sha256(bytes(32) + event).hexdigest(),
                      json.dumps(verdict["claims"]["pcrs"]))
        self.verify(done.stdout, "--report-data", "00" + NONCE[2:], status=1)

    def test_tdx(self):
        self.boot("tdx")
        evidence = self.attest("--interface", "azure-vtpm", "--report-data", NONCE).stdout
        verdict = self.verify(evidence, "--report-data", NONCE,
                              "--collateral", self.vm.platform.folder / "collateral.json")
        self.assertEqual(verdict["kind"], "azure-tdx")

    def test_the_default_nonce_is_random_and_shown(self):
        self.boot("snp")
        runs = [self.attest() for _ in range(2)]
        nonces = [done.stderr.split()[-1] for done in runs]
        self.assertNotEqual(*nonces)
        self.verify(runs[0].stdout, "--report-data", nonces[0])

    def test_data_too_long_for_a_quote_goes_into_a_new_report(self):
        self.boot("snp")
        for data in ("a1" * 64, "b2" * 51):
            verdict = self.verify(self.attest("--nonce", data).stdout, "--report-data", data)
            self.assertEqual(verdict["claims"]["user_data"], data.ljust(128, "0"))
        padded = NONCE.ljust(128, "0")
        verdict = self.verify(self.attest("--nonce", padded).stdout, "--report-data", padded)
        self.assertTrue(verdict["claims"]["user_data"].startswith("b2"))

    def test_pcrs_that_change_meanwhile(self):
        self.boot("snp")
        events = [bytes(32)] * 2
        self.vm.after_quote = lambda: events and self.vm.extend(10, events.pop())
        self.verify(self.attest().stdout)
        self.vm.after_quote = lambda: self.vm.extend(10, bytes(32))
        self.assertIn("PCRs changed", self.attest(status=1).stderr)

    def test_snp_does_without_the_metadata_service(self):
        self.boot("snp")
        for fault in (Reply(404), Reply(body=b"[]"), Reply(body=b'{"vcekCert": "none"}')):
            self.vm.imds.fail("", fault, times=1)
            done = self.attest()
            self.assertIn("the VCEK is left out", done.stderr)
        self.assertEqual(self.verify(done.stdout, status=1)["reason"], "collateral-missing")
        self.verify(done.stdout, "--collateral", self.vm.platform.folder)

    def test_tdx_needs_a_quote_for_its_own_report(self):
        self.boot("tdx")
        other = json.dumps({"quote": base64url(Tdx().evidence.read_bytes())}).encode()
        for fault, message in ((Reply(404), "HTTP 404"), (Reply(body=b'{"quote": ""}'), "version"),
                               (Reply(body=other), "other report data")):
            self.vm.imds.fail("", fault, times=1)
            self.assertIn(message, self.attest(status=3).stderr)
        self.vm.imds.fail("", Reply(503), times=1)
        self.attest()

    def test_elsewhere_no_service_is_asked(self):
        self.boot("snp")
        message = self.attest(status=1, tpm=False).stderr
        self.assertRegex(message, "not a confidential VM.*/dev/tpmrm0: No such file")
        self.vm.write_report(b"something else")
        self.assertIn("paravisor's report", self.attest(status=1).stderr)
        self.vm.remove_report()
        self.assertRegex(self.attest(status=1).stderr, "Nor is it an Azure.*0x01400001")
        for interface in ("sev-guest", "configfs-tsm", "tdx-guest"):
            self.attest("--interface", interface, status=1)
        self.assertEqual(self.vm.imds.requests, [])

    def test_wrong_usage(self):
        self.boot("snp")
        for *arguments, message in (
                ("--nonce", "abc", "found 3 characters"), ("--nonce", "00" * 65, "1 to 64 bytes"),
                ("--nonce", "", "1 to 64 bytes"), ("--nonce", "zz", "hex"),
                ("--nonce", "01", "--report-data", "02", "only once"), ("--nonce", "needs a value"),
                ("--interface", "sgx", "no interface"), ("--vmpl", "4", "--vmpl"),
                ("--tcti", "", "empty"), ("--imds-url", "ftp://127.0.0.1", "--imds-url must be"),
                ("--bogus", "not an option"), ("more", "expected the command")):
            self.assertIn(message, self.attest(*arguments, status=2).stderr)
        self.assertIn("Example:", self.attest("--help").stdout)


if __name__ == "__main__":
    unittest.main()
