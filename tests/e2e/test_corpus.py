"""cc-verify on every case of real evidence: the verdict, the reason and the claims."""
import json
import os
import subprocess
import unittest
from pathlib import Path

VERIFY = Path(os.environ["CC_BIN"], "cc-verify")
EVIDENCE = Path(os.environ.get("CC_SHARED", "/nonexistent"), "evidence")


def cases(group):
    found = sorted(EVIDENCE.glob(f"{group}/*/case.json"))
    assert found, f"no cases in {EVIDENCE / group}"
    return [(path.parent, json.loads(path.read_text())) for path in found]


def cc_verify(*arguments):
    done = subprocess.run([VERIFY, *arguments, "--json"], capture_output=True, timeout=120)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def verify(folder, case, evidence):
    arguments = [evidence, "--offline", "--at", case["at"], *case["flags"]]
    for collateral in folder.glob("collateral*"):
        arguments += ["--collateral", collateral]
    for key_set in folder.glob("collateral/jwks.json"):
        arguments += ["--root", key_set]
    if evidence != folder and (folder / "eventlog.bin").exists():
        arguments += ["--event-log", folder / "eventlog.bin"]
    return cc_verify(*arguments)


def forms(folder):
    """The case's folder, and each file in it that is the whole evidence."""
    names = ("evidence.bin", "token.json", "as-found.*")
    return [folder] + [path for name in names for path in folder.glob(name)]


@unittest.skipUnless(EVIDENCE.is_dir(), "CC_SHARED does not name a folder with real evidence")
class CorpusTest(unittest.TestCase):
    maxDiff = None

    def assert_claims(self, found, claims):
        self.assertEqual({name: found.get(name, "absent") for name in claims}, claims)

    def assert_verdict(self, case, status, verdict):
        self.assertEqual(verdict["verdict"], case["verdict"], verdict["message"])
        self.assertIn(verdict["reason"], [case["reason"], *case.get("other_reasons", [])],
                      verdict["message"])
        self.assertEqual(status, 0 if case["verdict"] == "accept" else 1)
        self.assertEqual(verdict["kind"], case["kind"].removesuffix("-ccel"))
        self.assertIs(verdict["simulated"], False)
        self.assert_claims(verdict["claims"], case["claims"] or {})

    def check_group(self, group):
        for folder, case in cases(group):
            if case["at"] is None:
                with self.subTest(folder.name):
                    status, shown = cc_verify("show", folder / "eventlog.bin")
                    self.assertEqual(status, 0)
                    self.assert_claims(shown["claims"], case["claims"])
                continue
            for evidence in forms(folder):
                with self.subTest(str(evidence.relative_to(EVIDENCE))):
                    self.assert_verdict(case, *verify(folder, case, evidence))

    def test_snp(self):
        self.check_group("snp")

    def test_tdx(self):
        self.check_group("tdx")

    def test_tdx_shapes(self):
        self.check_group("tdx-shapes")

    def test_tdx_event_logs(self):
        self.check_group("tdx-ccel")

    def test_azure(self):
        self.check_group("azure")

    def test_nitro(self):
        self.check_group("nitro")

    def test_nvidia(self):
        self.check_group("nvidia")

    def test_no_group_is_left_out(self):
        groups = {path.parents[1].name for path in EVIDENCE.glob("*/*/case.json")}
        self.assertEqual(groups - {"snp-measure"},
                         {"snp", "tdx", "tdx-shapes", "tdx-ccel", "azure", "nitro", "nvidia"})
