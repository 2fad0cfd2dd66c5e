"""A loopback stand-in for NVIDIA's Remote Attestation Service, and the tokens that it signs.

It follows "Attest GPU V4" and the claims guide (version 3.0), but appraises nothing: it repeats
what each report and certificate say. The openssl program does its cryptography.
"""
import base64
import hashlib
import json
import re
import struct
import subprocess
import time
from pathlib import Path

from stand_ins import Reply, StandIn

ISSUER = "https://nras.attestation.nvidia.com"
ATTEST, KEYS = "/v4/attest/gpu", "/.well-known/jwks.json"
ABSENT = object()  # As the value of a claim, leaves the claim out.


def openssl(*args, data=b""):
    return subprocess.run(["openssl", *args], input=data, capture_output=True, check=True).stdout


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def encode_part(value):
    return base64url(json.dumps({k: v for k, v in value.items() if v is not ABSENT}).encode())


class Signer:
    def __init__(self, folder, kid):
        self.kid = kid
        self._file = Path(folder, f"{kid}.pem")
        openssl("ecparam", "-name", "secp384r1", "-genkey", "-noout", "-out", self._file)
        point = openssl("pkey", "-in", self._file, "-pubout", "-outform", "DER")[-96:]
        self.jwk = {"kid": kid, "kty": "EC", "crv": "P-384",
                    "x": base64url(point[:48]), "y": base64url(point[48:])}

    def sign(self, claims, header=None):
        head = encode_part({"alg": "ES384", "kid": self.kid, **(header or {})})
        text = f"{head}.{encode_part(claims)}"
        der = openssl("dgst", "-sha384", "-sign", self._file, data=text.encode())
        r, s = der[4:4 + der[3]], der[6 + der[3]:]
        return f"{text}.{base64url(b''.join(n[-48:].rjust(48, bytes(1)) for n in (r, s)))}"

    def answer(self, nonce, gpus, overall=None, header=None, issued=None):
        """`gpus` and `overall` are claims that replace those of a pass."""
        issued = int(time.time()) if issued is None else issued
        common = {"iss": ISSUER, "iat": issued, "nbf": issued, "exp": issued + 3600,
                  "eat_nonce": nonce}
        passed = {**common, "measres": "success", "secboot": True, "dbgstat": "disabled",
                  "x-nvidia-gpu-driver-version": "550.90.07",
                  "x-nvidia-gpu-vbios-version": "96.00.74.00.1A"}
        tokens = {f"GPU-{i}": self.sign({**passed, **gpu}) for i, gpu in enumerate(gpus)}
        submods = {name: ["DIGEST", ["SHA-256", hashlib.sha256(token.encode()).hexdigest()]]
                   for name, token in tokens.items()}
        claims = {**common, "sub": "NVIDIA-PLATFORM-ATTESTATION", "x-nvidia-ver": "3.0",
                  "x-nvidia-overall-att-result": True, "submods": submods, **(overall or {})}
        return [["JWT", self.sign(claims, header)], tokens]


def opaque_fields(report):
    at = 45 + int.from_bytes(report[42:45], "little") + 32 + 2
    fields = {}
    while at < len(report) - 96:
        kind, size = struct.unpack_from("<HH", report, at)
        fields[kind] = report[at + 4:at + 4 + size]
        at += 4 + size
    return fields


class Nras(StandIn):
    def __init__(self, signer):
        super().__init__()
        self.signer = signer
        self.gpu = {}  # Claims that replace the true ones.
        self.overall = {}
        self.extra_gpus = []
        self.clock_ahead_s = 0
        self.any_architecture = False

    def _describe(self, entry, request):
        report = base64.b64decode(entry["evidence"], validate=True)
        chain = base64.b64decode(entry["certificate"], validate=True)
        leaf = openssl("x509", "-noout", "-serial", "-subject", data=chain).decode()
        chip = {"HOPPER": "GH100", "BLACKWELL": "GB100"}[request["arch"]]
        if (report[4:36].hex() != request["nonce"] or chain.count(b"BEGIN CERTIFICATE") != 5
                or not (chip in leaf or self.any_architecture)):
            raise ValueError("the request contradicts its evidence")
        fields = opaque_fields(report)
        return {"ueid": str(int(re.search("serial=(.*)", leaf)[1], 16)),
                "x-nvidia-gpu-driver-version": fields[3].rstrip(bytes(1)).decode(),
                "x-nvidia-gpu-vbios-version": ".".join(f"{fields[6][i]:02X}"
                                                       for i in (3, 2, 1, 0, 4))}

    def _attest(self, request):
        if request["claims_version"] not in ("2.0", "3.0", "4.0"):
            raise ValueError("unknown claims version")
        gpus = [{**self._describe(entry, request), **self.gpu}
                for entry in request["evidence_list"]]
        return self.signer.answer(request["nonce"], gpus + self.extra_gpus, self.overall,
                                  issued=int(time.time()) + self.clock_ahead_s)

    def answer(self, request):
        if (request.method, request.path) == ("GET", KEYS):
            return Reply(body=json.dumps({"keys": [self.signer.jwk]}).encode())
        if (request.method, request.path) != ("POST", ATTEST):
            return Reply(404)
        if request.headers["Content-Type"] != "application/json":
            return Reply(415)
        try:
            return Reply(body=json.dumps(self._attest(json.loads(request.body))).encode())
        except (KeyError, ValueError) as error:
            return Reply(400, json.dumps({"message": str(error)}).encode())
