"""cc-verify measure, cc-verify manifest and kernels/assemble-release."""

import json
import os
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import efi_files

ROOT = Path(__file__).resolve().parents[2]
CC_VERIFY = Path(os.environ["CC_BIN"]) / "cc-verify"
EVIDENCE = Path(os.environ.get("CC_SHARED", "/nonexistent")) / "evidence"
needs_corpus = unittest.skipUnless(EVIDENCE.is_dir(), "NO REAL EVIDENCE: CC_SHARED is not set")
METADATA = 0x800  # In the stand-in firmware.


def cc_verify(*arguments):
    return subprocess.run([CC_VERIFY, *map(str, arguments)], capture_output=True, text=True)


def patched(contents, offset, layout, *values):
    result = bytearray(contents)
    struct.pack_into(layout, result, offset, *values)
    return bytes(result)


class ReleaseTest(unittest.TestCase):
    """Starts with a small release for simulation."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.release = self.folder / "release"
        self.release.mkdir()
        self.write("release/kernel", efi_files.program() + b"production")
        self.write("release/kernel-sim", efi_files.program())
        self.write("release/initramfs", b"an initramfs")
        self.write("cmdline", b"quiet panic=-1\n")
        self.succeeds(self.write_manifest())

    def write(self, name, contents):
        (self.folder / name).write_bytes(contents)
        return self.folder / name

    def read(self, name):
        return (self.release / name).read_bytes()

    def write_manifest(self, *extra):
        cmdline = self.folder / "cmdline"
        return cc_verify("manifest", self.release, "--cmdline-file", cmdline, *extra)

    def check(self):
        return cc_verify("manifest", self.release, "--check")

    def manifest(self):
        return json.loads(self.read("manifest.json"))

    def add_firmware(self):
        self.write("release/firmware-snp", self.read("firmware-sim-snp"))
        self.write("release/firmware-tdx", self.read("firmware-sim-tdx"))
        self.succeeds(self.write_manifest())

    def succeeds(self, result):
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def fails(self, result, status, text):
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        self.assertIn(text, result.stderr)

    def measure(self, tee, *extra, firmware=None, kernel=None):
        firmware = self.read(f"firmware-sim-{tee}") if firmware is None else firmware
        kernel = efi_files.program() if kernel is None else kernel
        return cc_verify("measure", "--json", "--tee", tee, "--firmware",
                         self.write("firmware", firmware), "--kernel", self.write("kernel", kernel),
                         *extra)


@needs_corpus
class Corpus(unittest.TestCase):
    def test_every_snp_case(self):
        cases = sorted(EVIDENCE.glob("snp-measure/*/case.json"))
        self.assertGreaterEqual(len(cases), 18)
        for path in cases:
            case = json.loads(path.read_text())
            for cpu in "vcpu_type", "vcpu_sig":
                arguments = []
                for key in "firmware", "kernel", "initrd":
                    arguments += [f"--{key}", path.parent / case[key]] if case[key] else []
                for key in "cmdline", "vcpus", "guest_features", "vmm", cpu:
                    if case[key] is not None:
                        arguments += ["--" + key.replace("_", "-"), case[key]]
                with self.subTest(case=path.parent.name, cpu=cpu):
                    result = cc_verify("measure", *arguments)
                    expected = (0, case["measurement"] + "\n") if case["measurement"] else (1, "")
                    self.assertEqual((result.returncode, result.stdout), expected, result.stderr)
                    self.assertEqual("no --kernel" in result.stderr, case["kernel"] is None)


class Firmware(ReleaseTest):
    def test_snp_firmware_that_would_not_verify_the_kernel(self):
        good = self.read("firmware-sim-snp")
        table = good.index(struct.pack("<II", 0x810C00, 0x400))
        section = good.index(struct.pack("<III", 0x810000, 0x1000, 0x10))
        for why, firmware in {
            "no table": patched(good, table, "<II", 0, 0),
            "table outside the measured page": patched(good, table, "<I", 0x811C00),
            "table across the page's end": patched(good, table, "<I", 0x810F80),
            "no room in the table": patched(good, table + 4, "<I", 100),
            "no measured page": patched(good, section + 8, "<I", 1),
        }.items():
            with self.subTest(why):
                self.fails(self.measure("snp", firmware=firmware), 1, "would not verify the kernel")

    def test_snp_firmware_under_tdx(self):
        self.fails(self.measure("tdx", firmware=self.read("firmware-sim-snp")), 1, "AmdSev")

    def test_tdx_firmware_whose_code_is_not_measured(self):
        good = self.read("firmware-sim-tdx")
        code = METADATA + 16
        for why, firmware in {
            "not extended": patched(good, code + 28, "<I", 0),
            "added later": patched(good, code + 28, "<I", 3),
            "not at the reset vector": patched(good, code + 8, "<Q", 0xFFFFE000),
            "more code that is not extended": patched(good, code + 32 + 24, "<I", 0),
        }.items():
            with self.subTest(why):
                self.fails(self.measure("tdx", firmware=firmware), 1, "left out of MRTD")

    def test_malformed_firmware(self):
        snp, tdx = self.read("firmware-sim-snp"), self.read("firmware-sim-tdx")
        for tee, firmware, text in [
            ("snp", b"", "not an OVMF image"),
            ("snp", b"x" + snp, "not an OVMF image"),
            ("snp", bytes(8192), "not an OVMF image"),
            ("snp", tdx, "has no SEV-SNP metadata"),
            ("snp", patched(snp, 4096 - 68, "<H", 0), "has the length 0"),
            ("snp", patched(snp, METADATA + 8, "<I", 2), "not ASEV version 1"),
            ("snp", patched(snp, METADATA + 12, "<I", 65), "the limit is 64"),
            ("snp", patched(snp, METADATA + 16, "<I", 0x800001), "not whole pages"),
            ("snp", patched(snp, METADATA + 20, "<I", 0xFFFFF000), "more than 16384 pages"),
            ("snp", patched(snp, METADATA + 24, "<I", 9), "unknown type 0x9"),
            ("snp", bytes(16 << 20) + snp, "larger than the limit"),
            ("tdx", patched(tdx, METADATA + 16, "<I", 1), "section contents"),
            ("tdx", patched(tdx, METADATA + 20, "<I", 256), "measured firmware section"),
        ]:
            with self.subTest(text):
                self.fails(self.measure(tee, firmware=firmware), 1, text)


class Kernel(ReleaseTest):
    def rtmr1(self, kernel):
        return json.loads(self.succeeds(self.measure("tdx", kernel=kernel)))["rtmr1"]

    def test_a_signature_does_not_change_rtmr1_and_other_trailing_bytes_do(self):
        plain = efi_files.program()
        signed = patched(plain, efi_files.OPTIONAL_HEADER + 64, "<I", 0x1234)
        signed = patched(signed, efi_files.OPTIONAL_HEADER + 144, "<II", len(plain), 16) + b"s" * 16
        self.assertEqual(self.rtmr1(signed), self.rtmr1(plain))
        self.assertNotEqual(self.rtmr1(plain + b"s" * 16), self.rtmr1(plain))

    def test_malformed_kernels(self):
        good, optional = efi_files.program(), efi_files.OPTIONAL_HEADER
        for kernel, text in [
            (b"\x7fELF" + bytes(100), "CONFIG_EFI_STUB"),
            (patched(good, 0x3C, "<I", 0xFFFFFFFF), "CONFIG_EFI_STUB"),
            (patched(good, optional, "<H", 0x10B), "not a 64-bit EFI program"),
            (patched(good, 0x46, "<H", 97), "the limit is 96"),
            (patched(good, optional + 60, "<I", 200), "outside the headers"),
            (patched(good, efi_files.SECTION_TABLE + 16, "<II", 2048, 6144), "leave a gap"),
            (patched(good, optional + 148, "<I", 8), "shorter than"),
            (good[:-1], "shorter than"),
        ]:
            with self.subTest(text):
                self.fails(self.measure("tdx", kernel=kernel), 1, text)


class Usage(ReleaseTest):
    def test_mistakes_are_named(self):
        firmware = "--firmware", self.release / "firmware-sim-snp"
        for arguments, text in [
            ((), "either --firmware or --release"),
            (("--bogus",), "--bogus"),
            (("--firmware", self.folder / "absent"), "absent"),
            ((*firmware, "--cmdline", "quiet"), "only with --kernel"),
            ((*firmware, "--vcpus", 0), "--vcpus"),
            ((*firmware, "--vcpu-type", "EPYC-Paris"), "unknown CPU model"),
            ((*firmware, "--vmm", "xen"), "qemu, ec2 or gce"),
            ((*firmware, "--tee", "tdx", "--vmm", "gce"), "SEV-SNP only"),
            (("--release", self.release, "--vcpu-sig", 1), "goes only with"),
            (("--release", self.release), "no firmware for snp"),
        ]:
            with self.subTest(text):
                self.fails(cc_verify("measure", *arguments), 2, text)


class Manifest(ReleaseTest):
    def test_it_lists_what_measure_computes_from_the_files(self):
        self.add_firmware()
        listed = self.manifest()["measurements"]
        for tee in "snp", "tdx", "sim", "sim-tdx":
            firmware = "sim-snp" if tee == "sim" else tee
            kernel = "kernel-sim" if "sim" in tee else "kernel"
            for vcpus in 1, 2, 64:
                common = "measure", "--json", "--tee", tee, "--vcpus", vcpus
                found = json.loads(self.succeeds(cc_verify(
                    *common, "--firmware", self.release / f"firmware-{firmware}", "--kernel",
                    self.release / kernel, "--initrd", self.release / "initramfs", "--cmdline",
                    "quiet panic=-1")))
                of_release = json.loads(cc_verify(*common, "--release", self.release).stdout)
                self.assertEqual(of_release, found)
                registers = listed[tee].values() if "tdx" in tee else [listed[tee][str(vcpus)]]
                self.assertEqual(list(found.values()), [tee, *registers])

    def test_one_changed_byte_changes_the_name_and_just_the_registers_that_cover_it(self):
        def registers():
            listed = self.manifest()["measurements"]
            return {"name": self.manifest()["name"], "snp": listed["snp"]["1"], **listed["tdx"]}

        self.add_firmware()
        for name, covered_by in [("release/kernel", {"snp", "rtmr1"}),
                                 ("release/initramfs", {"snp", "rtmr2"}),
                                 ("cmdline", {"snp", "rtmr2"}),
                                 ("release/firmware-snp", {"snp"}),
                                 ("release/firmware-tdx", {"mrtd"})]:
            before = registers()
            self.write(name, patched((self.folder / name).read_bytes(), 5, "c", b"#"))
            self.succeeds(self.write_manifest())
            changed = {key for key, value in registers().items() if value != before[key]}
            self.assertEqual(changed, covered_by | {"name"}, name)

    def test_a_file_that_differs_from_the_manifest_is_refused(self):
        for name in self.manifest()["files"]:
            with self.subTest(name):
                good = self.read(name)
                self.write(f"release/{name}", patched(good, 5, "c", b"#"))
                self.fails(self.check(), 1, f"{name} is not the file")
                if name != "kernel":
                    tee = "sim-tdx" if "tdx" in name else "sim"
                    result = cc_verify("measure", "--release", self.release, "--tee", tee)
                    self.fails(result, 1, f"{name} is not the file")
                self.write(f"release/{name}", good)
        self.succeeds(self.check())

    def test_its_measurements_are_never_believed(self):
        manifest = self.manifest()
        true_digest = manifest["measurements"]["sim"]["1"]
        manifest["measurements"]["sim"]["1"] = "0" * 96
        self.write("release/manifest.json", json.dumps(manifest).encode())
        self.assertEqual(cc_verify("measure", "--release", self.release, "--tee", "sim").stdout,
                         true_digest + "\n")
        self.fails(self.check(), 1, "not those of its files")

    def test_it_is_read_strictly(self):
        good = self.read("manifest.json")
        for edit, text in [
            (lambda m: m.update(version=2), "version 1"),
            (lambda m: m.update(extra=1), "extra"),
            (lambda m: m.update(name="../x y"), "release's name"),
            (lambda m: m.update(cmdline="a\nb"), "printable ASCII"),
            (lambda m: m.update(cmdline="a" * 2001), "the limit is 2000"),
            (lambda m: m.update(sources={"gcc": 12}), "object of strings"),
            (lambda m: m["files"].pop("initramfs"), "lacks initramfs"),
            (lambda m: m["files"].update({"../passwd": m["files"]["kernel"]}), "unexpected entry"),
            (lambda m: m["files"]["kernel"].update(size=-1), "size of kernel"),
            (lambda m: m["files"]["kernel"].update(sha256="00"), "kernel"),
            (lambda m: m["measurements"].pop("sim-tdx"), "lacks sim-tdx"),
            (lambda m: m["measurements"].update(snp=m["measurements"]["sim"]), "unexpected entry"),
            (lambda m: m["measurements"]["sim"].pop("7"), "measurements of sim"),
        ]:
            with self.subTest(text):
                manifest = json.loads(good)
                edit(manifest)
                self.write("release/manifest.json", json.dumps(manifest).encode())
                self.fails(self.check(), 1, text)

    def test_text_files_from_windows_give_the_same_manifest(self):
        sources = self.write("sources", b"gcc 12.2 x\nlz4 1\n")
        self.succeeds(self.write_manifest("--sources", sources))
        expected = self.read("manifest.json")
        self.assertEqual(self.manifest()["sources"], {"gcc": "12.2 x", "lz4": "1"})
        self.write("cmdline", b"\xef\xbb\xbfquiet panic=-1\r\n")
        self.write("sources", b"\xef\xbb\xbfgcc\t12.2 x\r\n\r\nlz4 1")
        self.succeeds(self.write_manifest("--sources", sources))
        self.assertEqual(self.read("manifest.json"), expected)

    def test_bad_inputs_leave_the_old_manifest(self):
        before = self.read("manifest.json")
        self.fails(self.write_manifest("--name", "a b"), 1, "release's name")
        self.fails(self.write_manifest("--sources", self.write("s", b"gcc 1\ngcc 2")), 1, "gcc")
        self.write("release/firmware-snp", self.read("firmware-sim-tdx"))
        self.fails(self.write_manifest(), 1, "no SEV-SNP metadata")
        self.write("cmdline", "quiet".encode("utf-16"))
        self.fails(self.write_manifest(), 1, "not ASCII")
        self.assertEqual(self.read("manifest.json"), before)


class Assembly(ReleaseTest):
    def assemble(self, out, *firmware, **options):
        self.succeeds(subprocess.run(
            [ROOT / "kernels/assemble-release", self.folder / out, CC_VERIFY, self.release,
             self.release / "initramfs", *firmware], capture_output=True, text=True, **options))
        return {path.name: path.read_bytes() for path in (self.folder / out).iterdir()}

    def test_two_assemblies_are_the_same_and_old_firmware_does_not_linger(self):
        self.write("release/kernel.sources", b"linux 6.12\n")
        self.write("release/firmware.sources", b"ovmf 1\n")
        self.add_firmware()
        copy = shutil.copytree(self.release, self.folder / "a copy", copy_function=shutil.copyfile)
        first = self.assemble("first", self.release)
        self.assertEqual(self.assemble("the second", copy, umask=0o077, cwd="/"), first)
        manifest = json.loads(first.pop("manifest.json"))
        self.assertLessEqual({"linux": "6.12", "ovmf": "1"}.items(), manifest["sources"].items())
        self.assertEqual(manifest["files"].keys(), first.keys())
        dropped = first.keys() - self.assemble("first").keys()
        self.assertEqual(dropped, {"firmware-snp", "firmware-tdx"})


@needs_corpus
class RealEvidence(ReleaseTest):
    """We do not have the files that the corpus's guests ran, so their registers are written in."""

    def verify(self, kind, *manifests):
        path, case = self.accepted_case(kind)
        result = cc_verify(path / "evidence.bin", "--offline", "--json", "--at", case["at"],
                           "--collateral", path / "collateral",
                           *(f"--manifest={self.folder / name}" for name in manifests))
        return result.returncode, json.loads(result.stdout or "null")

    def accepted_case(self, kind):
        for path in sorted(EVIDENCE.glob(f"{kind}/*/case.json")):
            case = json.loads(path.read_text())
            accepted = case["verdict"] == "accept" and not case["flags"]
            if accepted and int(case["claims"].get("rtmr3", "0"), 16) == 0:
                return path.parent, case
        self.fail("no such case")

    def forge(self, tee, **registers):
        self.add_firmware()
        manifest = self.manifest() | {"name": "theirs"}
        manifest["measurements"][tee].update(registers)
        self.write("theirs.json", json.dumps(manifest).encode())

    def test_snp(self):
        digest = self.accepted_case("snp")[1]["claims"]["measurement"]
        self.forge("snp", **{"4": digest})
        status, verdict = self.verify("snp", "release", "theirs.json")
        claims = verdict["claims"]
        self.assertEqual((status, claims["release"], claims["vcpus"]), (0, "theirs", 4))
        status, verdict = self.verify("snp", "release")
        self.assertEqual((status, verdict["verdict"], verdict["reason"]), (1, "reject", "policy"))

        shutil.copyfile(self.folder / "theirs.json", self.release / "manifest.json")
        self.assertEqual(self.verify("snp", "release"), (2, None), "a folder is measured afresh")

        self.forge("sim", **{"4": digest})
        self.assertEqual(self.verify("snp", "theirs.json")[0], 1, "hardware is no simulation")

    def test_tdx(self):
        claims = self.accepted_case("tdx")[1]["claims"]
        registers = {"mrtd": claims["mr_td"], "rtmr1": claims["rtmr1"], "rtmr2": claims["rtmr2"]}
        self.forge("tdx", **registers)
        status, verdict = self.verify("tdx", "theirs.json")
        self.assertEqual((status, verdict["claims"]["release"]), (0, "theirs"))
        self.assertIn("no RTMR0", " ".join(verdict["warnings"]))
        for name in registers:
            self.forge("tdx", **registers | {name: "1" * 96})
            status, verdict = self.verify("tdx", "theirs.json")
            self.assertEqual(status, 1)
            self.assertIn(f"({name.upper()})", verdict["message"])
