"""Boots the guest kernel with a busybox script in place of cc-init."""

import pathlib
import shutil
import subprocess
import tempfile
import unittest

KERNELS = pathlib.Path(__file__).resolve().parents[3] / "kernels"
CMDLINE = (KERNELS / "cmdline").read_text().strip()
BOOT_TIMEOUT_S = 240
END_MARK = "end of script\n"

# Descriptor 3 stays what the kernel gave to init as its console.
INIT = """#!/busybox sh
/busybox mkdir /bin
/busybox --install -s /bin
export PATH=/bin:/
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t configfs config /sys/kernel/config
until name=$(grep -lx cc.channel /sys/class/virtio-ports/*/name); do sleep 0.05; done
exec 3>&1 >/dev/$(basename $(dirname $name)) 2>&1
{script}
echo end of script
reboot -f
"""


class GuestTest(unittest.TestCase):
    def setUp(self):
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        subprocess.run([KERNELS / "build-kernel", self.folder], check=True)

    def start(self, script, kernel="kernel-sim", cmdline="", qemu=(), files=(), pass_fds=()):
        """Starts QEMU. Its standard output is what the script prints."""
        (self.folder / "init").write_text(INIT.format(script=script))
        initramfs = self.folder / "initramfs"
        subprocess.run(
            [KERNELS / "build-initramfs", initramfs, self.folder / "init",
             f"busybox={shutil.which('busybox')}", *(f"{file.name}={file}" for file in files)],
            check=True)
        process = self.enterContext(subprocess.Popen(
            ["qemu-system-x86_64", "-machine", "q35,accel=tcg", "-cpu", "max", "-m", "256",
             "-nodefaults", "-display", "none", "-no-reboot",
             "-kernel", self.folder / kernel, "-initrd", initramfs,
             "-append", f"{CMDLINE} {cmdline}".strip(),
             "-device", "virtio-serial-pci,disable-legacy=on",
             "-chardev", "file,id=channel,path=/dev/stdout,append=on",
             "-device", "virtserialport,chardev=channel,nr=1,name=cc.channel", *qemu],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, pass_fds=pass_fds))
        self.addCleanup(process.kill)
        return process

    def boot(self, script, **options):
        """Runs the script to its end and returns what it printed."""
        output, _ = self.start(script, **options).communicate(timeout=BOOT_TIMEOUT_S)
        self.assertTrue(output.endswith(END_MARK), f"the guest ended early: {output[-2000:]!r}")
        return output.removesuffix(END_MARK)
