"""A second reader of sealed snapshots, written from docs/snapshot-format.md."""
import base64
import hmac
import json
import struct
import subprocess

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

MAGIC = b"ccsnap\0\1"
CHUNK, MANIFEST = b"\1", b"\2"


def lineage_key(master_key_file, sealed):
    """Opens a row of the table lineages. The key follows the digest of its purpose."""
    raw = base64.b64decode(sealed)
    return AESGCM(master_key_file[-32:]).decrypt(raw[1:13], raw[13:], raw[:1])[32:]


def compress(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def decompress(data):
    """None if zstd refuses it."""
    done = subprocess.run(["zstd", "-dc"], input=data, capture_output=True)
    return done.stdout if done.returncode == 0 else None


class Lineage:
    def __init__(self, store, key):
        self.store = store
        self.naming, self.sealing = (
            HKDFExpand(hashes.SHA256(), 32, f"cc-sandbox snapshot {use} v1".encode()).derive(key)
            for use in ("names", "contents"))

    def open(self, kind, writer, name):
        data = (self.store / writer / name.hex()).read_bytes()
        assert data[:8] == MAGIC and len(data) % 4096 == 0
        body = AESGCM(self.sealing).decrypt(data[8:20], data[20:], MAGIC + kind + name)
        plain = decompress(body[4:4 + struct.unpack_from("<I", body)[0]])
        assert hmac.digest(self.naming, kind + plain, "sha256") == name
        return plain

    def manifest(self, snapshot, root):
        """The notes, and for each part its chunks as (writer, name)."""
        data = self.open(MANIFEST, snapshot, root)

        def take(count):
            nonlocal data
            taken, data = data[:count], data[count:]
            return taken

        def number(width):
            return int.from_bytes(take(width), "little")

        assert take(24) == snapshot.encode()
        notes, parts = json.loads(take(number(4))), {}
        for _ in range(number(4)):
            name = take(number(2)).decode()
            number(8)  # Its size.
            extents = [struct.unpack("<I32s32s24s32sI", take(128)) for _ in range(number(4))]
            parts[name] = [(extent[3].decode(), extent[4]) for extent in extents]
        assert not data
        return notes, parts
