"""Boots the production kernel and initramfs through the firmware that we ship, under TCG.

The one thing that the AmdSev build needs from SEV-SNP to start a kernel is the table of hashes in
its memory. Here QEMU's loader device puts it there.
"""

import functools
import hashlib
import json
import os
import re
import socket
import struct
import subprocess
import tempfile
import time
import unittest
import uuid
from pathlib import Path

import efi_files

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ["CC_BIN"])
RELEASE = BIN.parent / "share/cc-sandbox/release"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cc-sandbox/firmware"
SNP, TDX = CACHE / "firmware-snp", CACHE / "firmware-tdx"
DEBIAN_SNP, DEBIAN_TDX = CACHE / "debian/OVMF.amdsev.fd", CACHE / "debian/OVMF.inteltdx.ms.fd"
HASHES_ADDRESS = 0x810C00
TDX_CODE_OFFSET = 0x84000
LARGEST_CACHED_ITEM = 0xFFDA
MEMORY_MIB = 256
DEADLINE_S = 180

# How a boot ends.
BOOTED = "cc-init found no report device"
HALTED = "the firmware halted"
GAVE_UP = "the firmware found nothing to boot"
RAN_HOST_CODE = "the host's program ran"


def setUpModule():
    result = subprocess.run([ROOT / "kernels/firmware/build-firmware", CACHE], text=True,
                            stderr=subprocess.PIPE)
    if "cannot get" in result.stderr:
        raise unittest.SkipTest("NO FIRMWARE WAS TESTED: " + result.stderr)
    assert result.returncode == 0, result.stderr


@functools.cache
def cmdline():
    return json.loads((RELEASE / "manifest.json").read_text())["cmdline"]


def hashes_table():
    def entry(guid, body):
        return uuid.UUID(guid).bytes_le + struct.pack("<H", 18 + len(body)) + body

    blobs = {"97d02dd8-bd20-4c94-aa78-e7714d36ab2a": cmdline().encode() + b"\0",
             "44baf731-3a2f-4bd7-9af1-41e29169781d": (RELEASE / "initramfs").read_bytes(),
             "4de79437-abd2-427f-b835-d5b172d2045b": (RELEASE / "kernel").read_bytes()}
    return entry("9438d606-4f22-4cc9-b479-a793d411fd21",
                 b"".join(entry(guid, hashlib.sha256(b).digest()) for guid, b in blobs.items()))


@functools.cache
def unedited_kernel():
    """QEMU edits the header of a plain VM's -kernel. From 10.0 it also offers the file as it is,
    under a name that OVMF prefers. This does the same for older versions."""
    version = subprocess.check_output(["qemu-system-x86_64", "-version"], text=True)
    offered = int(re.search(r"version (\d+)", version)[1]) >= 10
    return () if offered else ("-fw_cfg", "name=etc/boot/kernel,file=kernel")


def measure(tee, firmware):
    return json.loads(subprocess.check_output(
        [BIN / "cc-verify", "measure", "--json", "--tee", tee, "--firmware", firmware, "--kernel",
         RELEASE / "kernel", "--initrd", RELEASE / "initramfs", "--cmdline", cmdline()],
        stderr=subprocess.PIPE))


class Monitor:
    def __init__(self, connection):
        self.stream = connection.makefile("rw")
        self.stream.readline()
        self.call("qmp_capabilities")

    def call(self, command, **arguments):
        request = {"execute": command, "arguments": arguments}
        print(json.dumps(request), file=self.stream, flush=True)
        return next(m["return"] for m in map(json.loads, self.stream) if "event" not in m)

    def in_dead_loop(self):
        """Whether the processor is in CpuDeadLoop(), which ends in `jne; pause; jmp; leave; ret`.
        The bytes read hold all five only from inside the loop, not from the next function."""
        text = self.call("human-monitor-command", **{"command-line": "x/23xb $pc-4"})
        return "75 04 f3 90 eb ef c9 c3" in " ".join(re.findall(r" 0x(\w\w)\b", text))


class FirmwareTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, contents):
        (self.folder / name).write_bytes(contents)
        return self.folder / name

    def start(self, *command, **options):
        process = subprocess.Popen(command, cwd=self.folder, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def output(self, name):
        return (self.folder / name).read_bytes()

    def outcome(self, monitor):
        """Looks for the latest event first, so that none before it can be missed."""
        halted = monitor.in_dead_loop()
        gave_up = b"No bootable option" in self.output("serial")
        booted = b"cc-init: no report device" in self.output("channel")
        if efi_files.MARK in self.output("mark"):
            return RAN_HOST_CODE
        return BOOTED if booted else GAVE_UP if gave_up else HALTED if halted else None

    def boot(self, firmware, *extra, hashes=True, kernel=RELEASE / "kernel",
             initramfs=RELEASE / "initramfs", append="", pass_fds=()):
        if hashes:
            self.write("hashes", hashes_table())
            extra += ("-device", f"loader,file=hashes,addr={HASHES_ADDRESS},force-raw=on")
        self.write("kernel", kernel.read_bytes())
        ours, theirs = map(self.enterContext, socket.socketpair())
        ours.settimeout(DEADLINE_S)
        qemu = self.start(
            "qemu-system-x86_64", "-accel", "tcg", "-machine", "q35,smm=off", "-cpu", "max", "-m",
            str(MEMORY_MIB), "-nodefaults", "-display", "none", "-no-reboot", "-no-shutdown",
            "-bios", firmware, "-kernel", "kernel", "-initrd", initramfs,
            "-append", cmdline() + append, *unedited_kernel(), "-serial", "file:serial",
            "-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "qmp,mode=control",
            "-chardev", "file,id=mark,path=mark",
            "-device", f"isa-debugcon,iobase={efi_files.MARK_PORT},chardev=mark",
            "-chardev", "file,id=channel,path=channel",
            "-device", "virtio-serial-pci,disable-legacy=on,iommu_platform=on",
            "-device", "virtserialport,chardev=channel,nr=1,name=cc.channel", *extra,
            pass_fds=(theirs.fileno(), *pass_fds), stderr=subprocess.DEVNULL)
        theirs.close()
        monitor = Monitor(ours)
        deadline = time.monotonic() + DEADLINE_S
        while (outcome := self.outcome(monitor)) is None:
            self.assertLess(time.monotonic(), deadline, self.output("serial"))
            time.sleep(0.1)
        qemu.kill()
        return outcome

    def changed(self, name):
        contents = bytearray((RELEASE / name).read_bytes())
        contents[-1] ^= 1
        return self.write("changed", contents)

    def zeros(self, name, size):
        """Options for a file in fw_cfg."""
        os.truncate(self.write("zeros", b""), size)
        return "-fw_cfg", f"name={name},file=zeros"

    def check_the_limit_on_cached_items(self, firmware, **options):
        """Without the guard, one byte too many is skipped and the guest boots."""
        for size, outcome in (LARGEST_CACHED_ITEM, BOOTED), (LARGEST_CACHED_ITEM + 1, HALTED):
            item = self.zeros("opt/ovmf/X-PciMmio64Mb", size)
            self.assertEqual(self.boot(firmware, *item, **options), outcome)


class Snp(FirmwareTest):
    def test_a_changed_kernel_is_refused(self):
        self.assertEqual(self.boot(SNP, kernel=self.changed("kernel")), HALTED)

    def test_a_changed_initramfs_is_refused(self):
        self.assertEqual(self.boot(SNP, initramfs=self.changed("initramfs")), HALTED)

    def test_a_changed_command_line_is_refused(self):
        self.assertEqual(self.boot(SNP, append=" "), HALTED)

    def test_without_hashes_nothing_boots_where_debians_build_starts_a_disk(self):
        (self.folder / "disk/EFI/BOOT").mkdir(parents=True)
        self.write("disk/EFI/BOOT/BOOTX64.EFI", efi_files.program())
        disk = ("-drive", "file=fat:disk,format=raw,if=none,id=disk,readonly=on",
                "-device", "virtio-blk-pci,drive=disk,bootindex=1")
        self.assertEqual(self.boot(DEBIAN_SNP, *disk, hashes=False), RAN_HOST_CODE)
        self.assertEqual(self.boot(SNP, *disk, hashes=False), GAVE_UP)

    def test_an_unhashed_shim_is_refused_where_debians_build_starts_it(self):
        shim = "-fw_cfg", f"name=etc/boot/shim,file={self.write('shim', efi_files.program())}"
        self.assertEqual(self.boot(DEBIAN_SNP, *shim), RAN_HOST_CODE)
        self.assertEqual(self.boot(SNP, *shim), HALTED)

    def test_an_option_rom_is_ignored_where_debians_build_starts_it(self):
        rom = ("-device", f"pci-testdev,romfile={self.write('rom', efi_files.option_rom())}",
               "-fw_cfg", "name=opt/ovmf/X-PciMmio64Mb,string=0")
        self.assertEqual(self.boot(DEBIAN_SNP, *rom), RAN_HOST_CODE)
        self.assertEqual(self.boot(SNP, *rom), BOOTED)

    def test_an_item_too_large_for_the_cache_is_refused(self):
        self.check_the_limit_on_cached_items(SNP)

    def test_the_guest_boots_and_its_events_replay_to_the_predicted_rtmrs(self):
        """Only a TD has RTMRs. This build reports the same events to a TPM instead."""
        ours, theirs = map(self.enterContext, socket.socketpair())
        self.start("swtpm", "socket", "--tpm2", "--tpmstate", "dir=.", "--log",
                   "file=tpm.log,level=20", "--ctrl", f"type=unixio,clientfd={theirs.fileno()}",
                   pass_fds=[theirs.fileno()], stderr=subprocess.DEVNULL)
        tpm = ("-chardev", f"socket,id=tpm,fd={ours.fileno()}", "-tpmdev",
               "emulator,id=tpm,chardev=tpm", "-device", "tpm-tis,tpmdev=tpm")
        self.assertEqual(self.boot(SNP, *tpm, pass_fds=[ours.fileno()]), BOOTED)

        events = list(tpm_extends(self.output("tpm.log").decode()))
        # A TPM gets a separator for each of PCRs 2 to 6, and RTMR1 gets one for them all.
        events.remove((5, hashlib.sha384(bytes(4)).digest()))
        predicted = measure("tdx", TDX)
        self.assertEqual(replay(events, pcrs=(4, 5)), predicted["rtmr1"])
        self.assertEqual(replay(events, pcrs=range(8, 16)), predicted["rtmr2"])


def tpm_extends(log):
    """The PCR and SHA-384 digest of each TPM2_PCR_Extend in swtpm's log."""
    sizes = {0x04: 20, 0x0B: 32, 0x0C: 48, 0x0D: 64}
    for dump in re.findall(r"SWTPM_IO_Read: length \d+\n((?:[ 0-9A-F]+\n)+)", log):
        command = bytes.fromhex(dump)
        if command[6:10] != b"\0\0\x01\x82":
            continue
        pcr, authorisation_size = struct.unpack_from(">II", command, 10)
        digests = command[18 + authorisation_size + 4:]
        while digests[1] != 0x0C:
            digests = digests[2 + sizes[digests[1]]:]
        yield pcr, digests[2:50]


def replay(events, pcrs):
    register = bytes(48)
    for pcr, digest in events:
        if pcr in pcrs:
            register = hashlib.sha384(register + digest).digest()
    return register.hex()


class Tdx(FirmwareTest):
    def debians_code(self):
        """With our empty variable store, so that Secure Boot is not what refuses."""
        return self.write("firmware", TDX.read_bytes()[:TDX_CODE_OFFSET] +
                          DEBIAN_TDX.read_bytes()[TDX_CODE_OFFSET:])

    def test_the_guest_boots(self):
        self.assertEqual(self.boot(TDX, hashes=False), BOOTED)

    def test_an_item_too_large_for_the_cache_is_refused(self):
        self.check_the_limit_on_cached_items(TDX, hashes=False)

    def test_a_failed_allocation_halts_where_debians_build_goes_on(self):
        blob = self.zeros("etc/boot/initrd", MEMORY_MIB << 20)
        self.assertEqual(self.boot(self.debians_code(), *blob, hashes=False), GAVE_UP)
        self.assertEqual(self.boot(TDX, *blob, hashes=False), HALTED)

    def test_a_kernel_that_is_no_pe_file_is_refused_where_debians_build_starts_it(self):
        kernel = self.write("changed", bytes(2) + (RELEASE / "kernel").read_bytes()[2:])
        self.assertEqual(self.boot(self.debians_code(), kernel=kernel, hashes=False), BOOTED)
        self.assertEqual(self.boot(TDX, kernel=kernel, hashes=False), HALTED)

    def test_debians_keys_would_refuse_the_kernel(self):
        self.assertEqual(self.boot(DEBIAN_TDX, hashes=False), GAVE_UP)
        self.assertIn(b"Secure boot image verification failed", self.output("serial"))


class Measuring(unittest.TestCase):
    def alone(self, tee, firmware):
        return subprocess.run([BIN / "cc-verify", "measure", "--tee", tee, "--firmware", firmware],
                              capture_output=True, text=True, check=True).stdout.split()[-1]

    def test_the_firmware_alone_gives_the_digests_of_other_implementations(self):
        # From virtee/sev-snp-measure, and from Dstack-TEE/dstack's dstack-mr.
        self.assertEqual(self.alone("snp", SNP),
                         "14e544f2b076a25a4b09bd4b3acbc6d8df27c3a8f36aa342"
                         "bc956324f4bb8b00f36d2de5a8dc7667bcf4061b6f316ee9")
        self.assertEqual(self.alone("tdx", TDX),
                         "4971e8e2dc8f73fa38df4f744f09bcd3519562517d0b5a57"
                         "cf6efbfdf310b72ea0a231d62de0a29124957cc3dd9ebe30")

    def test_each_build_is_refused_for_the_other_tee(self):
        for tee, firmware in ("snp", TDX), ("tdx", SNP):
            with self.assertRaises(subprocess.CalledProcessError) as refusal:
                measure(tee, firmware)
            self.assertEqual(refusal.exception.returncode, 1)
