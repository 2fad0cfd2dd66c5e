"""The simulation driver's interfaces, against a scripted security processor."""

import contextlib
import errno
import json
import pathlib
import socket
import struct
import subprocess
import threading
import unittest

from kernel.guest import GuestTest

INFO, SNP_REPORT, TDREPORT, TD_QUOTE = range(4)
OK, BUSY, FAILED = range(3)
SNP, TDX = 1, 2
DEVICE, TSM = 1, 2
GET_REPORT, GET_DERIVED_KEY, GET_EXT_REPORT = range(3)

REPORT_DATA = bytes(range(64))
UNTOUCHED = 0xee  # What report_probe fills its outputs with.
INVALID_LEN = 1 << 32


def pattern(length):
    return bytes(i % 251 for i in range(length))


REPORT = pattern(1184)
CERTS = struct.pack("<16sII24x", b"G" * 16, 48, 5000) + pattern(5000)

# Prints the provider's name, its files, and the named blobs in hex, a line each.
READ_TSM = """
    cd /sys/kernel/config/tsm/report && mkdir one && cd one
    cat provider; echo *
    cat /report_data >inblob
    blob() { xxd -p $1 | tr -d '\\n'; echo; }
"""
LIST_INTERFACES = """
    ls /dev | grep guest
    cd /sys/kernel/config/tsm/report && mkdir one 2>/dev/null && cat one/provider 2>/dev/null
"""


def info(tee, interfaces=DEVICE | TSM):
    return OK, struct.pack("<II", tee, interfaces)


class SimDriverTest(GuestTest):
    def serve(self, uart, replies):
        with uart, uart.makefile("rb") as stream, contextlib.suppress(ConnectionError):
            for status, payload in replies:
                header = stream.read(8)
                if not header:
                    return
                op, length = struct.unpack("<II", header)
                self.requests.append((op, stream.read(length)))
                uart.sendall(struct.pack("<II", status, len(payload)) + payload)
            stream.read()  # QEMU drops what it has not delivered once we hang up.

    def run_with(self, replies, script, **options):
        """Returns the script's lines. self.requests is what the processor was asked."""
        probe, report_data = self.folder / "probe", self.folder / "report_data"
        source = pathlib.Path(__file__).parent / "kernel/report_probe.c"
        subprocess.run(["gcc", "-static", "-o", probe, source], check=True)
        report_data.write_bytes(REPORT_DATA)
        self.requests = []
        ours, theirs = socket.socketpair()
        threading.Thread(target=self.serve, args=(ours, replies), daemon=True).start()
        with theirs:
            return self.boot(
                script, files=[probe, report_data], pass_fds=[theirs.fileno()],
                qemu=["-chardev", f"socket,id=uart,fd={theirs.fileno()}",
                      "-device", "isa-serial,index=1,chardev=uart"], **options).splitlines()

    def test_snp_ioctls(self):
        calls = {  # COMMAND MSG_VERSION VMPL CERTS_LEN
            "plain": f"{GET_REPORT} 1 2 0",
            "extended": f"{GET_EXT_REPORT} 1 0 8192",
            "short": f"{GET_EXT_REPORT} 1 0 4096",
            "no buffer": f"{GET_EXT_REPORT} 1 0 0",
            "unaligned": f"{GET_EXT_REPORT} 1 0 5000",
            "too long": f"{GET_EXT_REPORT} 1 0 20480",
            "version 0": f"{GET_REPORT} 0 0 0",
            "vmpl 4": f"{GET_REPORT} 1 4 0",
            "unknown": "9 1 0 0",
            "throttled": f"{GET_REPORT} 1 0 0",
            "failed": f"{GET_REPORT} 1 0 0",
            "after failure": f"{GET_REPORT} 1 0 0",
        }
        good = (OK, REPORT + CERTS)
        lines = self.run_with([info(SNP), *[good] * 4, (BUSY, b""), good, (FAILED, b""), good],
                              "\n".join(f"probe snp {call}" for call in calls.values()))
        got = dict(zip(calls, map(json.loads, lines), strict=True))

        self.assertEqual({name: (call["errno"], call["exitinfo2"]) for name, call in got.items()}, {
            "plain": (0, UNTOUCHED), "extended": (0, UNTOUCHED),
            "short": (errno.EIO, INVALID_LEN), "no buffer": (errno.EIO, INVALID_LEN),
            "unaligned": (errno.EINVAL, 0xff), "too long": (errno.EINVAL, 0xff),
            "version 0": (errno.EINVAL, UNTOUCHED), "vmpl 4": (0, UNTOUCHED),
            "unknown": (errno.ENOTTY, 0xff), "throttled": (0, UNTOUCHED),
            "failed": (errno.EIO, 0x13), "after failure": (errno.ENOTTY, UNTOUCHED)})
        response = (struct.pack("<II24x", 0, len(REPORT)) + REPORT).ljust(4000, b"\0").hex()
        for name in ("plain", "extended", "throttled"):
            self.assertEqual(got[name]["response"], response, name)
        self.assertEqual(got["extended"]["certs"], CERTS.ljust(8192, b"\0").hex() + "ee" * 8192)
        for name in ("short", "no buffer"):
            self.assertEqual((got[name]["certs_len"], got[name]["response"]), (8192, "ee" * 4000))
        self.assertEqual(got["vmpl 4"]["response"], "16" + "00" * 3999)
        self.assertEqual(self.requests, [(INFO, b"")] + [
            (SNP_REPORT, REPORT_DATA + struct.pack("<I", vmpl)) for vmpl in [2] + [0] * 6])

    def test_snp_tsm(self):
        lines = self.run_with(
            [info(SNP, TSM), (OK, REPORT + CERTS + bytes(100)), (OK, REPORT)],
            READ_TSM + "blob outblob; blob auxblob; echo 1 >privlevel; blob auxblob;"
                       "ls /dev | grep guest")
        self.assertEqual(lines, [
            "sev_guest", "auxblob generation inblob outblob privlevel privlevel_floor provider",
            REPORT.hex(), CERTS.hex(), ""])
        self.assertEqual([request[64:] for _, request in self.requests[1:]],
                         [b"\0\0\0\0", b"\1\0\0\0"])

    def test_tdx(self):
        report, quote = pattern(1024), pattern(5006)
        again = "cat /report_data >inblob; wc -c outblob 2>&1 | head -n 1;"
        lines = self.run_with(
            [info(TDX), (OK, report), (FAILED, b""), (OK, quote), (FAILED, b""), (BUSY, b""),
             (OK, pattern(8192))],
            "probe tdx 1; probe tdx 1; probe tdx 2" + READ_TSM + "blob outblob;" + again * 3)
        calls = [json.loads(line) for line in lines[:3]]
        self.assertEqual([call["errno"] for call in calls], [0, errno.EIO, errno.ENOTTY])
        self.assertEqual(calls[0]["report"], report.hex())
        self.assertEqual(lines[3:], [
            "tdx_guest", "generation inblob outblob provider", quote.hex(), "0 outblob",
            "wc: outblob: Device or resource busy", "wc: outblob: File too large"])
        self.assertEqual(self.requests[1:],
                         [(TDREPORT, REPORT_DATA)] * 2 + [(TD_QUOTE, REPORT_DATA)] * 4)

    def test_device_without_tsm(self):
        self.assertEqual(self.run_with([info(SNP, DEVICE)], LIST_INTERFACES), ["sev-guest"])

    def test_oversized_reply_registers_nothing(self):
        self.assertEqual(self.run_with([(OK, bytes(32769))], LIST_INTERFACES), [])

    def test_no_uart_registers_nothing(self):
        self.assertEqual(self.boot(LIST_INTERFACES), "")

    def test_production_kernel_never_asks(self):
        self.assertEqual(self.run_with([info(SNP)], LIST_INTERFACES, kernel="kernel"), [])
        self.assertEqual(self.requests, [])


if __name__ == "__main__":
    unittest.main()
