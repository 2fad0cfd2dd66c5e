"""The hardware command lines, as a current QEMU judges them."""
import filecmp
import json
import subprocess
import unittest

from link_client import BIN, REPOSITORY, LauncherTest, describe, scratch


def check(cc_launch):
    return subprocess.run([REPOSITORY / "ci/check-qemu-options", cc_launch], capture_output=True,
                          text=True)


def arguments(tee, **changes):
    files = dict.fromkeys(("firmware", "kernel", "initramfs", "root"), bytes(512))
    return subprocess.check_output([BIN / "cc-launch", "--print"], text=True,
                                   input=json.dumps(describe(files, tee, **changes)))


class QemuOptions(unittest.TestCase):
    def test_qemu_knows_every_name_and_takes_every_value(self):
        result = check(BIN / "cc-launch")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, r"snp: .* knows all \d\d names.*\ntdx: .* knows all")

    def test_a_misspelling_fails(self):
        wrapper = scratch() / "misspelling-cc-launch"
        for right, wrong in (("sev-snp-guest", "snp-guest"), ("kernel-hashes", "kernel-hash"),
                             ("mrconfigid", "mr-config-id"), ("virtio-blk-pci", "virtio-block-pci"),
                             ("iommu_platform", "iommu-platform"), ("EPYC-v4", "EPYC-v44"),
                             ("confidential-guest", "confidental-guest"), ("-initrd", "-initramfs"),
                             ("kernel-irqchip", "kernel-irq-chip"), ("unix", "unixx")):
            with self.subTest(wrong):
                wrapper.write_text(
                    f"#!/bin/sh\n'{BIN}/cc-launch' \"$@\" | sed s/{right}/{wrong}/\n")
                wrapper.chmod(0o755)
                result = check(wrapper)
                self.assertEqual(result.returncode, 1)
                self.assertIn(wrong, result.stderr)

    def test_hardware_has_its_firmware_and_no_simulator(self):
        for tee in ("snp", "tdx"):
            self.assertIn("\n-bios\n", arguments(tee))
            self.assertNotIn("isa-serial", arguments(tee))

    def test_snp_verifies_the_kernel_and_is_debuggable_only_on_request(self):
        self.assertIn("policy=0x30000,kernel-hashes=on", arguments("snp"))
        self.assertIn("policy=0xb0000,kernel-hashes=on", arguments("snp", debug=True))


class SupportedQemu(LauncherTest):
    def test_it_boots_a_simulated_guest_under_every_layer_of_confinement(self):
        """The launcher sees Debian 13's QEMU and libraries in /usr, as on such a host."""
        root = subprocess.check_output([REPOSITORY / "ci/debian-suite", "unpack",
                                        "trixie-backports", "qemu-system-x86"], text=True).strip()
        script = f"mount -t overlay overlay -o 'lowerdir={root}/usr:/usr' /usr && exec \"$@\""
        guest = self.boot_shell(arguments=["--dump", self.folder / "dump"], wrapper=[
            "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"])
        self.check_guest_hardware(guest)
        self.assertTrue(filecmp.cmp(f"/proc/{guest.qemu()}/exe",
                                    f"{root}/usr/bin/qemu-system-x86_64"))
        self.assertIs(guest.protections["seccomp"], True)
        self.assertIs(guest.protections["namespaces"], True)
        self.assertIn("root without capabilities", guest.protections["unprivileged"])
        self.assertEqual(guest.finish(), (0, ""))


if __name__ == "__main__":
    unittest.main()
