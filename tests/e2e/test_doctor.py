"""The doctor, on trees of good and broken hosts.

The trees are constructed from the interfaces that Linux, QEMU and libvirt document. None was
captured on TEE hardware.
"""
import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from link_client import BIN, RELEASE, TEST_PROGRAMS, program, scratch

QEMU = "usr/bin/qemu-system-x86_64"
CPUINFO = "proc/cpuinfo"
RELEASE_FILE = "proc/sys/kernel/osrelease"
CONFIG = "boot/config-7.3.4+deb13-amd64"
SNP_SWITCH = "sys/module/kvm_amd/parameters/sev_snp"
TDX_SWITCH = "sys/module/kvm_intel/parameters/tdx"
QGS = "var/run/tdx-qgs/qgs.socket"
LIBVIRT = "usr/lib/x86_64-linux-gnu/libvirt.so.0"
APPARMOR = "sys/module/apparmor/parameters/enabled"
PROFILE = "etc/apparmor.d/abstractions/libvirt-qemu"
CLOSED = object()  # A file that the user may not open.


def cpuinfo(vendor, family, model, name, flags):
    return "".join(f"processor\t: {n}\nvendor_id\t: {vendor}\ncpu family\t: {family}\n"
                   f"model\t\t: {model}\nmodel name\t: {name}\nflags\t\t: fpu sse2 {flags}\n"
                   "vmx flags\t: ept\n\n" for n in range(256))


def epyc(flags="svm sev sev_es sev_snp"):
    return cpuinfo("AuthenticAMD", 25, 17, "AMD EPYC 9354 32-Core Processor", flags)


def xeon(flags="vmx sgx tme tdx_host_platform"):
    return cpuinfo("GenuineIntel", 6, 207, "INTEL(R) XEON(R) GOLD 6548Y+", flags)


def qemu(version, objects="sev-guest sev-snp-guest tdx-guest"):
    return (f'#!/bin/sh\nif [ "$1" = -version ]; then echo "QEMU emulator version {version}"\n'
            f'else echo "List of user creatable objects: {objects}"; fi\n')


COMMON = {RELEASE_FILE: "7.3.4+deb13-amd64\n", "dev/kvm": "", QEMU: qemu("11.1.4"),
          LIBVIRT: Path("libvirt.so.0.12009.0"), "run/libvirt/libvirt-sock": "",
          CONFIG: "CONFIG_KVM_INTEL_TDX=y\nCONFIG_KVM_AMD_SEV=y\n"}
EPYC = {**COMMON, CPUINFO: epyc(), SNP_SWITCH: "Y\n", "dev/sev": "",
        "sys/fs/cgroup/misc.capacity": "sev 907\nsev_es 99\n",
        "sys/fs/cgroup/misc.current": "sev 0\nsev_es 3\n"}
XEON = {**COMMON, CPUINFO: xeon(), TDX_SWITCH: "Y\n", QGS: "",
        "sys/fs/cgroup/misc.capacity": "tdx 31\n", "sys/fs/cgroup/misc.current": "tdx 0\n"}

# A good host, what is changed in it, the only check to fail, and words of its finding and fix.
BROKEN = {
    "Rome": (EPYC, {SNP_SWITCH: "N", CPUINFO: cpuinfo("AuthenticAMD", 23, 49, "AMD EPYC 7302", "")},
             "cpu", "7302 lacks SEV-SNP.*Milan"),
    "Ryzen": (EPYC, {SNP_SWITCH: "N", CPUINFO: cpuinfo("AuthenticAMD", 25, 97, "AMD Ryzen 9", "")},
              "cpu", "EPYC"),
    "Ice Lake": (XEON, {TDX_SWITCH: None, CPUINFO: cpuinfo("GenuineIntel", 6, 106, "Xeon", "vmx")},
                 "cpu", "lacks TDX.*5th generation"),
    "no /proc": (EPYC, {SNP_SWITCH: None, CPUINFO: None}, "cpu", "this processor lacks"),
    "SNP off": (EPYC, {SNP_SWITCH: "N", CPUINFO: epyc("svm sev sev_es")},
                "bios", "sev_snp is missing.*RMP"),
    "SVM off": (EPYC, {SNP_SWITCH: None, CPUINFO: epyc("svm_lock")}, "bios", "svm is missing"),
    "TDX off": (XEON, {TDX_SWITCH: "N", CPUINFO: xeon("vmx sgx tme")}, "bios", "SEAM loader"),
    "Linux 6.1": (EPYC, {SNP_SWITCH: None, RELEASE_FILE: "6.1.0-37-amd64\n"},
                  "kernel", "needs 6.11.*linux-image-amd64"),
    "Linux 6.12": (XEON, {TDX_SWITCH: None, RELEASE_FILE: "6.12.117\n"}, "kernel", "needs 6.16"),
    "Debian's kernel": (XEON, {TDX_SWITCH: None, CPUINFO: xeon("vmx sgx tme"),
                               CONFIG: "# CONFIG_INTEL_TDX_HOST is not set\n"},
                        "kernel", "built without .*CONFIG_INTEL_TDX_HOST"),
    "KVM without SNP": (EPYC, {SNP_SWITCH: "N\n"}, "kvm", "SEV firmware"),
    "KVM without TDX": (XEON, {TDX_SWITCH: "N\n"}, "kvm", "kvm_intel.tdx=1 nohibernate"),
    "not in kvm": (EPYC, {"dev/kvm": CLOSED}, "kvm", "group kvm"),
    "no /dev/sev": (EPYC, {"dev/sev": None}, "security-processor", "ccp"),
    "closed /dev/sev": (EPYC, {"dev/sev": CLOSED}, "security-processor", "udev"),
    "no QGS": (XEON, {QGS: None}, "quote-service", "tdx-qgs.*qgs.conf"),
    "closed QGS": (XEON, {QGS: CLOSED}, "quote-service", "writable"),
    "SGX off": (XEON, {QGS: None, CPUINFO: xeon("vmx tme tdx_host_platform")},
                "quote-service", "enable SGX"),
    "no QEMU": (EPYC, {QEMU: None}, "qemu", "missing.*trixie-backports qemu-system-x86"),
    "QEMU 7.2": (EPYC, {QEMU: qemu("7.2.22")}, "qemu", "needs 9.1"),
    "QEMU 10.1": (XEON, {QEMU: qemu("10.1.2")}, "qemu", "needs 10.2"),
    "QEMU without TDX": (XEON, {QEMU: qemu("11.0.0", "sev-snp-guest")},
                         "qemu", "without tdx-guest"),
    "broken QEMU": (EPYC, {QEMU: "#!/bin/sh\necho no libglib >&2"}, "qemu", "no libglib"),
    "full EPYC": (EPYC, {"sys/fs/cgroup/misc.current": "sev 0\nsev_es 99\n"},
                  "key-slots", "0 of 99.*ASID"),
    "full Xeon": (XEON, {"sys/fs/cgroup/misc.current": "tdx 31\n"}, "key-slots", "key split"),
    "plain VM": (EPYC, {SNP_SWITCH: None, CPUINFO: epyc("hypervisor")}, "machine", "bare metal"),
    "cloud SNP VM": (EPYC, {SNP_SWITCH: None, CPUINFO: epyc("hypervisor"), "dev/sev-guest": ""},
                     "machine", r"confidential VM \(SEV-SNP\).*bare metal.*works here: cc-attest"),
    "cloud TDX VM": (XEON, {TDX_SWITCH: None, CPUINFO: xeon("hypervisor tdx_guest")},
                     "machine", r"confidential VM \(TDX\).*bare metal.*works here: cc-attest"),
}


def make_tree(tree):
    root = Path(tempfile.mkdtemp(dir=scratch()))
    root.chmod(0o755)
    for name, contents in tree.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, Path):
            (path.parent / contents).touch()
            path.symlink_to(contents)
        elif contents is not None:
            path.write_text("" if contents is CLOSED else contents)
            path.chmod(0 if contents is CLOSED else 0o777)
    return root


class Doctor(unittest.TestCase):
    def run_doctor(self, tree, *arguments):
        root = make_tree(tree)
        # Root could open anything.
        account = {"user": 54321, "group": 54321, "extra_groups": []} if os.geteuid() == 0 else {}
        return subprocess.run([program(BIN / "cc-launch"), "--doctor", "--root", root, *arguments],
                              stdout=subprocess.PIPE, text=True, **account)

    def failures(self, tree, *arguments):
        result = self.run_doctor(tree, "--json", *arguments)
        self.report = json.loads(result.stdout)
        failed = {check["name"]: f"{check['found']} {check['fix']}"
                  for check in self.report["checks"] if check["status"] == "failed"}
        self.assertEqual(result.returncode, 1 if failed else 0)
        self.assertEqual(self.report["passed"], not failed)
        return failed

    def test_good_hosts_pass_every_check(self):
        for tree, tee, own in ((EPYC, "snp", "security-processor"), (XEON, "tdx", "quote-service")):
            self.assertEqual(self.failures(tree, "--vmm", "libvirt"), {})
            self.assertEqual(self.report["tee"], tee)
            self.assertEqual([(check["name"], check["status"]) for check in self.report["checks"]],
                             [(name, "ok") for name in ("machine", "cpu", "kernel", "bios", "kvm",
                                                        own, "qemu", "libvirt", "key-slots")])

    def test_each_broken_host_gets_its_one_cause_and_fix(self):
        for name, (good, changes, check, words) in BROKEN.items():
            with self.subTest(name):
                failed = self.failures({**good, **changes})
                self.assertEqual(list(failed), [check])
                self.assertRegex(failed[check], words)

    def test_the_other_vendors_tee(self):
        self.assertEqual(list(self.failures(EPYC, "--tee", "tdx")), ["cpu"])
        self.assertEqual(list(self.failures(XEON, "--tee", "snp")), ["cpu"])

    def test_kvm_outweighs_an_unknown_model_and_a_backported_kernel(self):
        tree = {**EPYC, CPUINFO: cpuinfo("AuthenticAMD", 27, 0, "AMD Eng Sample", ""),
                RELEASE_FILE: "5.14.0-611.el9\n"}
        self.assertEqual(self.failures(tree), {})

    def test_libvirt_matters_only_when_it_is_chosen(self):
        for changes, words in (({LIBVIRT: None}, "not installed"),
                               ({LIBVIRT: Path("libvirt.so.0.11003.0")}, "11.3; tdx needs 11.7"),
                               ({"run/libvirt/libvirt-sock": None}, "systemctl")):
            self.assertEqual(self.failures({**XEON, **changes}), {})
            self.assertIn(words, self.failures({**XEON, **changes}, "--vmm", "libvirt")["libvirt"])

    def test_snp_needs_a_libvirt_with_versioned_cpu_models(self):
        for version, failed in ((10009, ["libvirt"]), (10010, [])):
            tree = {**EPYC, LIBVIRT: Path(f"libvirt.so.0.{version}.0")}
            self.assertEqual(list(self.failures(tree, "--vmm", "libvirt")), failed)

    def test_apparmor_must_let_libvirts_qemu_reach_the_quote_service(self):
        apparmor = {APPARMOR: "Y\n", PROFILE: "  /dev/kvm rw,\n"}
        tree = {**XEON, **apparmor}
        fix = self.failures(tree, "--vmm", "libvirt")["apparmor"]
        rule, path = re.search(r"`(.*)` in /(\S+),", fix).groups()
        for changes, failed in (
                ({path: rule}, []),
                ({PROFILE: "  /dev/kvm rw,\n  @{run}/tdx-qgs/* rw,\n"}, []),
                ({"etc/apparmor.d/local/abstractions/libvirt-qemu": rule}, []),
                ({APPARMOR: "N\n"}, []),
                ({PROFILE: None}, []),
                ({path: f"# {rule}"}, ["apparmor"]),
                ({path: f"deny {rule}"}, ["apparmor"]),
                ({path: f"/var{rule}"}, ["apparmor"]),
                ({path: rule.replace("rw,", "r,")}, ["apparmor"])):
            with self.subTest(changes):
                self.assertEqual(list(self.failures({**tree, **changes}, "--vmm", "libvirt")),
                                 failed)
        self.assertEqual(self.failures(tree), {})
        self.assertEqual(self.failures({**EPYC, **apparmor}, "--vmm", "libvirt"), {})

    def test_firmware(self):
        snp, tdx = (program(RELEASE / f"firmware-sim-{tee}") for tee in ("snp", "tdx"))
        for tree, right, wrong in ((EPYC, snp, tdx), (XEON, tdx, snp)):
            self.assertEqual(self.failures(tree, "--firmware", right), {})
            for path in (wrong, "/nonexistent"):
                self.assertIn("build-firmware", self.failures(tree, "--firmware", path)["firmware"])

    def test_simulation_needs_only_qemu_and_says_what_it_is(self):
        result = self.run_doctor({QEMU: qemu("7.2.22")}, "--tee", "sim")
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stdout, r"warning +tee +simulated: the host can read")
        self.assertRegex(result.stdout, r"warning +accelerator +only tcg.*\n +fix: ")
        self.assertEqual(list(self.failures({}, "--tee", "sim")), ["qemu"])

    def test_this_host_can_simulate(self):
        result = subprocess.run([BIN / "cc-launch", "--doctor", "--tee", "sim-tdx"],
                                stdout=subprocess.PIPE, text=True)
        self.assertIn("ready to launch sim-tdx", result.stdout)


class Detection(unittest.TestCase):
    """The choice of a TEE when none is named, with a tree mounted over this host's own files."""

    def detect(self, tree):
        root = make_tree({QGS: None, **tree})
        script = (f'for path in {CPUINFO} sys dev var/run; do mount -n --bind "$0/$path" /$path; '
                  'done; exec "$1"')
        result = subprocess.run(
            ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, root,
             program(TEST_PROGRAMS / "detect-tee")],
            env={**os.environ, "CC_QEMU": root / QEMU}, stdout=subprocess.PIPE, text=True)
        return result.returncode, result.stdout.strip()

    def test_each_vendor_gets_its_tee_even_when_full(self):
        for tee, name in (("snp", "full EPYC"), ("tdx", "full Xeon")):
            good, changes, _, _ = BROKEN[name]
            self.assertEqual(self.detect(good), (0, tee))
            self.assertEqual(self.detect({**good, **changes}), (0, tee))

    def test_a_broken_host_gets_the_cause_and_never_simulation(self):
        for name in ("Rome", "plain VM", "cloud TDX VM", "no /dev/sev", "no QGS", "QEMU 10.1"):
            good, changes, _, words = BROKEN[name]
            with self.subTest(name):
                status, message = self.detect({**good, **changes})
                self.assertEqual(status, 1)
                self.assertRegex(message, f"^this host cannot launch (snp|tdx): .*{words}")


if __name__ == "__main__":
    unittest.main()
