"""Receipts of sandboxes that are pooled, renewed, reconnected, forked and resumed."""
import base64
import json
import ssl
import sys
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from lifecycle_case import LifecycleCase  # noqa: E402
from link_client import wait_until  # noqa: E402
from receipt_format import accepted, of_type, read  # noqa: E402
from sandbox_case import hostile  # noqa: E402
from simulated import Tdx  # noqa: E402
from stand_ins import Kds, Pcs  # noqa: E402


def bundle_of(record):
    """The collateral of a simulated TDX guest's attestation, as the simulator writes it."""
    root = x509.load_der_x509_certificate(base64.b64decode(record["root"]))
    bundle = {"signingChain": root.public_bytes(Encoding.PEM).decode()}
    for item in map(base64.b64decode, record["collateral"]):
        if item.startswith(b"{"):
            bundle[item.split(b'"')[1].decode()] = item.decode()
            continue
        try:
            issuer = x509.load_der_x509_crl(item).issuer
            if issuer == root.subject or "Platform CA" in issuer.rfc4514_string():
                bundle["rootCrl" if issuer == root.subject else "platformCrl"] = item.hex()
        except ValueError:
            if "TCB Signing" in x509.load_der_x509_certificate(item).subject.rfc4514_string():
                bundle["signingChain"] = ssl.DER_cert_to_PEM_cert(item) + bundle["signingChain"]
    return bundle


class Lives(LifecycleCase):
    def receipt(self, handle):
        key = self.call("GET", "/broker/key")["key"]
        return accepted(self.call("GET", f"/receipts/{handle['sandboxID']}"), key)

    def occasions(self, handle):
        return [[each["occasion"] for each in boot["attestations"]]
                for boot in self.receipt(handle)["boots"]]

    def test_every_boot_is_in_it(self):
        self.start_broker("--pool", "1", "--pool-max", "1", "--warm", "busybox,1,128")
        self.await_pool(1)
        handle = self.create()
        path = f"/sandboxes/{handle['sandboxID']}"
        self.assertTrue(handle["cc"]["pooled"])
        first = self.receipt(handle)
        self.assertIn("had not ended", " ".join(first["warnings"]))
        self.kill_broker()
        self.start_broker("--evidence-age", "8")
        wait_until(lambda: "renewal" in self.occasions(handle)[0], "the evidence is renewed")
        self.cli("broker", "stop", "--keep")
        self.start_broker()
        fork, = self.call("POST", f"{path}/fork", {}, 201)
        self.call("POST", f"{path}/pause", {"memory": False}, 204)
        self.call("PUT", "/policies/users/owner", {"version": 1})
        self.call("POST", f"{path}/connect", {"timeout": 600}, 201)
        self.cli("broker", "stop")

        self.start_broker()
        served, resumed = self.occasions(handle)
        self.assertRegex(" ".join(served), "^launch reconnect (renewal )+reconnect$")
        self.assertEqual(resumed, ["launch"])
        last, forked = self.receipt(handle), self.receipt(fork["sandbox"])
        self.assertEqual((last["ended"], len(last["policies"])), (True, 2))
        self.assertEqual(forked["sandbox"]["lineage"], handle["sandboxID"])
        launches = [boot["launch_id"] for boot in last["boots"] + forked["boots"]]
        self.assertEqual((len(launches), len(set(launches))), (3, 3))
        events = of_type(read(self.cli("receipt", handle["sandboxID"]).stdout), "event")
        self.assertEqual(events[first["audit"]["records"] - 1]["hash"], first["audit"]["hash"])

    def test_collateral_that_was_fetched_is_in_it(self):
        """As on hardware, the host brings none."""
        self.tee = "sim-tdx"
        kds, pcs = Kds().start(self), Pcs().start(self)
        self.env.update(CC_OFFLINE="0", CC_KDS_URL=kds.url, CC_PCS_URL=pcs.url,
                        XDG_CACHE_HOME=str(self.folder / "cache"))
        self.start_broker()
        shown = self.get(self.create(), "/attestation")
        platform = Tdx()
        platform.evidence.write_bytes(base64.b64decode(shown["evidence"]))
        (platform.folder / "collateral.json").write_text(json.dumps(bundle_of(shown)))
        platform.publish(pcs)
        self.shell("true", "--receipt", self.folder / "receipt", *hostile(hide_collateral=True))
        fetched = pcs.count()
        self.assertGreater(fetched, 0)
        accepted((self.folder / "receipt").read_bytes(), self.call("GET", "/broker/key")["key"])
        self.assertEqual(pcs.count(), fetched)
