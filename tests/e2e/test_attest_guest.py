"""cc-attest on the kernel's report interfaces, in a guest with the simulation driver."""
import base64
import json
import re
import socket
import struct
import subprocess
import tarfile
import threading
import unittest
from pathlib import Path

from kernel.guest import GuestTest
from simulated import BIN, Snp, Tdx

INFO, SNP_REPORT, TDREPORT, TD_QUOTE = range(4)
SNP, TDX, DEVICE_AND_TSM = 1, 2, 3
NONCE = bytes(range(1, 33))

VCEK = bytes.fromhex("63da758de6644564adc5f4b93be8accd")
ASK = bytes.fromhex("4ab7b379bbac4fe4a02f05aef327c782")

# The guest has no network card, and its only metadata service is the one that the script starts.
# attest prints two lines: the evidence in hex, then the messages and the exit status.
PRELUDE = f"""
    tar -xf /program.tar -C /
    export ASAN_OPTIONS=detect_leaks=0
    attest() {{
        hex=$(/ld-linux-x86-64.so.2 --library-path / /cc-attest report --hex \\
            --imds-url http://127.0.0.1:8080 --nonce {NONCE.hex()} "$@" 2>/messages)
        status=$?
        echo "$hex"; echo "$(cat /messages) (exit $status)"
    }}
"""


def certificate_table(entries):
    head, data = b"", b""
    for guid, contents in entries.items():
        head += struct.pack("<16sII", guid, 24 * (len(entries) + 1) + len(data), len(contents))
        data += contents
    return head + bytes(24) + data


class AttestGuestTest(GuestTest):
    @staticmethod
    def serve(uart, replies):
        with uart, uart.makefile("rb") as stream:
            while header := stream.read(8):
                operation, length = struct.unpack("<II", header)
                stream.read(length)
                payload = replies[operation]
                uart.sendall(struct.pack("<II", 0, len(payload)) + payload)

    def pack_program(self):
        program, archive = BIN / "cc-attest", self.folder / "program.tar"
        libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True))
        with tarfile.open(archive, "w", dereference=True) as tar:
            for file in (program, *map(Path, libraries)):
                tar.add(file, file.name)
        return archive

    def attest_in_guest(self, replies, script, files=()):
        ours, theirs = socket.socketpair()
        threading.Thread(target=self.serve, args=(ours, replies), daemon=True).start()
        with theirs:
            lines = self.boot(
                PRELUDE + script + "\nls /sys/kernel/config/tsm/report | wc -l",
                files=[self.pack_program(), *files], pass_fds=[theirs.fileno()],
                qemu=["-m", "512", "-chardev", f"socket,id=uart,fd={theirs.fileno()}",
                      "-device", "isa-serial,index=1,chardev=uart"]).splitlines()
        self.assertEqual(lines.pop(), "0", "a configfs entry was left behind")
        return list(zip(lines[::2], lines[1::2], strict=True))

    def assert_verifies(self, run, source, platform, *arguments):
        evidence, messages = run
        self.assertRegex(messages, f"{source},.*exit 0")
        done = subprocess.run([BIN / "cc-verify", "-", "--offline", "--root", platform.root,
                               "--report-data", NONCE.hex(), *arguments],
                              input=evidence, capture_output=True, text=True, timeout=300)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_snp(self):
        platform = Snp(report_data=NONCE)
        # It is longer than the first buffer that is offered.
        table = certificate_table({VCEK: platform.read("vcek.der"),
                                   ASK: platform.read("chain.pem").ljust(4096, b"\n")})
        device, tsm = self.attest_in_guest(
            {INFO: struct.pack("<II", SNP, DEVICE_AND_TSM),
             SNP_REPORT: platform.evidence.read_bytes() + table},
            "attest; attest --interface configfs-tsm")
        self.assert_verifies(device, "snp evidence from sev-guest", platform)
        self.assert_verifies(tsm, "snp evidence from configfs-tsm", platform)

    def test_tdx(self):
        platform = Tdx(report_data=NONCE)
        quote = platform.evidence.read_bytes()
        body = json.dumps({"quote": base64.urlsafe_b64encode(quote).decode()})
        reply = self.folder / "reply"
        reply.write_text(f"HTTP/1.0 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}")
        tsm, device = self.attest_in_guest(
            {INFO: struct.pack("<II", TDX, DEVICE_AND_TSM), TDREPORT: platform.read("tdreport.bin"),
             TD_QUOTE: quote},
            """ip link set lo up
               nc -l -p 8080 -e sh -c 'cat /reply; cat >/dev/null' &
               attest; attest --interface tdx-guest""", files=[reply])
        collateral = ("--collateral", platform.folder / "collateral.json")
        self.assert_verifies(tsm, "tdx evidence from configfs-tsm", platform, *collateral)
        self.assert_verifies(device, "tdx evidence from tdx-guest", platform, *collateral)


if __name__ == "__main__":
    unittest.main()
