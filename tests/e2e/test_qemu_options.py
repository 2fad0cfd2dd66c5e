"""The hardware command lines, as a current QEMU judges them."""
import json
import subprocess
import unittest

from link_client import BIN, REPOSITORY, describe, scratch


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
                             ("kernel-irqchip", "kernel-irq-chip"), ("socket.path", "socket.paht")):
            with self.subTest(wrong):
                wrapper.write_text(f"#!/bin/sh\n'{BIN}/cc-launch' \"$@\" | sed s/{right}/{wrong}/\n")
                wrapper.chmod(0o755)
                result = check(wrapper)
                self.assertEqual(result.returncode, 1)
                self.assertIn("socket.path" if "paht" in wrong else wrong, result.stderr)

    def test_hardware_has_its_firmware_and_no_simulator(self):
        for tee in ("snp", "tdx"):
            self.assertIn("\n-bios\n", arguments(tee))
            self.assertNotIn("isa-serial", arguments(tee))

    def test_snp_verifies_the_kernel_and_is_debuggable_only_on_request(self):
        self.assertIn("policy=0x30000,kernel-hashes=on", arguments("snp"))
        self.assertIn("policy=0xb0000,kernel-hashes=on", arguments("snp", debug=True))


if __name__ == "__main__":
    unittest.main()
