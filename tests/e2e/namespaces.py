"""Network namespaces with no route out, and a capture of what crosses between them."""
import collections
import contextlib
import ctypes
import os
import secrets
import shutil
import signal
import socket
import subprocess
import threading
import unittest

from link_client import wait_until

CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
SOL_PACKET, PACKET_STATISTICS = 263, 6


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


def join(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Namespace:
    """`with Namespace() as space:` ends what runs in it too. Skips the test without root."""

    def __enter__(self):
        self.name = f"cc-{secrets.token_hex(4)}"
        self.prefix = ["ip", "netns", "exec", self.name]
        if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", self.name],
                                                    capture_output=True).returncode:
            raise unittest.SkipTest("network namespaces need root and iproute2")
        self.ip("link", "set", "lo", "up")
        return self

    def __exit__(self, *_):
        self.kill_all()
        ip("netns", "delete", self.name)

    def ip(self, *arguments):
        return ip("-n", self.name, *arguments)

    def pids(self):
        return [pid for pid in map(int, ip("netns", "pids", self.name).split())
                if pid != os.getpid()]

    def kill_all(self):
        def none_left():
            pids = self.pids()
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not pids
        wait_until(none_left, "the namespace is empty")

    @contextlib.contextmanager
    def entered(self):
        """For this thread, and the threads, sockets and processes that it makes meanwhile."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as there:
            join(there)
            try:
                yield
            finally:
                join(home)


class Capture:
    """`with Capture(interface) as capture:` fills `streams` with the bytes of each direction of
    each TCP connection, and `other` with all else. It fails if it missed a packet."""

    def __init__(self, interface):
        self.streams, self.other = collections.defaultdict(bytearray), bytearray()
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20)
        self._socket.bind((interface, ETH_P_ALL))
        self._socket.settimeout(0.05)
        self._stopping = False
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        self._thread.join()
        with self._socket:
            assert self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8)[4:] == bytes(4)

    def _run(self):
        while True:
            try:
                packet = self._socket.recv(1 << 17)
            except TimeoutError:
                if self._stopping:
                    return
                continue
            if packet[0] >> 4 == 4 and packet[9] == socket.IPPROTO_TCP:
                segment = packet[(packet[0] & 15) * 4:]
                self.streams[packet[12:20] + segment[:4]] += segment[(segment[12] >> 4) * 4:]
            else:
                self.other += packet

    def contents(self):
        return [*self.streams.values(), self.other]
