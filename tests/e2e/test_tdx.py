"""cc-verify on quotes and event logs from real TDX hardware, beyond test_corpus.py."""
import base64
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from stand_ins import Pcs

VERIFY = Path(os.environ["CC_BIN"], "cc-verify")
EVIDENCE = Path(os.environ.get("CC_SHARED", "/nonexistent"), "evidence")
PLAIN = EVIDENCE / "tdx/v4-uptodate"
LOGGED = EVIDENCE / "tdx-ccel/bare-metal-with-quote"


def expected(case):
    return json.loads((case / "case.json").read_text())


@unittest.skipUnless(PLAIN.is_dir(), "CC_SHARED does not name a folder with real evidence")
class TdxTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_json(self, *arguments):
        with tempfile.TemporaryDirectory() as cache:
            done = subprocess.run([VERIFY, *arguments, "--json"], capture_output=True, timeout=120,
                                  env={**os.environ, "XDG_CACHE_HOME": cache, "no_proxy": "*"})
        self.assertTrue(done.stdout, done.stderr)
        return done.returncode, json.loads(done.stdout)

    def verify(self, case, *arguments, evidence=None, collateral=None):
        return self.run_json(evidence or case / "evidence.bin", "--at", expected(case)["at"],
                             "--collateral", collateral or next(case.glob("collateral*")),
                             "--offline", *arguments)

    def write(self, name, contents):
        path = self.scratch / name
        path.write_text(json.dumps(contents))
        return path

    def assert_outcome(self, case, status, verdict):
        want = expected(case)
        self.assertEqual((verdict["verdict"], verdict["reason"]), (want["verdict"], want["reason"]),
                         verdict["message"])
        self.assertEqual(status, 0 if want["verdict"] == "accept" else 1)
        self.assertEqual((verdict["kind"], verdict["simulated"]), ("tdx", False))
        if want["claims"]:
            self.assertEqual({name: verdict["claims"][name] for name in want["claims"]},
                             want["claims"])
        else:
            self.assertFalse(verdict["claims"])

    def test_show_replays_a_log_alone(self):
        for case in sorted(EVIDENCE.glob("tdx-ccel/*/")):
            with self.subTest(case.name):
                want = expected(case)
                want = {**want["replay"], "events": want["events"], "log_bytes": want["log_bytes"]}
                status, shown = self.run_json("show", case / "eventlog.bin")
                self.assertEqual((status, shown["kind"]), (0, "tdx-ccel"))
                self.assertEqual({name: shown["claims"][name] for name in want}, want)
                self.assertEqual(len(shown["claims"]["event_list"]), want["events"])

    def test_a_log_alone_is_never_accepted(self):
        status, verdict = self.run_json(LOGGED / "eventlog.bin", "--offline")
        self.assertEqual((status, verdict["reason"]), (1, "malformed"))
        self.assertIn("--event-log", verdict["message"])

    def test_show_decodes_without_judging(self):
        case = EVIDENCE / "tdx-ccel/bare-metal-other-log"
        want = expected(case)
        status, shown = self.run_json("show", case / "evidence.bin",
                                      "--event-log", case / "eventlog.bin")
        self.assertEqual(status, 0)
        for name in want["claims"].keys() - {"tcb_status", "advisory_ids"}:
            self.assertEqual(shown["claims"][name], want["claims"][name])
        self.assertEqual(shown["claims"]["event_log"]["rtmr2"], want["replay"]["rtmr2"])

    def test_a_quote_and_its_log_in_json(self):
        for case in LOGGED, EVIDENCE / "tdx-ccel/bare-metal-other-log":
            with self.subTest(case.name):
                evidence = self.write("evidence.json", {
                    "quote": base64.b64encode((case / "evidence.bin").read_bytes()).decode(),
                    "cc_eventlog": base64.b64encode((case / "eventlog.bin").read_bytes()).decode()})
                self.assert_outcome(case, *self.verify(case, evidence=evidence))

    def test_a_copy_of_configfs_tsm(self):
        quote = base64.b64encode((PLAIN / "evidence.bin").read_bytes()).decode()
        evidence = self.write("tsm.json", {"provider": "tdx_guest", "outblob": quote})
        self.assert_outcome(PLAIN, *self.verify(PLAIN, evidence=evidence))

    def test_a_log_of_another_form_is_said_to_be_unchecked(self):
        quote = "0x" + (PLAIN / "evidence.bin").read_bytes().hex()
        evidence = self.write("hex.json", {"quote": quote, "cc_eventlog": None, "event_log": "[]"})
        status, verdict = self.verify(PLAIN, evidence=evidence)
        self.assert_outcome(PLAIN, status, verdict)
        self.assertIn('"event_log" was not checked', " ".join(verdict["warnings"]))

    def test_the_collateral_of_many_platforms_and_years_in_one_folder(self):
        pile = self.scratch / "pile"
        chosen = [EVIDENCE / "tdx" / name for name in
                  ("v4-module-version-0", "v4-uptodate", "v4-aged-to-outofdate", "v5-uptodate",
                   "v4-preproduction-root")]
        for case in chosen:
            shutil.copytree(case / "collateral", pile / case.name, copy_function=shutil.copyfile)
            (pile / case.name).chmod(0o700)
        for case in chosen:
            with self.subTest(case.name):
                self.assert_outcome(case, *self.verify(case, collateral=pile))

    def fetch(self, case, *arguments):
        pcs = Pcs().start(self)
        pcs.put_folder(case / "collateral")
        return pcs, self.run_json(case / "evidence.bin", "--at", expected(case)["at"],
                                  "--pcs-url", pcs.url, *arguments)

    def test_only_what_is_missing_or_stale_is_fetched(self):
        for given, wanted in ((None, ["RootCA", "pckcrl", "/tcb", "/qe/"]), ("v4-uptodate", []),
                              ("derived-no-pck-crl", ["pckcrl"]),
                              ("derived-only-pck-crl-expired", ["pckcrl"]),
                              ("derived-only-signer-expired", ["/tcb"])):
            with self.subTest(given):
                flags = ["--collateral", EVIDENCE / "tdx" / given / "collateral"] if given else []
                pcs, result = self.fetch(PLAIN, *flags)
                self.assert_outcome(PLAIN, *result)
                self.assertEqual([item for item in ("RootCA", "pckcrl", "/tcb", "/qe/")
                                  if pcs.count(item)], wanted)

    def test_the_service_is_not_trusted(self):
        for name in ("derived-pck-crl-edited", "derived-qe-identity-edited",
                     "derived-tcb-info-edited", "derived-only-pck-crl-expired",
                     "derived-only-signer-expired"):
            with self.subTest(name):
                case = EVIDENCE / "tdx" / name
                self.assert_outcome(case, *self.fetch(case)[1])

    def test_a_forged_quote_causes_no_request(self):
        case = EVIDENCE / "tdx/derived-body-bit"
        pcs, result = self.fetch(case)
        self.assert_outcome(case, *result)
        self.assertEqual(pcs.requests, [])


if __name__ == "__main__":
    unittest.main()
