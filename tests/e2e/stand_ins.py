"""Loopback stand-ins for web services, with faults on demand.

    kds = Kds().start(self)          # Stops when the test ends.
    kds.fail("/crl", Reply(503), times=2)
    run("cc-verify", "--kds-url", kds.url, ...)
    kds.count("/crl")

For another service, subclass StandIn and write answer().
"""
import json
import re
import ssl
import threading
from collections import namedtuple
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

# `target` is as it was sent: a client that takes the server for a proxy sends a whole URL.
Request = namedtuple("Request", "method target path query headers body")


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: bool = False  # Close after half of the body.
    announce_length: bool = True  # Without Content-Length a client cannot see a cut.


# A fault is a Reply, None for no answer ever, or a function of the proper Reply that gives either.
HANG = None


def cut(reply):
    return replace(reply, cut=True)


def cut_unannounced(reply):
    return replace(reply, cut=True, announce_length=False)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, url.path, dict(parse_qsl(url.query)),
                          self.headers, body)
        reply = self.server.stand_in.serve(request)
        if reply is HANG:
            self.server.stand_in.stopped.wait()
            return
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if reply.announce_length:
            self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body[:len(reply.body) // 2] if reply.cut else reply.body)

    do_POST = do_GET

    def log_message(self, *args):
        pass

    def finish(self):
        try:
            super().finish()
        except OSError:
            pass

    def handle(self):
        try:
            super().handle()
        except OSError:
            pass  # The client has had enough.


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class StandIn:
    def __init__(self):
        self.requests = []
        self.stopped = threading.Event()
        self._faults = []
        self._lock = threading.Lock()

    def answer(self, request):
        raise NotImplementedError

    def start(self, test, certificate=None):
        """`certificate` is a PEM file with a key and its certificate, for https."""
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        test.addCleanup(self.stop)
        return self

    def stop(self):
        """From now on connections are refused."""
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, text, fault, times=float("inf")):
        """The next requests whose target holds `text` meet the fault. Earlier ones go first."""
        self._faults.append([text, fault, times])

    def recover(self):
        self._faults = []

    def count(self, text=""):
        return sum(text in request.target for request in self.requests)

    def serve(self, request):
        with self._lock:
            self.requests.append(request)
            due = next((f for f in self._faults if f[0] in request.target and f[2] > 0), None)
            if due:
                due[2] -= 1
        if not due:
            return self.answer(request)
        return due[1](self.answer(request)) if callable(due[1]) else due[1]


class Kds(StandIn):
    """AMD's Key Distribution Service."""

    LEVELS = {"blSPL", "teeSPL", "snpSPL", "ucodeSPL"}

    def __init__(self):
        super().__init__()
        self._items = {}

    @staticmethod
    def _key(path, query):
        return path, frozenset((name, int(value)) for name, value in query.items())

    def put(self, target, body):
        url = urlsplit(target)
        self._items[self._key(url.path, dict(parse_qsl(url.query)))] = body

    def put_folder(self, folder):
        """Serves the files that the folder's index.json names for each path and query."""
        for target, name in json.loads(Path(folder, "index.json").read_text()).items():
            self.put(target, Path(folder, name).read_bytes())

    def answer(self, request):
        known = self.LEVELS | ({"fmcSPL"} if "/Turin/" in request.path else set())
        if not all(name in known and value.isdigit() for name, value in request.query.items()):
            return Reply(400)
        body = self._items.get(self._key(request.path, request.query))
        return Reply(404) if body is None or request.method != "GET" else Reply(body=body)


class Pcs(StandIn):
    """Intel's PCS, version 4, with the root CRL's file on the same host; or a PCCS."""

    FILES = ("tcb_info.json", "qe_identity.json", "tcb_signing_chain.pem", "pck_crl.der",
             "pck_crl_chain.pem", "root_crl.der")

    def __init__(self, pccs=False):
        super().__init__()
        self.pccs = pccs
        self.files = {}
        self.ca = "platform"

    def put_folder(self, folder):
        self.files = {name: Path(folder, name).read_bytes() for name in self.FILES}

    def _signed(self, name, header, chain):
        return Reply(body=self.files[name], headers={header: quote(self.files[chain], safe="")})

    def _tcb_info(self, query):
        if not re.fullmatch("[0-9a-fA-F]{12}", query.get("fmspc", "")):
            return Reply(400)
        held = json.loads(self.files["tcb_info.json"])["tcbInfo"]["fmspc"]
        if held.lower() != query["fmspc"].lower():
            return Reply(404)
        return self._signed("tcb_info.json", "TCB-Info-Issuer-Chain", "tcb_signing_chain.pem")

    def _pck_crl(self, query):
        if query.get("ca") != self.ca:
            return Reply(404 if query.get("ca") in ("platform", "processor") else 400)
        reply = self._signed("pck_crl.der", "SGX-PCK-CRL-Issuer-Chain", "pck_crl_chain.pem")
        if query.get("encoding") == "der":
            return reply
        pem = ssl.DER_cert_to_PEM_cert(reply.body).replace("CERTIFICATE", "X509 CRL")
        return replace(reply, body=(reply.body.hex() if self.pccs else pem).encode())

    def _route(self, path, query):
        if path == "/tdx/certification/v4/tcb":
            return self._tcb_info(query)
        if path == "/tdx/certification/v4/qe/identity":
            return self._signed("qe_identity.json", "SGX-Enclave-Identity-Issuer-Chain",
                                "tcb_signing_chain.pem")
        if path == "/sgx/certification/v4/pckcrl":
            return self._pck_crl(query)
        if path == "/sgx/certification/v4/rootcacrl" and self.pccs:
            return Reply(body=self.files["root_crl.der"].hex().encode())
        if path == "/IntelSGXRootCA.der" and not self.pccs:
            return Reply(body=self.files["root_crl.der"])
        return Reply(404)

    def answer(self, request):
        reply = self._route(request.path, request.query)
        headers = {"Request-ID": f"{len(self.requests):032x}", **reply.headers}
        # A PCCS behind an HTTP/2 front end gives its header names in lower case.
        return replace(reply, headers={name.lower() if self.pccs else name: value
                                       for name, value in headers.items()})
