"""Simulated platforms, with their evidence and what their vendor's service would publish."""
import atexit
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

BIN = Path(os.environ["CC_BIN"])

# Keys are slow to make, so all the tests of one process share them.
_SCRATCH = Path(tempfile.mkdtemp(prefix="cc-simulated-"))
atexit.register(shutil.rmtree, _SCRATCH)


class _Platform:
    """Its collateral lasts 30 days."""

    def __init__(self, name, report_data, age_minutes, revoked, evaluation=0):
        self.folder = Path(tempfile.mkdtemp(dir=_SCRATCH))
        subprocess.run([BIN / "sim-evidence", name, _SCRATCH / name, self.folder,
                        report_data.ljust(64, b"\0").hex(), str(age_minutes), str(int(revoked)),
                        str(evaluation)], check=True)
        self.evidence = self.folder / "evidence.bin"
        self.root = self.folder / "root.pem"

    def read(self, name):
        return (self.folder / name).read_bytes()


class Snp(_Platform):
    def __init__(self, product="Genoa", report_data=b"", revoked=False):
        super().__init__(product, report_data, 0, revoked)
        self.product = product

    def publish(self, kds):
        report = self.evidence.read_bytes()
        tcb, chip = report[0x180:0x188], report[0x1a0:0x1e0]
        if self.product == "Turin":
            vcek = "{}?fmcSPL={}&blSPL={}&teeSPL={}&snpSPL={}".format(chip[:8].hex(), *tcb[:4])
        else:
            vcek = f"{chip.hex()}?blSPL={tcb[0]}&teeSPL={tcb[1]}&snpSPL={tcb[6]}"
        kds.put(f"/vcek/v1/{self.product}/{vcek}&ucodeSPL={tcb[7]}", self.read("vcek.der"))
        kds.put(f"/vcek/v1/{self.product}/cert_chain", self.read("chain.pem"))
        kds.put(f"/vcek/v1/{self.product}/crl", self.read("crl.der"))


class Tdx(_Platform):
    def __init__(self, report_data=b"", age_minutes=60, revoked=False, evaluation=0):
        super().__init__("tdx", report_data, age_minutes, revoked, evaluation)

    def publish(self, pcs):
        bundle = json.loads(self.read("collateral.json"))
        quote = self.evidence.read_bytes()
        begin = b"-----BEGIN CERTIFICATE-----"
        pcs.files = {
            "tcb_info.json": bundle["tcbInfo"].encode(),
            "qe_identity.json": bundle["enclaveIdentity"].encode(),
            "tcb_signing_chain.pem": bundle["signingChain"].encode(),
            "pck_crl.der": bytes.fromhex(bundle["platformCrl"]),
            "pck_crl_chain.pem": begin + quote.split(begin, 2)[2].rstrip(b"\0"),
            "root_crl.der": bytes.fromhex(bundle["rootCrl"]),
        }
