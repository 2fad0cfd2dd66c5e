"""Loopback servers that stand in for the internet, and the broker's settings that lead to them.

    internet = self.enterContext(Internet(folder))
    api = internet.https("api.test")              # Or .http(), .tcp(); each has .port and .rule
    internet.configure(home)                      # Before the broker starts
    ... create a sandbox with {"cc": {"allow": [api.rule]}}, and bind secrets to "api.test" ...
    api.requests                                  # What arrived

A handler is `handle(exchange)`, where `exchange` is an Exchange. The default one echoes.
"""
import collections
import contextlib
import datetime
import ipaddress
import json
import socket
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

Request = collections.namedtuple("Request", "method target headers")
PEM = serialization.Encoding.PEM


class Authority:
    """A CA such as a public one. Its certificate is the file `path`."""

    def __init__(self, folder, name="test-ca"):
        self.folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        self.path = folder / f"{name}.pem"
        self.path.write_bytes(self._sign(self.name, self.key, x509.BasicConstraints(True, None)))

    def _sign(self, subject, key, extension):
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        is_ca = key is self.key
        return (x509.CertificateBuilder(self.name, subject, key.public_key(),
                                        x509.random_serial_number())
                .not_valid_before(now - day).not_valid_after(now + day)
                .add_extension(extension, is_ca).sign(self.key, hashes.SHA256()).public_bytes(PEM))

    def server_context(self, host):
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.IPAddress(ipaddress.ip_address(host)) if host[-1].isdigit() \
            else x509.DNSName(host)
        path = self.folder / f"{host}.server.pem"
        path.write_bytes(
            self._sign(x509.Name.from_rfc4514_string(f"CN={host}"), key,
                       x509.SubjectAlternativeName([name]))
            + key.private_bytes(PEM, serialization.PrivateFormat.PKCS8,
                                serialization.NoEncryption()))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context


class Exchange(BaseHTTPRequestHandler):
    """One request: `command`, `path`, `headers`, and ways to read its body and to reply."""
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._dispatch

    def _dispatch(self):
        self.server.requests.append(Request(self.command, self.path, self.headers))
        self.server.handle(self)

    def log_message(self, *_):
        pass

    def pieces(self):
        """The body as it arrives."""
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers["Content-Length"] or 0)
        while left and (piece := self.rfile.read1(min(left, 1 << 20))):
            left -= len(piece)
            yield piece

    def body(self):
        return b"".join(self.pieces())

    def begin(self, status=200, headers={"Transfer-Encoding": "chunked"}):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data):
        """An empty one is the last."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def reply(self, body=b"", status=200, headers={}):
        self.begin(status, {"Content-Length": len(body), **headers})
        if self.command != "HEAD":
            self.wfile.write(body)


def echo(exchange):
    """Replies with the whole request."""
    exchange.reply(f"{exchange.requestline}\n{exchange.headers}".encode() + exchange.body())


def echo_bytes(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


class Server(socketserver.ThreadingTCPServer):
    """`handle` may be replaced while it runs."""
    daemon_threads = True
    block_on_close = False
    request_queue_size = 256

    def __init__(self, host, address, handle, tls=None, speaks_http=True):
        super().__init__((address, 0), Exchange)
        self.host, self.handle, self.tls, self.speaks_http = host, handle, tls, speaks_http
        self.port = self.server_address[1]
        self.authority = f"{host}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.authority}"
        self.rule = {"host": host, "ports": [self.port], "addresses": [address]}
        self.requests = []
        self.connections = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, client_address):
        self.connections += 1
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            if not self.speaks_http:
                return self.handle(request)
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as stream:
                super().finish_request(stream, client_address)


class Internet(contextlib.ExitStack):
    """Its names are all that the broker can resolve, so no test can reach anything else."""

    def __init__(self, folder):
        super().__init__()
        self.authority = Authority(folder)
        self.hosts = {}

    def _start(self, host, address, *arguments):
        server = self.enter_context(Server(host, address, *arguments))
        self.callback(server.shutdown)
        if host != address:
            self.hosts[host] = [address]
        return server

    def https(self, host, handle=echo, address="127.0.0.1", tls=None):
        return self._start(host, address, handle, tls or self.authority.server_context(host))

    def http(self, host, handle=echo, address="127.0.0.1"):
        return self._start(host, address, handle)

    def tcp(self, host, handle=echo_bytes, address="127.0.0.1"):
        """This handler takes the socket."""
        return self._start(host, address, handle, None, False)

    def configure(self, home):
        """Sets its part of the "egress" section of the home's config.json, and keeps the rest."""
        home.mkdir(mode=0o700, exist_ok=True)
        path = home / "config.json"
        config = json.loads(path.read_text()) if path.exists() else {"version": 1}
        config.setdefault("egress", {}).update(
            hosts=self.hosts, ca_files=[str(self.authority.path)], system_resolver=False)
        path.write_text(json.dumps(config))
