"""Sits between a broker and a real cc-launch, as a host's operator does.

Usage: hostile_host.py OPTIONS_AS_JSON LAUNCHER...

    vm           members to replace in the VM's description
    cmdline      [old, new]: text to replace in the command line
    flip         {role: [path, offset]}: boot that file with one bit changed
    boot         {role: path}: boot that file instead
    host_data    true: change one bit of it
    hide_root    true: leave the simulator's root and collateral out of the reply
    hide_collateral  true: leave out only the collateral
    record       a file for every byte that crosses the link, each way
    port         "silent", or hex: what the broker gets in place of the guest's bytes
    corrupt_at   change one bit of the guest's bytes at this offset
"""
import hashlib
import json
import os
import struct
import subprocess
import sys
import threading
from pathlib import Path

from link_client import DATA, LAUNCH, NEED, STARTED, data_frames, frame

OPTIONS = json.loads(sys.argv[1])
RECORD = open(OPTIONS.get("record", os.devnull), "ab", buffering=0)


def read(fd, count):
    data = os.read(fd, count)
    RECORD.write(data)
    return data


def read_exactly(fd, count):
    data = b""
    while len(data) < count:
        data += read(fd, count - len(data)) or sys.exit(0)
    return data


def read_frame(fd):
    kind, size = struct.unpack(">BI", read_exactly(fd, 5))
    return kind, read_exactly(fd, size)


def write(fd, data):
    while data:
        data = data[os.write(fd, data):]


def alter(vm):
    """Returns the files that this host supplies itself, by digest."""
    files = {role: Path(path).read_bytes() for role, path in OPTIONS.get("boot", {}).items()}
    for role, (path, offset) in OPTIONS.get("flip", {}).items():
        files[role] = bytearray(Path(path).read_bytes())
        files[role][offset] ^= 1
    for role, data in files.items():
        vm["files"][role] = {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
    if "cmdline" in OPTIONS:
        vm["cmdline"] = vm["cmdline"].replace(*OPTIONS["cmdline"])
    if OPTIONS.get("host_data"):
        vm["host_data"] = f"{int(vm['host_data'][0], 16) ^ 1:x}" + vm["host_data"][1:]
    vm.update(OPTIONS.get("vm", {}))
    return {vm["files"][role]["sha256"]: bytes(data) for role, data in files.items()}


def launch(to_launcher, from_launcher):
    message = json.loads(read_frame(0)[1])
    own = alter(message["vm"])
    sizes = {file["sha256"]: file["size"] for file in message["vm"]["files"].values()}
    write(to_launcher, frame(LAUNCH, json.dumps(message).encode()))
    while True:
        kind, payload = read_frame(from_launcher)
        if kind == NEED and payload.hex() in own:
            write(to_launcher, data_frames(own[payload.hex()]))
            continue
        if kind == STARTED and OPTIONS.get("hide_root"):
            payload = json.dumps({**{key: value for key, value in json.loads(payload).items()
                                     if key != "simulation"}, "accel": "kvm"}).encode()
        if kind == STARTED and OPTIONS.get("hide_collateral"):
            started = json.loads(payload)
            started["simulation"]["collateral"] = []
            payload = json.dumps(started).encode()
        write(1, frame(kind, payload))
        if kind != NEED:
            return
        left = sizes[payload.hex()]
        while left:
            piece = read_frame(0)[1]
            write(to_launcher, frame(DATA, piece))
            left -= len(piece)


def from_guest(source):
    offset = OPTIONS.get("corrupt_at", -1)
    while data := bytearray(read(source, 65536)):
        if 0 <= offset < len(data):
            data[offset] ^= 1
        offset -= len(data)
        if "port" not in OPTIONS:
            write(1, data)
    os._exit(0)


def main():
    with subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        launch(launcher.stdin.fileno(), launcher.stdout.fileno())
        if OPTIONS.get("port", "silent") != "silent":
            write(1, bytes.fromhex(OPTIONS["port"]))
        threading.Thread(target=from_guest, args=[os.dup(launcher.stdout.fileno())],
                         daemon=True).start()
        try:
            while data := read(0, 65536):
                write(launcher.stdin.fileno(), data)
        except ConnectionError:
            pass


main()
