"""A second reader and writer of receipts, written from docs/receipts.md; and calls to cc-verify."""
import hashlib
import json
import struct
import subprocess

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from link_client import BIN, PATIENCE


def spell(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def read(data):
    return [json.loads(line) for line in data.split(b"\n")[:-1]]


def write(lines):
    return "".join(spell(line) + "\n" for line in lines).encode()


def of_type(lines, *types):
    return [line for line in lines if line["type"] in types]


def records(lines):
    return [json.loads(line["record"]) for line in of_type(lines, "event")]


def public(key):
    return key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw).hex()


def sign(lines, key):
    """The file, with its last line made anew."""
    body = write(lines[:-1])
    statement = f"cc-sandbox receipt v1\n{hashlib.sha512(body).hexdigest()}\n"
    return body + write([{"type": "signature", "key": public(key),
                          "signature": key.sign(statement.encode()).hex()}])


def rechain(lines):
    """Recomputes each record's hash, and the summary's."""
    latest = ""
    for line in of_type(lines, "event"):
        latest = line["hash"] = hashlib.sha256(f"{latest}\n{line['record']}".encode()).hexdigest()
    of_type(lines, "summary")[0].update(hash=latest, records=len(of_type(lines, "event")))
    return lines


def binding(algorithm, label, *fields):
    parts = [label.encode(), *map(bytes.fromhex, fields)]
    return hashlib.new(algorithm, b"".join(struct.pack("<I", len(part)) + part
                                           for part in parts)).hexdigest()


def run_verifier(data, key, *options):
    return subprocess.run([BIN / "cc-verify", "receipt", "-", "--broker-key", key, *options],
                          input=data, capture_output=True, timeout=PATIENCE)


def verdict(data, key, *options):
    done = run_verifier(data, key, "--allow-simulated", "--json", *options)
    assert done.returncode in (0, 1) and not done.stderr, done.stderr
    report = json.loads(done.stdout)
    assert report["verdict"] == ("accept", "reject")[done.returncode]
    return report


def accepted(data, key, *options):
    report = verdict(data, key, *options)
    assert report["verdict"] == "accept", report
    return report
