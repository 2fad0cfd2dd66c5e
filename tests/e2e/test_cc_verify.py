"""The cc-verify command, on a simulated SEV-SNP platform."""
import base64
import json
import os
import random
import shutil
import struct
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path
from urllib.parse import quote

from stand_ins import Kds, Reply

BIN = Path(os.environ["CC_BIN"]).resolve()
REAL = Path(os.environ.get("CC_SHARED", "/nonexistent"), "evidence/snp/milan-v2-author-key-crl")
MEASUREMENT = bytes(range(32)).hex() + "00" * 16
REPORT_DATA = bytes(range(0x40, 0x60)).hex()
HOST_DATA = bytes(range(0x80, 0xA0)).hex()
TRUSTED = ("--root", "root.pem", "--offline")


def wrapped(text, end="\n"):
    return (end.join(textwrap.wrap(text, 64)) + end).encode()


def b64(data):
    return base64.b64encode(data).decode()


def table_of(body, spans):
    """A certificate table whose entries are the (start, length) spans of `body`."""
    guid = bytes.fromhex("63da758de6644564adc5f4b93be8accd")
    head = 24 * (len(spans) + 1)
    return b"".join(guid + struct.pack("<II", head + start, length)
                    for start, length in spans) + bytes(24) + body


class Fixture(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.platform = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        subprocess.run([BIN / "write-snp-evidence", cls.platform], check=True)

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(self.platform, self.folder, dirs_exist_ok=True)
        self.evidence = self.read("report.bin") + self.read("table.bin")
        self.write("evidence", self.evidence)

    def read(self, name):
        return (self.folder / name).read_bytes()

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        return name

    def cc_verify(self, *arguments, **options):
        environment = {**os.environ, "XDG_CACHE_HOME": str(self.folder / "cache"), "no_proxy": "*"}
        return subprocess.run([BIN / "cc-verify", *arguments], cwd=self.folder, env=environment,
                              capture_output=True, timeout=120, **options)

    def verdict(self, status, reason, *arguments, saying="", **options):
        done = self.cc_verify(*arguments, "--json", **options)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        verdict = json.loads(done.stdout)
        self.assertEqual((verdict["verdict"], verdict["reason"]),
                         ("reject" if status else "accept", reason), verdict["message"])
        self.assertIn(saying, verdict["message"])
        return verdict

    def accepts(self, *arguments, **options):
        return self.verdict(0, None, *arguments, **options)

    def rejects(self, reason, *arguments, **options):
        return self.verdict(1, reason, *arguments, **options)


class CommandTest(Fixture):
    def test_json_object(self):
        verdict = self.accepts("verify", "evidence", *TRUSTED, saying="no measurement was expected")
        self.assertEqual(list(verdict), ["verdict", "reason", "message", "kind", "simulated",
                                         "claims", "checks", "warnings"])
        self.assertEqual((verdict["kind"], verdict["simulated"]), ("snp", True))
        self.assertEqual(verdict["claims"]["measurement"], MEASUREMENT)

    def test_checklist(self):
        text = self.cc_verify("evidence", *TRUSTED, "--host-data", "ff").stdout.decode()
        self.assertRegex(text, r"^snp evidence \(simulated\)\n  ok +chain")
        self.assertRegex(text, f"FAIL +host-data\nREJECT .binding.: .*{HOST_DATA}, expected ff")

    def test_simulated_evidence_needs_its_root(self):
        verdict = self.rejects("chain", "evidence", "--offline", "--collateral", "root.pem",
                               saying="--root")
        self.assertTrue(verdict["simulated"])

    def test_expected_values(self):
        right = {"--measurement": MEASUREMENT.upper(), "--report-data": "0x" + REPORT_DATA,
                 "--host-data": HOST_DATA}
        self.accepts("evidence", *TRUSTED, *[word for pair in right.items() for word in pair])
        self.accepts("evidence", *TRUSTED, "--measurement", "11" * 48, "--measurement", MEASUREMENT)
        self.rejects("policy", "evidence", *TRUSTED, "--measurement", "11" * 48)
        self.rejects("binding", "evidence", *TRUSTED, "--report-data", REPORT_DATA[:-2])
        self.rejects("binding", "evidence", *TRUSTED, "--event-log", "crl.der")

    def test_policy_file(self):
        text = json.dumps({"version": 1, "measurements": ["AB" * 48]}, indent=1)
        self.write("policy", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        self.rejects("policy", "evidence", *TRUSTED, "--policy", "policy", saying="ab" * 48)
        self.accepts("evidence", *TRUSTED, "--policy", "policy", "--measurement", MEASUREMENT)

    def test_wrong_usage(self):
        self.write("typo.json", {"version": 1, "measurments": []})
        for arguments, saying in [
            ([], "name the evidence"),
            (["evidence", "other"], "one piece of evidence"),
            (["absent"], "absent"),
            (["evidence", "--frobnicate"], "--frobnicate"),
            (["evidence", "--allow"], "--allow"),
            (["evidence", "--at"], "needs a value"),
            (["evidence", "--at", "noon"], "--at"),
            (["evidence", "--measurement", ""], "48 bytes"),
            (["evidence", "--measurement", "abcd"], "48 bytes"),
            (["evidence", "--report-data", ""], "--report-data"),
            (["evidence", "--host-data", "aa", "--host-data", "bb"], "twice"),
            (["evidence", "--allow-vmpl", "4"], "0 to 3"),
            (["evidence", "--allow-tcb", "OutOfDate,Revoked"], "'Revoked'"),
            (["evidence", "--collateral", "absent"], "absent"),
            (["evidence", "--collateral", "report.bin"], "found no certificate"),
            (["evidence", "--root", "vcek.der"], "self-signed"),
            (["evidence", "--policy", "typo.json"], "unknown key 'measurments'"),
            (["evidence", "--policy", "report.bin"], "not valid JSON"),
        ]:
            with self.subTest(arguments):
                done = self.cc_verify("--offline", *arguments)
                self.assertEqual((done.returncode, done.stdout), (2, b""))
                self.assertIn(saying, done.stderr.decode())

    def test_only_verify_takes_a_manifest(self):
        for command in ["bench"], ["show"], ["fetch", "--output", "bundle"]:
            done = self.cc_verify(*command, "evidence", *TRUSTED, "--manifest", "release")
            self.assertEqual(done.returncode, 2)
            self.assertIn(b"only verify takes --manifest", done.stderr)

    def test_help(self):
        for command in [], ["verify"], ["show"], ["bench"]:
            done = self.cc_verify(*command, "--help")
            self.assertEqual(done.returncode, 0)
            self.assertIn(b"Example:", done.stdout)

    def test_output_that_cannot_be_written_is_no_success(self):
        with open("/dev/full", "wb") as full:
            done = subprocess.run([BIN / "cc-verify", "evidence", *TRUSTED], cwd=self.folder,
                                  stdout=full, stderr=subprocess.PIPE)
        self.assertEqual(done.returncode, 2)

    def test_show_does_not_judge(self):
        self.write("forged", self.evidence[:0x90] + b"\xff" + self.evidence[0x91:])
        shown = json.loads(self.cc_verify("show", "forged", "--json").stdout)
        self.assertEqual((shown["kind"], shown["verified"]), ("snp", False))
        self.assertEqual(shown["claims"]["measurement"], "ff" + MEASUREMENT[2:])
        self.assertRegex(self.cc_verify("show", "forged").stdout.decode(),
                         r"NOT VERIFIED\n(.*\n)+  product +Genoa\n")
        self.assertEqual(self.cc_verify("show", "root.pem").returncode, 1)

    def test_bench(self):
        figures = json.loads(self.cc_verify("bench", "evidence", *TRUSTED, "--json").stdout)
        for name in "cold_ms", "cold_floor_ms", "warm_ms", "warm_floor_ms":
            self.assertGreater(figures[name], 0)
        self.assertEqual((figures["cold_signatures"], figures["warm_signatures"]), (5, 1))
        self.assertEqual(self.cc_verify("bench", "evidence", "--offline").returncode, 1)


class InputTest(Fixture):
    def test_forms_of_evidence(self):
        data, report, table = self.evidence, self.read("report.bin"), self.read("table.bin")
        chain = self.read("chain.pem").decode()
        for name, contents in {
            "padded": data + bytes(4096),
            "hex": data.hex().encode(),
            "hex in capitals with 0x": b"0x" + data.hex().upper().encode() + b"\n",
            "hex with spaces": data.hex(" ").encode(),
            "hex with CRLF and a BOM": b"\xef\xbb\xbf" + wrapped(data.hex(), "\r\n"),
            "base64": wrapped(b64(data)),
            "base64url": base64.urlsafe_b64encode(data).rstrip(b"="),
            "quoted base64": json.dumps(b64(data)).encode(),
            "base64 in UTF-16": wrapped(b64(data), "\r\n").decode().encode("utf-16"),
            "configfs": {"provider": "sev_guest\n", "outblob": b64(report), "auxblob": b64(table)},
            "wrapped": {"evidence": {"attestation_report": list(report), "cert_chain": {
                "vcek": b64(self.read("vcek.der")), "issuers": chain}}},
        }.items():
            with self.subTest(name):
                self.accepts(self.write("form", contents), *TRUSTED)

    def test_standard_input(self):
        self.accepts("-", *TRUSTED, input=self.evidence)

    def test_the_device_s_whole_response(self):
        header = bytes(4) + (1184).to_bytes(28, "little")
        self.write("response", (header + self.read("report.bin")).ljust(4000, b"\0"))
        self.accepts("response", *TRUSTED, "--collateral", "table.bin")

    def test_folder(self):
        self.write("case/evidence.bin", self.read("report.bin"))
        self.write("case/collateral/deeper/a.txt", self.read("table.bin"))
        self.write("case/collateral/README", b"[notes]\nNot collateral.")
        os.mkfifo(self.folder / "case/collateral/pipe")
        self.accepts("case", *TRUSTED)
        self.rejects("malformed", ".", *TRUSTED, saying="the folder has no evidence.bin")

    def test_forms_of_crl(self):
        crl = self.read("crl-revoking.der")
        pem = b"-----BEGIN X509 CRL-----\n" + wrapped(b64(crl)) + b"-----END X509 CRL-----\n"
        for name, contents in {
            "DER": crl,
            "padded DER": crl + bytes(100),
            "DER after a certificate": self.read("vcek.der") + crl,
            "hex": wrapped(crl.hex()),
            "base64": wrapped(b64(crl)),
            "PEM": pem,
            "PEM as Windows saves it": b"\xef\xbb\xbfThe CRL:\r\n" + pem.replace(b"\n", b"\r\n"),
            "indented PEM": textwrap.indent(pem.decode(), "    ").encode(),
            "PEM on one line": pem.replace(b"\n", b" "),
            "percent-encoded PEM": quote(pem).encode(),
            "deep in JSON": {"a": [1, {"b": "x", "c": [crl.hex()]}]},
        }.items():
            with self.subTest(name):
                self.rejects("chain", "evidence", *TRUSTED, "--collateral",
                             self.write("form", contents), saying="revoked")

    def test_a_damaged_crl_is_not_passed_over(self):
        crl = self.read("crl-revoking.der")
        for contents in (crl[:-1], crl.hex()[:-1].encode(), crl[:8] + bytes(8) + crl[16:],
                         b"-----BEGIN X509 CRL-----\n" + wrapped(b64(crl))):
            self.write("collateral/crl", contents)
            self.rejects("malformed", "evidence", *TRUSTED, "--collateral", "collateral")

    def test_malformed_evidence(self):
        report = self.read("report.bin")
        for contents, saying in [
            (b"", "empty"),
            (random.Random(1).randbytes(2000), "no known kind"),
            (report[:-1], "1184"),
            (report + b"junk", "certificate table"),
            (report + bytes(24) + b"junk", "certificate table"),
            (report + self.read("table.bin")[:-1], "certificate table"),
            (b"\x06" + report[1:], "version 6"),
            (report.hex().encode()[:-1], "odd number"),
            ({"hello": 1}, "no known shape"),
            ({"attestation_report": {"version": 2}}, "guest_svn"),
            (b'{"attestation_report": "", "attestation_report": ""}', "duplicate"),
        ]:
            with self.subTest(saying):
                self.rejects("malformed", self.write("bad", contents), *TRUSTED, saying=saying)

    def test_a_table_is_parsed_only_once(self):
        table, crl = self.read("table.bin"), self.read("crl.der")
        for saying, bad in {"another table": table_of(table, [(0, len(table))]),
                            "overlap": table_of(crl, [(0, len(crl))] * 32)}.items():
            with self.subTest(saying):
                self.write("bad", self.read("report.bin") + bad)
                self.rejects("malformed", "bad", *TRUSTED, saying=saying)
                self.rejects("malformed", "evidence", *TRUSTED, "--collateral",
                             self.write("bad", bad), saying=saying)

    def test_the_entries_of_a_table_share_one_limit(self):
        crl = self.read("crl.der")
        for entry in (b"".join(crl[:-2] + struct.pack("<H", n) for n in range(600)),
                      json.dumps({"keys": [{}] * 20000}).encode()):
            for count, saying in (1, "VCEK"), (2, "more collateral than the limit"):
                spans = [(n * len(entry), len(entry)) for n in range(count)]
                table = table_of(entry * count, spans)
                done = self.cc_verify(self.write("bad", self.read("report.bin") + table), *TRUSTED)
                self.assertIn(saying, done.stdout.decode())

    def test_links_do_not_multiply_a_folder(self):
        self.write("case/evidence.bin", self.evidence)
        self.write("case/collateral/0", b"?" * (3 << 20))
        self.accepts("case", *TRUSTED)
        for name in "12":
            (self.folder / "case/collateral" / name).symlink_to("0")
        self.rejects("malformed", "case", *TRUSTED, saying="over 8 MiB")

    def test_a_pipe_in_a_folder_is_not_waited_for(self):
        self.write("case/evidence.bin", self.evidence)
        for name in "collateral", "collateral.json":
            os.mkfifo(self.folder / "case" / name)
        self.accepts("case", *TRUSTED)

    def peak_memory_mb(self, *arguments):
        """As the program's own parent sees it, since a child of Python starts at Python's size."""
        done = subprocess.run(["/usr/bin/time", "-qf", "%M", BIN / "cc-verify", *arguments],
                              cwd=self.folder, capture_output=True, timeout=120)
        self.assertEqual(done.returncode, 1, done.stdout + done.stderr)
        self.assertIn(b"REJECT (malformed)", done.stdout)
        return int(done.stderr) / 1024

    def test_oversized_and_deep_input(self):
        with open(self.folder / "huge", "wb") as huge:
            huge.truncate(1 << 33)
        sanitized = b"libasan" in (BIN / "cc-verify").read_bytes()
        key_sets = [{"keys": [{}] * 30000, "n": n} for n in range(3)]
        for arguments in [
            ["huge"],
            ["/dev/zero"],
            ["evidence", "--collateral", "huge"],
            [self.write("deep", b"[" * 4_000_000)],
            [self.write("wide", b"[" + b"{}," * 1_300_000 + b"{}]")],
            [self.write("widest-allowed", {"attestation_report": "", "more": [{}] * 49_000})],
            ["evidence", *[word for n, keys in enumerate(key_sets)
                           for word in ("--collateral", self.write(f"keys{n}", keys))]],
        ]:
            with self.subTest(arguments):
                peak_mb = self.peak_memory_mb(*arguments, "--offline")
                self.assertTrue(sanitized or peak_mb < 64, peak_mb)


class KdsTest(Fixture):
    """Which collateral is asked for, and when. test_collateral.py has the service's faults."""

    def setUp(self):
        super().setUp()
        self.kds = Kds().start(self)
        chip = self.evidence[0x1A0:0x1E0].hex()
        self.kds.put(f"/vcek/v1/Genoa/{chip}?blSPL=12&teeSPL=0&snpSPL=30&ucodeSPL=91",
                     self.read("vcek.der"))
        self.kds.put("/vcek/v1/Genoa/cert_chain", self.read("chain.pem"))
        self.kds.put("/vcek/v1/Genoa/crl", self.read("crl.der"))
        self.online = ("--root", "root.pem", "--kds-url", self.kds.url, "--timeout", "1")

    def test_a_bare_report(self):
        self.assertEqual(self.accepts("report.bin", *self.online)["warnings"], [])
        self.assertEqual(self.kds.count(), 3)

    def test_a_report_that_names_no_product(self):
        self.assertEqual(self.accepts("report-v2.bin", *self.online)["claims"]["product"], "Genoa")

    def test_a_revoked_ask(self):
        self.kds.put("/vcek/v1/Genoa/crl", self.read("crl-revoking.der"))
        self.rejects("chain", "report.bin", *self.online, saying="revoked")

    def test_no_accept_without_the_crl(self):
        self.kds.fail("/crl", Reply(503))
        self.verdict(3, "collateral-missing", "report.bin", *self.online)

    def test_given_collateral_needs_no_service(self):
        given = ("--collateral", "vcek.der", "--collateral", "chain.pem")
        verdict = self.accepts("report.bin", *self.online, *given)
        self.assertIn("revocation was not checked", verdict["warnings"][0])
        self.assertEqual(self.kds.count(), 0)
        self.write("policy", {"version": 1, "snp": {"require_crl": True}})
        self.accepts("report.bin", *self.online, *given, "--policy", "policy")
        self.assertEqual(self.kds.count("/crl"), 1)

    def test_offline_reads_only_a_cache_that_is_named(self):
        self.accepts("report.bin", *self.online)
        self.rejects("collateral-missing", "report.bin", *self.online, "--offline")
        self.accepts("report.bin", *self.online, "--offline", "--cache-dir",
                     "cache/cc-sandbox/collateral")
        self.assertEqual(self.kds.count(), 3)

    def test_the_service_is_no_root_of_trust(self):
        self.rejects("chain", "report.bin", *self.online[2:], saying="simulated")

    @unittest.skipUnless(REAL.is_dir(), "CC_SHARED does not name a folder with real evidence")
    def test_a_crl_from_the_host_does_not_spare_the_fetch(self):
        guids = {"vcek.der": "63da758de6644564adc5f4b93be8accd",
                 "ask.der": "4ab7b379bbac4fe4a02f05aef327c782",
                 "ark.pem": "c0b406a4a803495297433fb6014cd0ae",
                 "crl.der": "92f81bc358114d3d97ffd19f88dc67ea"}
        entries = items = b""
        for name, guid in guids.items():
            item = (REAL / "collateral" / name).read_bytes()
            entries += bytes.fromhex(guid) + struct.pack("<II", 5 * 24 + len(items), len(item))
            items += item
        self.write("real", (REAL / "evidence.bin").read_bytes() + entries + bytes(24) + items)
        at = ("--at", json.loads((REAL / "case.json").read_text())["at"])
        self.accepts("real", *at, "--offline")
        self.kds.fail("/crl", Reply(503))
        self.verdict(3, "collateral-missing", "real", *at, *self.online[2:])
