"""cc-launch with the libvirt back end, against a real daemon, and its XML for hardware."""
import base64
import hashlib
import json
import os
import signal
import subprocess
import unittest
from pathlib import Path
from xml.etree import ElementTree

from libvirt_daemon import LibvirtDaemon
from link_client import (BIN, LauncherTest, Refused, describe, guest_files, is_running,
                         process_status, wait_until)

SCHEMA = Path(os.environ.get("CC_SHARED", "/nonexistent"), "reference/libvirt-schemas/domain.rng")
AWKWARD = " a,b='c' \"</cmdline>&amp;\""


class SessionDaemon(LauncherTest):
    system = False

    @classmethod
    def setUpClass(cls):
        cls.daemon = cls.enterClassContext(LibvirtDaemon(cls.system))

    def setUp(self):
        super().setUp()
        self.env.update(self.daemon.env)

    def test_both_simulated_tees_boot_and_are_dumped(self):
        dump = self.folder / "dump"
        for tee, device in (("sim", "/dev/sev-guest"), ("sim-tdx", "/dev/tdx_guest")):
            with self.subTest(tee):
                cmdline = describe({})["cmdline"] + AWKWARD
                guest = self.boot_shell(tee, vmm="libvirt", cmdline=cmdline,
                                        arguments=["--dump", dump])
                self.check_guest_hardware(guest)
                self.assertEqual(guest.ask("cat /proc/cmdline"), cmdline)
                self.assertEqual(guest.ask(f"ls {device}"), device)
                self.assertEqual(guest.ask(f"echo {tee} | md5sum >/canary; echo done"), "done")
                self.assertEqual(guest.finish(), (0, ""))
                canary = hashlib.md5(f"{tee}\n".encode()).hexdigest().encode()
                self.assertTrue(canary in dump.read_bytes())

    def test_the_scratch_disk_can_be_written_and_has_no_name(self):
        guest = self.boot_shell(vmm="libvirt", scratch_mib=64)
        self.assertEqual(guest.ask("cat /sys/block/vdb/size"), str(64 * 2048))
        self.assertEqual(guest.ask("echo kept | dd of=/dev/vdb conv=fsync 2>/dev/null &&"
                                   "head -n1 /dev/vdb"), "kept")
        self.assertEqual(list(self.temporary.iterdir()), [])

    def test_protections_are_reported_as_they_are(self):
        launcher = self.launch(vmm="libvirt")
        (qemu,) = self.daemon.domains()
        applied = {name for name, state in launcher.protections.items() if state is True}
        is_root = "0" in process_status(qemu)["Uid"].split()
        self.assertEqual(applied, {"seccomp"} if is_root else {"seccomp", "unprivileged"})

    def test_every_way_to_end_leaves_no_domain_and_no_file(self):
        for end in (None, signal.SIGTERM, signal.SIGKILL):
            with self.subTest(end):
                launcher = self.launch(vmm="libvirt")
                (qemu,) = self.daemon.domains()
                if end is None:
                    launcher.socket.close()
                else:
                    launcher.process.send_signal(end)
                self.assertEqual(launcher.wait(), (-end if end == signal.SIGKILL else 0, ""))
                wait_until(lambda: not is_running(qemu) and not self.daemon.domains(),
                           "the domain has gone")
                self.assertEqual(list(self.temporary.iterdir()), [])

    def test_libvirts_refusal_reaches_the_broker(self):
        with self.assertRaisesRegex(Refused, "libvirt did not start the VM: .*kernel"):
            self.launch({**guest_files(), "kernel": b"not a kernel"}, vmm="libvirt")
        self.assertEqual(list(self.temporary.iterdir()), [])


@unittest.skipUnless(os.geteuid() == 0, "a system daemon needs root")
class SystemDaemon(SessionDaemon):
    system = True

    def test_qemu_is_another_user_and_gets_no_hold_on_the_cache(self):
        launcher = self.launch(vmm="libvirt")
        self.assertIs(launcher.protections["unprivileged"], True)
        self.assertEqual({path.stat().st_uid for path in self.cache.iterdir()}, {0})


class NoDaemon(LauncherTest):
    def test_an_unreachable_daemon(self):
        self.env["LIBVIRT_DEFAULT_URI"] = f"qemu+unix:///system?socket={self.folder}/none"
        with self.assertRaisesRegex(Refused, "cannot reach libvirt.*start libvirtd"):
            self.launch(vmm="libvirt")

    def test_only_the_libvirt_back_end_needs_the_library(self):
        (self.folder / "libvirt.so.0").write_text("not a library")
        self.env["LD_LIBRARY_PATH"] = str(self.folder)
        with self.assertRaisesRegex(Refused, "libvirt is missing.*libvirt-daemon-system"):
            self.launch(vmm="libvirt")
        self.assertEqual(self.launch().finish(), (0, ""))


def domain_xml(tee, **changes):
    files = dict.fromkeys(("firmware", "kernel", "initramfs", "root", "tools"), bytes(512))
    vm = describe(files, tee, vmm="libvirt", scratch_mib=64, **changes)
    return subprocess.run([BIN / "cc-launch", "--print"], input=json.dumps(vm), check=True,
                          stdout=subprocess.PIPE, text=True).stdout


class Xml(unittest.TestCase):
    @unittest.skipUnless(SCHEMA.exists(), "CC_SHARED has no libvirt schemas")
    def test_each_tee_validates(self):
        def validate(xml):
            return subprocess.run(["xmllint", "--noout", "--relaxng", SCHEMA, "-"], input=xml,
                                  capture_output=True, text=True)

        for tee in ("snp", "tdx", "sim", "sim-tdx"):
            result = validate(domain_xml(tee, cmdline=AWKWARD))
            self.assertEqual(result.returncode, 0, f"{tee}: {result.stderr}")
        misspelt = domain_xml("snp").replace("hostData", "hostdata")
        self.assertNotEqual(validate(misspelt).returncode, 0)

    def test_hardware_binds_the_launch_and_has_no_simulator(self):
        for tee, element, size in (("snp", "hostData", 32), ("tdx", "mrConfigId", 48)):
            domain = ElementTree.fromstring(domain_xml(tee))
            self.assertEqual(base64.b64decode(domain.findtext(f"launchSecurity/{element}")),
                             b"\x5a" * size)
            self.assertEqual((domain.get("type"), domain.find("os/loader").get("type")),
                             ("kvm", "rom"))
            self.assertEqual([device.tag for device in domain.find("devices")],
                             ["disk"] * 3 + ["controller", "channel", "controller", "memballoon"])

    def test_snp_verifies_the_kernel_and_is_debuggable_only_on_request(self):
        for debug, policy in ((False, "0x30000"), (True, "0xb0000")):
            security = ElementTree.fromstring(domain_xml("snp", debug=debug)).find("launchSecurity")
            self.assertEqual((security.get("kernelHashes"), security.findtext("policy")),
                             ("yes", policy))


if __name__ == "__main__":
    unittest.main()
