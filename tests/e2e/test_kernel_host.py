"""The guest kernel against what a host can add to a VM: ACPI tables and console devices.

The controls boot kernel-sim with cc_sim.trust_host, which turns the kernel's patches off.
"""

import time
import unittest

from kernel import acpi
from kernel.guest import BOOT_TIMEOUT_S, GuestTest

TRUST_HOST = "cc_sim.trust_host=1"

AML_PORT = 0x500
RESET_VALUE = 0x5a
# A DIMM that the firmware does not list as RAM, so that only the tables lead the kernel to it.
DIMM_ADDRESS, DIMM_SIZE = 1 << 32, 2 << 20
RESET_OFFSET, MAILBOX_OFFSET = 0x1000, 0x2000


class AcpiTest(GuestTest):
    def host_tables(self, *tables):
        """QEMU's arguments. The kernel follows the last FADT, which points to our DSDT."""
        self.dimm = self.folder / "dimm"
        self.dimm.write_bytes(acpi.announcing_table("DSDT", AML_PORT).ljust(DIMM_SIZE, b"\0"))
        self.announced = self.folder / "announced"
        qemu = ["-m", "256,slots=1,maxmem=1G",
                "-object",
                f"memory-backend-file,id=dimm,size={DIMM_SIZE},share=on,mem-path={self.dimm}",
                "-device", f"pc-dimm,memdev=dimm,addr={DIMM_ADDRESS}",
                "-chardev", f"file,id=aml,path={self.announced}",
                "-device", f"isa-debugcon,iobase={AML_PORT},chardev=aml"]
        for index, table in enumerate(tables):
            path = self.folder / f"table{index}"
            path.write_bytes(table)
            qemu += ["-acpitable", f"file={path}"]
        return qemu

    def boot_with_aml(self, **options):
        """Returns the tables whose code ran, and the byte that the reset register points to."""
        qemu = self.host_tables(
            acpi.fadt(DIMM_ADDRESS, DIMM_ADDRESS + RESET_OFFSET, RESET_VALUE),
            *(acpi.announcing_table(name, AML_PORT) for name in ("SSDT", "PSDT", "OSDT")))
        log = self.boot("dmesg", qemu=qemu, **options)
        for name in ("DSDT", "SSDT", "PSDT", "OSDT"):
            self.assertRegex(log, f"ACPI: {name} .*CCTEST", "the kernel was not given the table")
        return self.announced.read_text().split(), self.dimm.read_bytes()[RESET_OFFSET]

    def test_no_code_runs_and_no_register_is_in_memory(self):
        for kernel in ("kernel", "kernel-sim"):
            with self.subTest(kernel):
                self.assertEqual(self.boot_with_aml(kernel=kernel), ([], 0))

    def test_control_runs_every_table_and_writes_the_register(self):
        self.assertEqual(self.boot_with_aml(cmdline=TRUST_HOST),
                         (["DSDT", "SSDT", "PSDT", "OSDT"], RESET_VALUE))

    def test_production_kernel_has_no_switch(self):
        self.assertEqual(self.boot_with_aml(kernel="kernel", cmdline=TRUST_HOST), ([], 0))

    def mailbox_options(self, cmdline=""):
        # QEMU's own MADT comes first, so the kernel has to be told to take ours.
        return {"qemu": ["-smp", "2", *self.host_tables(acpi.madt(DIMM_ADDRESS + MAILBOX_OFFSET))],
                "cmdline": f"acpi_apic_instance=2 {cmdline}"}

    def mailbox_written(self):
        return any(self.dimm.read_bytes()[MAILBOX_OFFSET:MAILBOX_OFFSET + 16])

    def test_wakeup_mailbox_is_ignored(self):
        self.assertEqual(self.boot("nproc", kernel="kernel", **self.mailbox_options()), "2\n")
        self.assertFalse(self.mailbox_written())

    def test_control_writes_the_wakeup_mailbox(self):
        qemu = self.start("true", **self.mailbox_options(TRUST_HOST))
        deadline = time.monotonic() + BOOT_TIMEOUT_S
        while not self.mailbox_written() and qemu.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        self.assertTrue(self.mailbox_written())


class ConsoleTest(GuestTest):
    DEVICES = {"virtconsole": "virtconsole,nr=0", "serial": "isa-serial,index=0",
               "debugcon": "isa-debugcon,iobase=0xe9"}
    # Writes wherever a console could be, then panics the kernel by ending init.
    SCRIPT = """
        echo from-init >&3
        echo '<0>from-kernel-log' >/dev/kmsg
        for tty in /dev/console /dev/hvc* /dev/ttyS* /dev/tty[0-9]*; do
            [ -c $tty ] && echo from-$tty >$tty
        done
        echo end of script
        exit 1
    """

    def received(self, **options):
        qemu = []
        for name, device in self.DEVICES.items():
            qemu += ["-chardev", f"file,id={name},path={self.folder / name}",
                     "-device", f"{device},chardev={name}"]
        self.boot(self.SCRIPT, qemu=qemu, **options)
        return {name: (self.folder / name).read_text() for name in self.DEVICES}

    def test_added_consoles_receive_nothing(self):
        self.assertEqual(self.received(kernel="kernel"), dict.fromkeys(self.DEVICES, ""))

    def test_control_reaches_virtconsole_and_serial(self):
        received = self.received(cmdline=f"{TRUST_HOST} console=hvc0 earlyprintk=ttyS0,keep")
        self.assertIn("from-/dev/hvc0", received["virtconsole"])
        for name in ("virtconsole", "serial"):
            self.assertIn("from-kernel-log", received[name])
            self.assertIn("Kernel panic", received[name])


if __name__ == "__main__":
    unittest.main()
