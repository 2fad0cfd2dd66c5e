"""cc-verify on Azure, Nitro and NVIDIA evidence: show, bench, other forms, and hostile sizes."""
import base64
import json
import shutil
import struct
import subprocess

from verify_case import VERIFY, VerifyCase, real_evidence

ONE_OF_EACH_KIND = ("azure/snp-genoa-v3", "azure/tdx-v4", "nitro/nitrotpm", "nvidia/blackwell-590",
                    "nvidia/nras-hopper-8-gpus")


class RealEvidence(VerifyCase):
    def case(self, name):
        """A copy of the case's folder, what it expects, and the flags to judge it with."""
        folder = shutil.copytree(real_evidence() / name, self.new_path(),
                                 copy_function=shutil.copyfile)
        folder.chmod(0o700)
        case = json.loads((folder / "case.json").read_text())
        roots = [f"--root={keys}" for keys in folder.glob("collateral/jwks.json")]
        return folder, case, ["--offline", "--at", case["at"], *roots]

    def test_show_gives_the_claims_unverified(self):
        for name in ONE_OF_EACH_KIND:
            with self.subTest(name):
                folder, case, _ = self.case(name)
                status, shown = self.verify("show", folder)
                self.assertEqual((status, shown["kind"], shown["verified"]),
                                 (0, case["kind"], False))
                self.assertEqual({key: shown["claims"][key] for key in case["claims"]},
                                 case["claims"])

    def test_bench_counts_the_signatures_of_each_kind(self):
        for name, warm_signatures in zip(ONE_OF_EACH_KIND, (2, 2, 1, 1, 9)):
            with self.subTest(name):
                folder, case, flags = self.case(name)
                status, figures = self.verify("bench", folder, *flags)
                self.assertEqual((status, figures["kind"], figures["warm_signatures"]),
                                 (0, case["kind"], warm_signatures))
                self.assertGreaterEqual(figures["cold_signatures"], warm_signatures)

    def test_the_challenge_of_each_kind_is_its_nonce(self):
        for name in ONE_OF_EACH_KIND:
            with self.subTest(name):
                folder, _, flags = self.case(name)
                nonce = self.verify("show", folder).verdict["claims"]["nonce"]
                self.assert_accepted(self.verify(folder, *flags, "--report-data", nonce))
                self.assert_rejected(self.verify(folder, *flags, "--report-data", "01" * 32),
                                     "binding", nonce)

    def test_an_azure_folder_is_whole_and_consistent(self):
        folder, _, flags = self.case("azure/tdx-v4")
        (folder / "nonce.hex").write_text("00\n")
        self.assert_rejected(self.verify(folder, *flags), "binding", "nonce.hex")
        (folder / "nonce.hex").unlink()
        self.assert_accepted(self.verify(folder, *flags))
        for name in ("td-quote.bin", "pcrs.json", "quote.sig", "quote.msg"):
            (folder / name).unlink()
            self.assert_rejected(self.verify(folder, *flags), "malformed", name)

    def test_a_damaged_vtpm_quote_is_refused(self):
        folder, _, flags = self.case("azure/snp-genoa-v3")
        quote = (folder / "quote.msg").read_bytes()
        for damaged in (b"", quote[:-1], quote + b"\0", quote[:-38] + b"\xff" + quote[-37:]):
            (folder / "quote.msg").write_bytes(damaged)
            self.assert_rejected(self.verify(folder, *flags), "malformed", "TPMS_ATTEST")

    def test_gpu_lists_of_other_tools_are_read(self):
        folder, case, flags = self.case("nvidia/hopper-550")
        report = (folder / "evidence.bin").read_bytes()
        chain = base64.b64encode((folder / "collateral/chain.pem").read_bytes()).decode()
        entry = {"arch": "HOPPER", "nonce": "00" * 32, "certificate": chain,
                 "evidence": base64.b64encode(report).decode()}
        for form in ([entry], {"evidences": [entry]}, {"evidence_list": [entry]},
                     {"device_evidence_list": [{**entry, "evidence": report.hex()}]}):
            verdict = self.assert_accepted(self.verify(self.write(form), *flags))
            self.assertEqual(verdict["claims"]["nonce"], case["claims"]["nonce"])
            self.assertIs(verdict["claims"]["measurements_appraised"], False)


class HostileSizes(VerifyCase):
    def peak_mb(self, evidence):
        """Python's own size would count towards a child that it forks, so time(1) is between."""
        report = self.new_path()
        subprocess.run(["time", "-q", "-f", "%M", "-o", report, VERIFY, evidence, "--offline"],
                       capture_output=True, timeout=120)
        return int(report.read_text()) / 1024

    def test_declared_sizes_and_depths_are_refused_in_little_memory(self):
        def cose(payload):
            return (bytes.fromhex("8444a1013822a05a") + struct.pack(">I", len(payload)) + payload
                    + b"\x58\x60" + bytes(96))

        def hcl(size, runtime_data):
            return b"HCLA" + bytes(1212) + struct.pack("<5I", 0, 1, 2, 1, size) + runtime_data

        def part(text):
            return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

        wide = part('{"alg":"ES384","kid":"k","eat_nonce":"%s","x":[%s{}]}'
                    % ("00" * 32, "{}," * 2000))
        token = f"{wide}.{wide}.AA"
        inputs = {
            "a huge array": bytes.fromhex("849a08000000"),
            "a huge array in the payload": cose(bytes.fromhex("a161789a08000000")),
            "a deep payload": cose(b"\xa1\x61x" + b"\x81" * 16000),
            "a long payload": cose(b"\x81" * 4000000),
            "declared runtime data": hcl(2**32 - 1, b"{}"),
            "long runtime data": hcl(4000000, b"[" * 4000000),
            "a huge record": b"\x11\xe0\x01\xff" + bytes(33) + b"\x11\x60\0\0" + b"\xff" * 4,
            "many GPUs": [{"certificate": 0}] * 30000,
            "a long token": [["JWT", "A" * 4000000], {"GPU-0": ""}],
            "wide tokens": [["JWT", token], {str(i): token for i in range(32)}],
        }
        # The sanitizers' own memory is not the program's, so it is what an input adds that counts.
        idle_mb = self.peak_mb(self.write(b"\x84"))
        for name, contents in inputs.items():
            with self.subTest(name):
                evidence = self.write(contents)
                self.assert_rejected(self.verify(evidence, "--offline"), "malformed")
                self.assertLess(self.peak_mb(evidence) - idle_mb, 48)
