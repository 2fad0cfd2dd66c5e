"""cc-verify against loopback stand-ins for the vendors' services."""
import hashlib
import json
import os
import subprocess
import threading
import time
import unittest
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from nras_stand_in import ATTEST, KEYS, Nras, Signer
from service_case import ACCEPTED, RECORD_HEAD, REJECTED, UNREACHABLE, USAGE, ServiceTest
from simulated import Snp, Tdx
from stand_ins import HANG, Kds, Pcs, Reply, cut, cut_unannounced
from verify_case import real_evidence

HOUR, DAY = 3600, 86400


def days_from_now(days):
    return (datetime.now(timezone.utc) + timedelta(days=days)).strftime("%Y-%m-%dT%H:%M:%SZ")


def forged(reply):
    """Changes a signed bit or the signature, and leaves the reply well-formed."""
    if reply.body.startswith(b"{"):
        return replace(reply, body=reply.body.replace(b'"tcbEvaluationDataNumber":1',
                                                      b'"tcbEvaluationDataNumber":2'))
    return replace(reply, body=reply.body[:-1] + bytes([reply.body[-1] ^ 1]))


class EachService:
    """ITEM is part of one item's URL, ITEMS counts them all, and CRL names the revoking one."""

    def test_the_cache_answers_from_then_on(self):
        offline = ["--offline", "--cache-dir", self.cache.parent]
        self.assertEqual(self.verify(REJECTED, *offline)["reason"], "collateral-missing")
        self.assertEqual(self.service.count(), 0)
        first = self.verify(ACCEPTED)
        self.assertEqual(len(self.replies()), self.ITEMS)
        asked = self.service.count()
        self.assertEqual(self.verify(ACCEPTED), first)
        self.age_cache(HOUR)
        self.assertEqual(self.verify(ACCEPTED, *offline), first)
        self.assertEqual(self.service.count(), asked)

    def test_404_is_a_reject_and_is_not_remembered(self):
        self.service.fail(self.ITEM, Reply(404), times=1)
        verdict = self.verify(REJECTED)
        self.assertEqual(verdict["reason"], "collateral-missing")
        self.assertIn("HTTP 404", verdict["message"])
        self.assertEqual(self.service.count(self.ITEM), 1)
        self.verify(ACCEPTED)

    def test_429_is_retried(self):
        self.service.fail(self.ITEM, Reply(429, headers={"Retry-After": "1"}), times=1)
        self.verify(ACCEPTED)
        self.assertEqual(self.service.count(self.ITEM), 2)

    def test_a_long_retry_after_binds_later_runs_too(self):
        self.service.fail(self.ITEM, Reply(429, headers={"Retry-After": "120"}), times=1)
        for _ in range(2):
            self.assertIn("HTTP 429", self.verify(UNREACHABLE)["message"])
        self.assertEqual(self.service.count(self.ITEM), 1)
        self.age_cache(120)
        self.verify(ACCEPTED)

    def test_5xx_is_retried_three_times(self):
        self.service.fail(self.ITEM, Reply(503), times=4)
        self.service.fail(self.ITEM, Reply(500), times=1)
        self.assertIn("HTTP 503", self.verify(UNREACHABLE)["message"])
        self.assertEqual(self.service.count(self.ITEM), 4)
        self.verify(ACCEPTED)

    def test_a_silent_service_times_out(self):
        self.service.fail("", HANG)
        self.assertIn("timed out", self.verify(UNREACHABLE, "--timeout", "1")["message"])

    def test_a_cut_reply_is_retried(self):
        self.service.fail(self.ITEM, cut, times=1)
        self.verify(ACCEPTED)
        self.assertEqual(self.service.count(self.ITEM), 2)

    def test_nonsense_is_an_outage_and_is_not_cached(self):
        for fault in (cut_unannounced, Reply(body=b"<html>Sign in to the Wi-Fi</html>"), Reply()):
            self.service.fail(self.ITEM, fault, times=1)
            self.assertIn("makes no sense", self.verify(UNREACHABLE)["message"])
            self.assertEqual(self.replies(self.ITEM), [])
        self.verify(ACCEPTED)

    def test_a_forged_reply_is_a_reject_and_is_not_cached(self):
        for item in (self.ITEM, self.CRL):
            self.service.fail(item, forged, times=1)
            self.assertIn(self.verify(REJECTED)["reason"], ("chain", "signature"))
            self.assertEqual(self.replies(item), [])
            self.verify(ACCEPTED)
            for path in self.replies():
                path.unlink()

    def test_a_corrupt_cache_is_fetched_again(self):
        self.verify(ACCEPTED)
        other = self.replies(self.CRL)[0].read_bytes()
        path, = self.replies(self.ITEM)
        good = path.read_bytes()
        for count, bad in enumerate((b"", good[:-1], good[:-9] + b"\xff" + good[-8:], other,
                                     good.replace(b" 1\n", b" 2\n", 1), bytes(2 << 20)), start=2):
            path.write_bytes(bad)
            self.verify(ACCEPTED)
            self.assertEqual(self.service.count(self.ITEM), count)
        for path in self.cache.iterdir():
            path.write_bytes(b"garbage")
        self.service.stop()
        self.verify(UNREACHABLE)

    def test_the_cache_is_not_trusted(self):
        self.verify(ACCEPTED)
        path, = self.replies(self.ITEM)
        body = self.service.answer(next(r for r in self.service.requests if self.ITEM in r.target))
        fields = path.read_bytes()[len(RECORD_HEAD) + 32:].replace(body.body, forged(body).body)
        path.write_bytes(RECORD_HEAD + hashlib.sha256(fields).digest() + fields)
        self.verify(ACCEPTED)
        self.assertEqual(self.service.count(self.ITEM), 2)

    def test_an_outage_is_survived_until_the_cache_expires(self):
        self.verify(ACCEPTED)
        self.service.stop()
        self.age_cache(2 * HOUR)
        self.assert_warns("a refresh failed")
        self.verify(UNREACHABLE, "--at", days_from_now(31))

    def test_a_refresh_brings_a_revocation(self):
        self.verify(ACCEPTED)
        self.revoked().publish(self.service)
        self.age_cache(HOUR)
        self.assertIn("revoked", self.verify(REJECTED)["message"])
        self.service.stop()
        self.assertIn("revoked", self.verify(REJECTED)["message"])

    def test_a_failed_refresh_keeps_the_cache_and_is_tried_once_a_minute(self):
        self.verify(ACCEPTED)
        self.age_cache(HOUR)
        for count, fault in enumerate((Reply(503), Reply(404), forged), start=2):
            self.service.fail(self.CRL, fault, times=1)
            self.assert_warns("a refresh failed")
            self.assert_warns("a refresh failed")
            self.assertEqual(self.service.count(self.CRL), count)
            self.age_cache(60)
        self.assertNotIn("refresh", " ".join(self.verify(ACCEPTED)["warnings"]))

    def assert_one_fetch_each(self):
        targets = [request.target for request in self.service.requests]
        self.assertCountEqual(targets, set(targets))
        self.assertEqual(len(self.replies()), self.ITEMS)

    def test_100_threads_cause_one_fetch(self):
        self.service.fail(self.ITEM, lambda proper: time.sleep(1) or proper)
        self.assertEqual(self.in_threads(), {"accept"})
        self.assert_one_fetch_each()

    def test_100_processes_cause_one_fetch(self):
        started = threading.Event()
        self.service.fail("", lambda proper: started.wait() and proper, times=1)
        command = self.verify_command("--timeout", "600")
        processes = [subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL)
                     for _ in range(100)]
        started.set()
        self.assertEqual([process.wait() for process in processes], [ACCEPTED] * 100)
        self.assert_one_fetch_each()

    def test_a_bundle_verifies_offline(self):
        for name in ("from the service", "from the cache"):
            bundle = self.scratch / name
            done = self.run_command(self.verify_command("--output", bundle, command="fetch"), 0)
            self.assertIn(name, done.stdout)
            self.verify(ACCEPTED, "--offline", "--collateral", bundle)
        self.assertEqual(len(self.replies()), self.ITEMS)
        self.env["XDG_CACHE_HOME"] = str(self.scratch / "another machine")
        self.service.stop()
        self.verify(ACCEPTED, "--offline", "--collateral", bundle)
        self.run_command(self.verify_command("--output", bundle, command="fetch"), UNREACHABLE)


class KdsTest(EachService, ServiceTest):
    ITEM, CRL, ITEMS = "blSPL", "/crl", 3

    def setUp(self):
        super().setUp()
        self.service = Kds().start(self)
        self.platform = Snp()
        self.platform.publish(self.service)

    def revoked(self):
        return Snp(revoked=True)

    def test_a_forged_chain_is_not_cached(self):
        def with_another_signature(reply):
            body = bytearray(reply.body)
            at = body.rindex(b"\n", 0, body.index(b"\n-----END")) - 1
            body[at] = b"AB"[body[at] == ord("A")]
            return replace(reply, body=bytes(body))

        self.service.fail("cert_chain", with_another_signature, times=1)
        self.assertEqual(self.verify(REJECTED)["reason"], "chain")
        self.assertEqual(self.replies("cert_chain"), [])
        self.verify(ACCEPTED)

    def test_turin_has_a_short_id_and_an_fmc(self):
        self.platform = Snp("Turin")
        self.platform.publish(self.service)
        self.verify(ACCEPTED)

    def test_429_without_retry_after(self):
        self.service.fail(self.ITEM, Reply(429), times=1)
        self.verify(ACCEPTED)

    def test_certificates_are_not_refreshed_with_the_crl(self):
        self.verify(ACCEPTED)
        self.age_cache(29 * DAY)
        self.verify(ACCEPTED)
        self.assertEqual((self.service.count(self.ITEM), self.service.count(self.CRL)), (1, 2))


class PcsTest(EachService, ServiceTest):
    ITEM, CRL, ITEMS = "/tcb?", "/pckcrl", 4

    def setUp(self):
        super().setUp()
        self.service = Pcs().start(self)
        self.platform = Tdx()
        self.platform.publish(self.service)

    def revoked(self):
        return Tdx(revoked=True)

    def test_expired_collateral_from_the_service_is_a_reject(self):
        verdict = self.verify(REJECTED, "--at", days_from_now(31))
        self.assertEqual(verdict["reason"], "expired")

    def test_an_older_crl_cannot_undo_a_revocation(self):
        self.revoked().publish(self.service)
        self.verify(REJECTED)
        Tdx(age_minutes=120).publish(self.service)
        self.age_cache(HOUR)
        self.assertIn("revoked", self.verify(REJECTED)["message"])
        self.assertEqual(self.service.count(self.CRL), 2)

    def refresh_with(self, **publication):
        Tdx(**publication).publish(self.service)
        self.age_cache(HOUR)
        return self.verify(ACCEPTED)

    def assert_cached_evaluation(self, number):
        for item in (self.ITEM, "/qe/identity"):
            path, = self.replies(item)
            self.assertRegex(path.read_bytes(), rb'"tcbEvaluationDataNumber":%d\b' % number)

    def test_the_higher_evaluation_stays_whatever_its_date(self):
        Tdx(evaluation=100, age_minutes=60).publish(self.service)
        self.verify(ACCEPTED)
        verdict = self.refresh_with(evaluation=99, age_minutes=30)
        self.assert_cached_evaluation(100)
        self.assertIn("offers an older one", str(verdict["warnings"]))
        self.refresh_with(evaluation=101, age_minutes=90)
        self.assert_cached_evaluation(101)

    def test_what_is_about_to_expire_is_refreshed_early(self):
        Tdx(age_minutes=30 * 24 * 60 - 20).publish(self.service)
        self.verify(ACCEPTED)
        self.platform.publish(self.service)
        self.age_cache(HOUR // 2)
        self.verify(ACCEPTED)
        self.assertEqual(self.service.count(self.ITEM), 2)

    def test_a_record_from_the_future_is_refreshed(self):
        self.verify(ACCEPTED)
        self.age_cache(-DAY)
        self.verify(ACCEPTED)
        self.assertEqual(self.service.count(self.ITEM), 2)

    def test_an_error_names_the_request_id(self):
        self.service.fail(self.ITEM, Reply(410, headers={"Request-ID": "4b1d\x1b[2J"}))
        self.assertIn("HTTP 410, request id 4b1d?[2J", self.verify(REJECTED)["message"])


class TransportTest(ServiceTest):
    """What does not depend on the service. The stand-in here is a PCCS."""

    def setUp(self):
        super().setUp()
        self.platform = Tdx()
        self.service = self.start_pccs()

    def start_pccs(self, certificate=None):
        pccs = Pcs(pccs=True).start(self, certificate)
        self.platform.publish(pccs)
        return pccs

    def test_a_pccs_by_the_url_that_intels_tools_use(self):
        self.verify(ACCEPTED, url=self.service.url + "/sgx/certification/v4/")
        self.assertEqual(self.service.count(), 4)

    def test_a_mirror_under_a_prefix(self):
        answer = self.service.answer
        self.service.answer = lambda request: answer(
            request._replace(path=request.path.removeprefix("/mirror/intel")))
        self.verify(ACCEPTED, url=self.service.url + "/mirror/intel")
        self.assertEqual(self.service.count("/mirror/intel/"), 4)

    def test_tls_is_verified(self):
        pem = self.scratch / "server.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=pccs", "-addext",
                        "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem],
                       check=True, capture_output=True)
        self.service = self.start_pccs(pem)
        self.assertIn("CA file", self.verify(UNREACHABLE)["message"])
        self.assertEqual(self.service.count(), 0)
        self.verify(ACCEPTED, "--ca-file", pem)

    def test_a_proxy_by_option_or_environment(self):
        proxy = self.start_pccs()
        self.verify(ACCEPTED, "--proxy", proxy.url)
        self.env["http_proxy"] = proxy.url
        self.age_cache(HOUR)
        self.verify(ACCEPTED)
        self.assertEqual((proxy.count(self.service.url), self.service.count()), (8, 0))
        self.age_cache(HOUR)
        self.verify(ACCEPTED, "--proxy", "")
        self.assertEqual((proxy.count(), self.service.count()), (8, 4))

    def test_no_error_holds_a_password(self):
        address = self.service.url.removeprefix("http://")
        for status, arguments, url in (
                (USAGE, [], f"http://me:hunter2@{address}"),
                (UNREACHABLE, ["--proxy", f"gopher://me:hunter2@{address}"], None),
                (UNREACHABLE, ["--proxy", f"http://me:hunter2@{address}x"], None)):
            done = self.run_command(self.verify_command(*arguments, url=url), status)
            self.assertNotIn("hunter2", done.stdout + done.stderr)

    def test_bad_urls(self):
        address = self.service.url.removeprefix("http://")
        for url in (address, f"file://{self.scratch}", f"http://{address}/?a", "http://",
                    f"http://{address}/\r\nX: y", f"http://{address}/{'a' * 1024}"):
            self.assertIn("URL", self.run_command(self.verify_command(url=url), USAGE).stderr)

    def test_redirects_are_not_followed(self):
        self.service.fail("/tcb?", Reply(302, headers={"Location": self.service.url + "/moved"}))
        self.assertIn("redirects are not followed", self.verify(UNREACHABLE)["message"])
        self.assertEqual(self.service.count("/moved"), 0)

    def test_size_limits(self):
        for part, fault in (("body", Reply(body=bytes(2 << 20), announce_length=False)),
                            ("header", Reply(headers={f"X-{i}": "x" * 999 for i in range(70)}))):
            self.service.fail("/tcb?", fault, times=1)
            self.assertIn(f"{part} is over the limit", self.verify(UNREACHABLE)["message"])

    def test_waiters_share_a_failure(self):
        self.service.fail("", lambda _: time.sleep(3) or Reply(403))
        lines = self.in_threads()
        self.assertEqual((len(lines), self.service.count()), (1, 1))
        self.assertIn("HTTP 403", lines.pop())

    def test_a_killed_fetcher_leaves_no_lock(self):
        asked = threading.Event()
        self.service.fail("", lambda _: asked.set(), times=1)
        with subprocess.Popen(self.verify_command("--timeout", "600"), env=self.env) as process:
            asked.wait(300)
            self.assertIn("waiting for another fetch",
                          self.verify(UNREACHABLE, "--timeout", "1")["message"])
            process.kill()
        self.verify(ACCEPTED)

    def test_a_cache_that_cannot_be_made_is_only_a_warning(self):
        (self.scratch / "cc-sandbox").write_text("a file")
        self.assert_warns("not being cached")

    def test_a_cache_that_others_can_write_is_not_read(self):
        self.verify(ACCEPTED)
        self.cache.chmod(0o777)
        self.assert_warns("other users can write")
        self.assertEqual(self.service.count("/tcb?"), 2)

    def test_a_full_cache_drops_its_oldest_replies(self):
        self.cache.mkdir(0o700, parents=True)
        for number in range(16384):
            (self.cache / f"{number:064x}").touch()
        oldest = self.cache / f"{77:064x}"
        os.utime(oldest, (1, 1))
        self.verify(ACCEPTED)
        self.assertEqual(len(list(self.cache.glob("?" * 64))), 16384)
        self.assertFalse(oldest.exists())

    def test_fetch_judges_the_evidence_but_not_the_policy(self):
        fetch = self.verify_command("--output", self.scratch / "bundle", command="fetch")
        done = self.run_command([*fetch, "--report-data", "01"], 0)
        self.assertIn("would refuse", done.stderr)
        Tdx(revoked=True).publish(self.service)
        self.age_cache(HOUR)
        self.assertIn("revoked", self.run_command(fetch, REJECTED).stderr)

    def test_fetch_needs_a_folder_to_write_to(self):
        done = self.run_command(self.verify_command(command="fetch"), USAGE)
        self.assertIn("--output", done.stderr)
        onto_a_file = self.verify_command("--output", self.platform.root, command="fetch")
        self.run_command(onto_a_file, USAGE)


class NrasTest(ServiceTest):
    """What sets NRAS apart in transport. test_nras.py has its tokens and its faults."""

    def setUp(self):
        super().setUp()
        self.service = Nras(Signer(self.scratch, "key-1")).start(self)
        self.evidence = self.scratch / "token.json"
        self.evidence.write_text(json.dumps(self.service.signer.answer("5a" * 32, [{}])))

    def verify_command(self, *arguments, url=None):
        return self.command(self.evidence, "--nras-url", url or self.service.url, *arguments)

    def threads_arguments(self):
        return [self.evidence, self.service.url]

    def test_100_threads_cause_one_fetch_of_the_key_set(self):
        self.service.fail(KEYS, lambda proper: time.sleep(1) or proper)
        self.assertEqual(self.in_threads(), {"accept"})
        self.assertEqual([request.path for request in self.service.requests], [KEYS])

    def test_100_threads_cause_one_fetch_of_a_rotated_key_set(self):
        self.verify(ACCEPTED)
        self.service.signer = Signer(self.scratch, "key-2")
        self.evidence.write_text(json.dumps(self.service.signer.answer("5a" * 32, [{}])))
        self.service.fail(KEYS, lambda proper: time.sleep(1) or proper)
        self.assertEqual(self.in_threads(), {"accept"})
        self.assertEqual(self.service.count(KEYS), 2)

    def test_the_key_set_outlasts_an_outage_by_a_day_at_most(self):
        self.verify(ACCEPTED)
        self.service.fail(KEYS, Reply(403))
        self.age_cache(DAY - HOUR)
        self.assert_warns("a refresh failed")
        self.age_cache(HOUR)
        self.verify(UNREACHABLE)

    def test_a_damaged_key_set_is_noticed_though_nobody_signs_it(self):
        self.verify(ACCEPTED)
        path, = self.replies(KEYS)
        path.write_bytes(path.read_bytes().replace(b'{"keys": [', b'{"keys":\t['))
        self.verify(ACCEPTED)
        self.assertEqual(self.service.count(KEYS), 2)

    def test_plain_http_stays_on_this_machine(self):
        offline = ["--offline", "--cache-dir", self.scratch]
        for url in ("http://nras.invalid", "http://127.0.0.1.invalid"):
            done = self.run_command(self.verify_command(*offline, url=url), USAGE)
            self.assertIn("must be https", done.stderr)
        proxy = Kds().start(self)
        self.verify(ACCEPTED, "--proxy", proxy.url)
        self.assertEqual(proxy.count(), 0)

    def test_the_service_key_goes_with_appraisals_alone(self):
        self.evidence = real_evidence() / "nvidia/hopper-550"
        self.env["CC_NRAS_KEY"] = "nvapi-hunter2"
        self.verify(ACCEPTED)
        self.assertEqual({r.path: r.headers["Authorization"] for r in self.service.requests},
                         {ATTEST: "Bearer nvapi-hunter2", KEYS: None})
        self.service.fail(ATTEST, Reply(401))
        self.assertIn("set CC_NRAS_KEY", self.verify(UNREACHABLE)["message"])
        self.env["CC_NRAS_KEY"] = "hunter2\r\nX-Smuggled: yes"
        self.assertNotIn("hunter2", self.run_command(self.verify_command(), USAGE).stderr)


class RealEvidenceTest(ServiceTest):
    def accepted_cases(self, group):
        for path in sorted(real_evidence().glob(f"{group}/*/case.json")):
            case = json.loads(path.read_text())
            if case["verdict"] == "accept" and not case["flags"]:
                yield path.parent, case

    def assert_fetches_and_verifies(self, folder, case, *arguments):
        given = [folder / "evidence.bin", "--at", case["at"], *arguments]
        bundle = self.scratch / folder.name
        self.run_command(self.command("fetch", *given, "--output", bundle), 0)
        self.run_command(self.command(*given, "--offline", "--collateral", bundle), ACCEPTED)

    def test_intel(self):
        cases = list(self.accepted_cases("tdx"))
        self.assertTrue(cases)
        for number, (folder, case) in enumerate(cases):
            with self.subTest(folder.name):
                self.service = Pcs(pccs=number % 2).start(self)
                self.service.put_folder(folder / "collateral")
                self.assert_fetches_and_verifies(folder, case)

    def start_kds(self):
        self.service = Kds().start(self)
        self.service.put_folder(real_evidence() / "amd-kds")

    def test_amd_vceks(self):
        """The recorded CRLs are too old for most cases. With the chains given, none is fetched."""
        self.start_kds()
        chains = [word for chain in real_evidence().glob("amd-kds/vcek/v1/*/cert_chain")
                  for word in ("--collateral", chain)]
        cases = [(folder, case) for folder, case in self.accepted_cases("snp")
                 if any(folder.glob("collateral/vcek*"))]
        self.assertTrue(cases)
        for folder, case in cases:
            with self.subTest(folder.name):
                self.assert_fetches_and_verifies(folder, case, *chains)

    def test_a_genoa_report_that_names_no_product_is_looked_for_only_once(self):
        self.start_kds()
        folder = real_evidence() / "snp/genoa-v2-plain"
        command = self.command(folder / "evidence.bin", "--at", "2024-07-25",
                               "--collateral", real_evidence() / "amd-kds/vcek/v1/Genoa/cert_chain")
        for _ in range(2):
            self.run_command(command, ACCEPTED)
            self.assertEqual(self.service.count("blSPL"), 2)


if __name__ == "__main__":
    unittest.main()
