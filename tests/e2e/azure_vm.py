"""An Azure confidential VM as its guest sees it: swtpm behind a played paravisor, and IMDS."""
import base64
import hashlib
import json
import socket
import socketserver
import ssl
import struct
import subprocess
import threading

from simulated import Snp, Tdx
from stand_ins import Reply, StandIn

# TPM 2.0 Library, part 2.
EVICT_CONTROL, NV_UNDEFINE, NV_DEFINE, CREATE_PRIMARY = 0x120, 0x122, 0x12a, 0x131
NV_WRITE, NV_READ, QUOTE, FLUSH, PCR_EXTEND = 0x137, 0x14e, 0x158, 0x165, 0x182
OWNER, RSA, SHA256, NULL, RSASSA = 0x40000001, 0x01, 0x0b, 0x10, 0x14
OWNER_READS_AND_WRITES, RC_SIZE_OF_FIRST_PARAMETER = 0x20002, 0x1d5

HCL_REPORT, USER_DATA, ATTESTATION_KEY = 0x01400001, 0x01400002, 0x81000003
HCL_SIZE, NONCE_MAX = 2048, 50  # Azure also has reports of 2600 bytes, too long for swtpm.


def sized(data):
    return struct.pack(">H", len(data)) + data


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def read_message(stream):
    header = stream.read(10)
    return header and header + stream.read(struct.unpack_from(">I", header, 2)[0] - 10)


def first_parameter(command, handles):
    """The bytes of a command's first parameter, which is sized."""
    at = 10 + 4 * handles
    at += 4 + struct.unpack_from(">I", command, at)[0]
    return command[at + 2:at + 2 + struct.unpack_from(">H", command, at)[0]]


class Imds(StandIn):
    def __init__(self, vm):
        super().__init__()
        self.vm = vm

    def answer(self, request):
        platform = self.vm.platform
        if request.headers["Metadata"] != "true":
            return Reply(400)
        if (request.method, request.path) == ("GET", "/metadata/THIM/amd/certification"):
            reply = {"vcekCert": ssl.DER_cert_to_PEM_cert(platform.read("vcek.der")),
                     "certificateChain": platform.read("chain.pem").decode()}
        elif ((request.method, request.path) == ("POST", "/acc/tdquote")
              and json.loads(request.body) == {"report": base64url(platform.read("tdreport.bin"))}):
            reply = {"quote": base64url(platform.evidence.read_bytes())}
        else:
            return Reply(400)
        return Reply(body=json.dumps(reply).encode())


class AzureVm:
    """`tcti` reaches its TPM. `after_quote` is called after each quote."""

    def __init__(self, test, folder, tee):
        self.tee = tee
        self.after_quote = lambda: None
        self.pending_user_data = None
        self.reads_until_renewal = 0
        self._start_swtpm(test, folder)
        self._make_attestation_key()
        index = struct.pack(">IHIHH", HCL_REPORT, SHA256, OWNER_READS_AND_WRITES, 0, HCL_SIZE)
        self._run(NV_DEFINE, [OWNER], sized(b"") + sized(index))
        self._make_report(bytes(64))
        self._listen(test, folder)
        self.imds = Imds(self).start(test)

    def _start_swtpm(self, test, folder):
        ours, theirs = socket.socketpair()
        self._tpm = test.enterContext(test.enterContext(ours).makefile("rwb"))
        with theirs:
            swtpm = subprocess.Popen(
                ["swtpm", "chardev", "--tpm2", "--tpmstate", f"dir={folder}", "--fd",
                 str(theirs.fileno()), "--flags", "not-need-init,startup-clear"],
                pass_fds=[theirs.fileno()])
        test.addCleanup(swtpm.wait)
        test.addCleanup(swtpm.kill)

    def _exchange(self, command):
        self._tpm.write(command)
        self._tpm.flush()
        return read_message(self._tpm)

    def _run(self, code, handles, parameters=b"", authorised=True):
        password = struct.pack(">IIHBH", 9, 0x40000009, 0, 0, 0) if authorised else b""
        body = struct.pack(f">{len(handles)}I", *handles) + password + parameters
        response = self._exchange(
            struct.pack(">HII", 0x8002 if authorised else 0x8001, 10 + len(body), code) + body)
        assert response[6:10] == bytes(4), f"TPM command {code:#x}: {response.hex()}"
        return response[10:]

    def _make_attestation_key(self):
        restricted_signer = 0x50472
        public = struct.pack(">HHIHHHHHI", RSA, SHA256, restricted_signer, 0, NULL, RSASSA, SHA256,
                             2048, 0)
        response = self._run(CREATE_PRIMARY, [OWNER],
                             sized(bytes(4)) + sized(public + sized(b"")) + sized(b"") + bytes(4))
        handle, = struct.unpack_from(">I", response)
        self._modulus = response[10 + len(public) + 2:][:256]
        self._run(EVICT_CONTROL, [OWNER, handle], struct.pack(">I", ATTESTATION_KEY))
        self._run(FLUSH, [handle], authorised=False)

    def _make_report(self, user_data):
        claims = json.dumps({
            "keys": [{"kid": "HCLAkPub", "key_ops": ["sign"], "kty": "RSA", "e": "AQAB",
                      "n": base64url(self._modulus)}],
            "vm-configuration": {"secure-boot": True, "tpm-enabled": True},
            "user-data": user_data.hex().upper()}).encode()
        snp = self.tee == "snp"
        self.platform = (Snp if snp else Tdx)(report_data=hashlib.sha256(claims).digest())
        hardware = self.platform.read("evidence.bin" if snp else "tdreport.bin")
        self.write_report(
            struct.pack("<4s3I16x1184s5I", b"HCLA", 2, 1236 + len(claims), 2, hardware,
                        20 + len(claims), 1, 2 if snp else 4, 1, len(claims)) + claims)

    def write_report(self, report):
        report = report.ljust(HCL_SIZE, b"\0")
        for at in range(0, HCL_SIZE, 1024):
            self._run(NV_WRITE, [OWNER, HCL_REPORT],
                      sized(report[at:at + 1024]) + struct.pack(">H", at))

    def remove_report(self):
        self._run(NV_UNDEFINE, [OWNER, HCL_REPORT])

    def extend(self, pcr, digest):
        self._run(PCR_EXTEND, [pcr], struct.pack(">IH", 1, SHA256) + digest)

    def _mediate(self, command):
        """Adds what sets Azure's TPM apart from swtpm."""
        code, = struct.unpack_from(">I", command, 6)
        if code == QUOTE and len(first_parameter(command, 1)) > NONCE_MAX:
            return struct.pack(">HII", 0x8001, 10, RC_SIZE_OF_FIRST_PARAMETER)
        response = self._exchange(command)
        if code == QUOTE and response[6:10] == bytes(4):
            self.after_quote()
        elif code == NV_WRITE and command[14:18] == struct.pack(">I", USER_DATA):
            # The new report comes late: in the middle of the second time that it is read.
            self.pending_user_data, self.reads_until_renewal = first_parameter(command, 2), 3
        elif code == NV_READ and self.reads_until_renewal > 0:
            self.reads_until_renewal -= 1
            if self.reads_until_renewal == 0:
                self._make_report(self.pending_user_data)
        return response

    def _listen(self, test, folder):
        vm = self

        class Commands(socketserver.StreamRequestHandler):
            def handle(self):
                while command := read_message(self.rfile):
                    self.wfile.write(vm._mediate(command))

        class Control(socketserver.BaseRequestHandler):
            def handle(self):
                if self.request.recv(64):
                    self.request.sendall(bytes(4))

        for name, handler in (("tpm", Commands), ("tpm.ctrl", Control)):
            server = test.enterContext(socketserver.UnixStreamServer(f"{folder}/{name}", handler))
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            test.addCleanup(server.shutdown)
        self.tcti = f"swtpm:path={folder}/tpm"
