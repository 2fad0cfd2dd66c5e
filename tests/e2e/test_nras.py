"""Answers of NRAS as evidence, and asking a loopback stand-in to appraise real GPU reports."""
import base64
import json
import time

from nras_stand_in import ABSENT, ATTEST, KEYS, Nras, Signer, encode_part
from stand_ins import HANG, Reply, cut, cut_unannounced
from verify_case import VerifyCase, real_evidence

NONCE = "5a" * 32
OVERALL = "x-nvidia-overall-att-result"


class NrasCase(VerifyCase):
    def setUp(self):
        super().setUp()
        self.signer = Signer(self.folder, "key-1")
        self.keys = self.write({"keys": [self.signer.jwk]})


class Tokens(NrasCase):
    def check(self, answer, *flags):
        return self.verify(self.write(answer), "--offline", "--root", self.keys, *flags)

    def check_claims(self, *flags, gpu=None, **options):
        return self.check(self.signer.answer(NONCE, [{}, gpu or {}], **options), *flags)

    def test_a_pass_is_accepted_for_its_own_nonce(self):
        verdict = self.assert_accepted(self.check_claims("--report-data", NONCE))
        self.assertEqual(verdict["kind"], "nvidia-nras")
        self.assertTrue(verdict["claims"]["measurements_appraised"])
        self.assert_rejected(self.check_claims("--report-data", "5b" * 32), "binding", NONCE)

    def test_another_kind_may_be_required(self):
        policy = self.write({"version": 1, "kinds": ["snp"]})
        self.assert_rejected(self.check_claims("--policy", policy), "policy", "does not take")

    def test_an_event_log_is_not_passed_over(self):
        self.assert_rejected(self.check_claims("--event-log", self.write(b"log")), "binding",
                             "no registers")

    def test_the_verdict_says_that_it_rests_on_the_given_key_set(self):
        verdict = self.assert_accepted(self.check_claims())
        self.assertIs(verdict["simulated"], False)
        self.assertIn("the key set that you gave as a root, not on a pinned key",
                      str(verdict["warnings"]))

    def test_a_switch_does_not_pass_for_a_gpu(self):
        switch = {"x-nvidia-gpu-driver-version": ABSENT, "x-nvidia-gpu-vbios-version": ABSENT,
                  "x-nvidia-switch-arch-check": True,
                  "x-nvidia-switch-bios-version": "96.10.55.00.01"}
        self.assert_rejected(self.check_claims(gpu=switch), "policy", "NVSwitch")

    def test_a_key_set_among_the_collateral_is_not_trusted(self):
        answer = self.write(self.signer.answer(NONCE, [{}]))
        self.assert_rejected(self.verify(answer, "--offline", "--collateral", self.keys),
                             "collateral-missing", "--root")

    def test_only_a_key_of_the_set_signs(self):
        stranger = Signer(self.folder, "key-2")
        self.assert_rejected(self.check(stranger.answer(NONCE, [{}])), "chain", "key-2")
        posing = stranger.answer(NONCE, [{}], header={"kid": "key-1", "jwk": stranger.jwk})
        self.assert_rejected(self.check(posing), "signature", "overall token")

    def test_each_gpu_token_is_signed_too(self):
        stranger = Signer(self.folder, "key-2")
        stranger.kid = "key-1"
        answer = stranger.answer(NONCE, [{}])
        answer[0][1] = self.signer.sign(self.claims_of(answer[0][1]))
        self.assert_rejected(self.check(answer), "signature", "GPU-0 token")

    @staticmethod
    def claims_of(token):
        return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))

    def test_a_changed_payload_is_refused(self):
        answer = self.signer.answer(NONCE, [{}], overall={OVERALL: False})
        header, _, signature = answer[0][1].split(".")
        forged = encode_part({**self.claims_of(answer[0][1]), OVERALL: True})
        answer[0][1] = f"{header}.{forged}.{signature}"
        self.assert_rejected(self.check(answer), "signature", "overall token")

    def test_the_header_names_es384_and_a_key(self):
        for header in ({"alg": "none"}, {"alg": "HS384"}, {"kid": ABSENT}, {"kid": "\x1b[2J"},
                       {"crit": ["b64"], "b64": False}):
            with self.subTest(header):
                self.assert_rejected(self.check_claims(header=header), "malformed", "ES384")

    def test_the_issuer_is_nras(self):
        other = {"iss": "LOCAL_GPU_VERIFIER"}
        self.assert_rejected(self.check_claims(overall=other), "chain", "issuer")
        self.assert_rejected(self.check_claims(gpu=other), "chain", "issuer")

    def test_a_token_is_valid_from_nbf_until_before_exp(self):
        answer = self.signer.answer(NONCE, [{}], issued=1767225600)
        self.assert_rejected(self.check(answer, "--at", "2025-12-31T23:59:59Z"), "expired")
        self.assert_accepted(self.check(answer, "--at", "2026-01-01T00:00:00Z"))
        self.assert_accepted(self.check(answer, "--at", "2026-01-01T00:59:59Z"))
        self.assert_rejected(self.check(answer, "--at", "2026-01-01T01:00:00Z"), "expired")
        self.assert_rejected(self.check_claims(gpu={"nbf": 1, "exp": 2}), "expired")
        self.assert_rejected(self.check_claims(overall={"exp": ABSENT}), "malformed", "exp")
        self.assert_rejected(self.check_claims(overall={"exp": -2**63}), "malformed", "dates")

    def test_gpu_tokens_cannot_be_swapped_added_or_dropped(self):
        overall, tokens = self.signer.answer(NONCE, [{"ueid": "1"}, {"ueid": "2"}])
        foreign = self.signer.answer(NONCE, [{"ueid": "3"}])[1]["GPU-0"]
        for changed in ({**tokens, "GPU-1": foreign}, {**tokens, "GPU-2": foreign},
                        {"GPU-0": tokens["GPU-0"]}):
            self.assert_rejected(self.check([overall, changed]), "binding", "overall token")
        self.assert_rejected(self.check(self.signer.answer(NONCE, [])), "malformed", "1 to 32")

    def test_a_failure_is_refused_and_explained(self):
        chain = "x-nvidia-gpu-attestation-report-cert-chain"
        revoked = {"x-nvidia-cert-status": "valid", "x-nvidia-cert-ocsp-status": "revoked"}
        for gpu, text in (({}, "no cause"),
                          ({"measres": "fail"}, "GPU-1: measurements differ"),
                          ({"x-nvidia-gpu-driver-rim-fetched": False}, "driver-rim-fetched"),
                          ({chain: revoked}, chain),
                          ({"x-nvidia-error-details": {"message": "NO_RIM"}}, "NO_RIM")):
            self.assert_rejected(self.check_claims(gpu=gpu, overall={OVERALL: False}), "policy",
                                 text)
        for result in (ABSENT, "true", 1):
            self.assert_rejected(self.check_claims(overall={OVERALL: result}), "policy")

    def test_each_gpu_must_pass_whatever_the_overall_result(self):
        for gpu in ({"measres": "fail"}, {"measres": ABSENT}, {"secboot": False},
                    {"secboot": None}):
            self.assert_rejected(self.check_claims(gpu=gpu), "policy", "GPU-1")

    def test_a_debuggable_gpu_needs_permission(self):
        for status in ("enabled", ABSENT):
            self.assert_rejected(self.check_claims(gpu={"dbgstat": status}), "debug")
        self.assert_accepted(self.check_claims("--allow-debug", gpu={"dbgstat": "enabled"}))

    def test_sizes_are_limited(self):
        overall, tokens = self.signer.answer(NONCE, [{}])
        crowd = {f"GPU-{i}": tokens["GPU-0"] for i in range(33)}
        self.assert_rejected(self.check([overall, crowd]), "malformed", "1 to 32")
        self.assert_rejected(self.check_claims(gpu={"x": "x" * 200000}), "malformed", "256 KiB")
        deep = json.loads("[" * 100 + "]" * 100)
        self.assert_rejected(self.check_claims(gpu={"x": deep}), "malformed", "GPU-1")


class Service(NrasCase):
    def setUp(self):
        super().setUp()
        self.cases = real_evidence() / "nvidia"
        self.nras = Nras(self.signer).start(self)

    def ask(self, *flags, case="hopper-550"):
        return self.verify(self.cases / case, "--nras-url", self.nras.url, *flags)

    def entry(self, case):
        files = {"evidence": "evidence.bin", "certificate": "collateral/chain.pem"}
        return {key: base64.b64encode((self.cases / case / name).read_bytes()).decode()
                for key, name in files.items()}

    def assert_unreachable(self, result):
        self.assertEqual(result.status, 3, result)
        self.assertEqual(result.verdict["verdict"], "reject")
        self.assertFalse(result.verdict["claims"]["measurements_appraised"])

    def test_real_reports_are_sent_as_they_are_and_appraised(self):
        for case in ("hopper-550", "blackwell-590"):
            verdict = self.assert_accepted(self.ask("--root", self.keys, case=case))
            self.assertTrue(verdict["claims"]["measurements_appraised"])
            self.assertNotIn("not appraised", str(verdict["warnings"]))
            sent, = json.loads(self.nras.requests[-1].body)["evidence_list"]
            self.assertEqual(sent["evidence"], self.entry(case)["evidence"])
        self.assertEqual(self.nras.count(KEYS), 0)

    def test_several_gpus_go_in_one_request(self):
        # The only two real reports with one nonce are of different architectures.
        self.nras.any_architecture = True
        evidence = self.write([self.entry("hopper-550"), self.entry("blackwell-575")])
        result = self.verify(evidence, "--nras-url", self.nras.url)
        self.assertEqual(len(self.assert_accepted(result)["claims"]["gpus"]), 2)
        self.assertEqual(self.nras.count(ATTEST), 1)

    def test_the_served_key_set_is_cached_and_follows_a_rotation(self):
        self.assert_accepted(self.ask())
        self.assert_accepted(self.ask())
        self.assertEqual((self.nras.count(ATTEST), self.nras.count(KEYS)), (2, 1))
        self.nras.signer = Signer(self.folder, "key-2")
        self.assert_accepted(self.ask())
        self.assertEqual(self.nras.count(KEYS), 2)

    def test_keys_of_one_address_are_not_trusted_for_another(self):
        cache = ("--cache-dir", self.new_path())
        self.assert_accepted(self.ask(*cache))
        answer = self.write(self.signer.answer(NONCE, [{}]))
        self.assert_accepted(self.verify(answer, "--offline", *cache, "--nras-url", self.nras.url))
        self.assert_rejected(self.verify(answer, "--offline", *cache), "collateral-missing")

    def test_a_given_key_set_overrules_the_served_one(self):
        self.nras.signer = Signer(self.folder, "key-2")
        self.assert_rejected(self.ask("--root", self.keys), "chain", "key-2")
        self.assertEqual(self.nras.count(KEYS), 0)

    def test_a_report_that_fails_here_is_not_sent(self):
        self.assert_rejected(self.ask(case="derived-flipped-bit"), "signature")
        self.assert_rejected(self.ask("--report-data", NONCE), "binding")
        self.assertEqual(self.nras.requests, [])

    def test_offline_a_report_is_accepted_unappraised(self):
        cache, named = ("--cache-dir", self.new_path()), ("--nras-url", self.nras.url)
        for flags in ((), cache, named, cache + named):
            with self.subTest(flags):
                result = self.verify(self.cases / "hopper-550", "--offline", *flags)
                self.assertIn("not appraised", str(self.assert_accepted(result)["warnings"]))
        self.assertEqual(self.nras.requests, [])

    def test_the_verdict_says_whose_served_key_set_it_rests_on(self):
        for evidence in (self.cases / "hopper-550", self.write(self.signer.answer(NONCE, [{}]))):
            verdict = self.assert_accepted(self.verify(evidence, "--nras-url", self.nras.url))
            self.assertIn(f"the key set from {self.nras.url}, not on a pinned key",
                          str(verdict["warnings"]))

    def test_nras_is_asked_only_when_named(self):
        result = self.verify(self.cases / "hopper-550", "--proxy", self.nras.url, "--timeout", "1")
        self.assertIn("not appraised", str(self.assert_accepted(result)["warnings"]))
        self.assertEqual(self.nras.requests, [])

    def test_the_answer_is_about_our_nonce(self):
        self.nras.overall = {"eat_nonce": NONCE}
        self.assert_rejected(self.ask(), "binding", NONCE)

    def test_the_answer_is_about_our_gpu(self):
        for claim in ("ueid", "x-nvidia-gpu-driver-version", "x-nvidia-gpu-vbios-version"):
            for value in ("1", ABSENT):
                self.nras.gpu = {claim: value}
                result = self.ask()
                self.assert_rejected(result, "binding", "one token for each GPU")
                self.assertFalse(result.verdict["claims"]["measurements_appraised"])
        self.nras.gpu = {}
        self.nras.extra_gpus = [{"ueid": "1"}]
        self.assert_rejected(self.ask(), "binding", "one token for each GPU")

    def test_a_failed_appraisal_is_a_reject(self):
        self.nras.overall = {OVERALL: False}
        self.nras.gpu = {"ueid": ABSENT, "x-nvidia-error-details": {"message": "NO_RIM"}}
        self.assert_rejected(self.ask(), "policy", "NO_RIM")
        self.nras.fail(ATTEST, Reply(400, b'{"message": "INVALID_EVIDENCE"}'))
        self.assert_rejected(self.ask(), "policy", "INVALID_EVIDENCE")

    def test_the_services_clock_may_be_a_little_ahead(self):
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self.nras.clock_ahead_s = 30
        self.assert_accepted(self.ask("--at", at))
        self.nras.clock_ahead_s = 301
        self.assert_rejected(self.ask("--at", at), "expired")

    def test_a_passing_fault_is_retried(self):
        for fault in (Reply(429, headers={"Retry-After": "1"}), Reply(503), cut):
            before = self.nras.count(ATTEST)
            self.nras.fail(ATTEST, fault, times=1)
            self.assert_accepted(self.ask())
            self.assertEqual(self.nras.count(ATTEST), before + 2)

    def test_an_address_without_the_service_is_a_reject(self):
        for path in (KEYS, ATTEST):
            self.nras.fail(path, Reply(404))
            self.assert_rejected(self.ask(), "collateral-missing", path)

    def test_a_lasting_fault_is_never_an_accept(self):
        for path in (KEYS, ATTEST):
            for fault in (Reply(429), Reply(500), HANG, cut, cut_unannounced,
                          Reply(body=b"<html>"), Reply(body=b"[]")):
                with self.subTest(path=path, fault=fault):
                    self.nras.recover()
                    self.nras.fail(path, fault)
                    self.assert_unreachable(self.ask("--timeout", "1", "--cache-dir",
                                                     self.new_path()))
        self.nras.stop()
        self.assert_unreachable(self.ask("--timeout", "1"))
