"""Makes images in each form that `image import` takes, and serves them as a registry does."""
import base64
import gzip
import hashlib
import http.server
import io
import json
import tarfile
import threading
import urllib.parse

OCI = "application/vnd.oci.image."
AMD64 = {"os": "linux", "architecture": "amd64"}
MTIME = 1700000000


def entry(name, data=b"", type=tarfile.REGTYPE, mode=0o644, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.size, info.mtime = type, mode, len(data), MTIME
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def folder(name, mode=0o755, **fields):
    return entry(name, type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, mode=0o777, linkname=target)


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=target)


def tar(*entries, format=tarfile.PAX_FORMAT):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return output.getvalue()


def tar_of(files):
    return tar(*(entry(name, data) for name, data in files.items()))


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def encode(document):
    return json.dumps(document).encode()


def configuration(layers, run=None, **fields):
    return encode({**AMD64, "config": run, **fields,
                   "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}})


class Layout:
    """An OCI layout. `blobs` maps digests to bytes."""

    def __init__(self):
        self.blobs = {}
        self.entries = []

    def blob(self, data, kind):
        self.blobs[digest(data)] = data
        return {"mediaType": OCI + kind, "digest": digest(data), "size": len(data)}

    def manifest(self, layers, config=None, compress=gzip.compress, kind="layer.v1.tar+gzip"):
        return self.blob(encode({
            "schemaVersion": 2, "mediaType": OCI + "manifest.v1+json",
            "config": self.blob(config or configuration(layers), "config.v1+json"),
            "layers": [self.blob(compress(layer), kind) for layer in layers]}), "manifest.v1+json")

    def index(self, entries):
        return self.blob(encode({"schemaVersion": 2, "mediaType": OCI + "index.v1+json",
                                 "manifests": entries}), "index.v1+json")

    def tag(self, descriptor, name="latest"):
        self.entries.append(
            {**descriptor, "annotations": {"org.opencontainers.image.ref.name": name}})
        return self

    def files(self):
        return {"oci-layout": encode({"imageLayoutVersion": "1.0.0"}),
                "index.json": encode({"schemaVersion": 2, "manifests": self.entries}),
                **{"blobs/" + name.replace(":", "/"): data for name, data in self.blobs.items()}}

    def write(self, path):
        for name, data in self.files().items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
        return path


def layout(*layers, **options):
    made = Layout()
    return made.tag(made.manifest(layers, **options))


def docker_save(layers, config):
    """The files that Docker wrote up to version 24."""
    files = {f"{number:064}/layer.tar": layer for number, layer in enumerate(layers)}
    name = digest(config).removeprefix("sha256:") + ".json"
    listing = [{"Config": name, "RepoTags": ["app:1"], "Layers": list(files)}]
    return {**files, name: config, "manifest.json": encode(listing)}


class Server(http.server.ThreadingHTTPServer):
    """On loopback. `answer(request)` gives (status, headers, body); `seen` has the requests."""

    def __init__(self, case, answer):
        self.seen = []
        server = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def handle(self):
                if self.rfile.peek(1)[:1] == b"\x16":  # TLS, which Go's server answers so.
                    self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                else:
                    super().handle()

            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                server.seen.append(self)
                status, headers, body = answer(self)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)


class TokenRegistry:
    """Like Docker Hub: a token service, a registry, and blobs on a third server."""
    LOGIN = "alice:correct-horse"
    REFRESH_TOKEN = "refresh&me"

    def __init__(self, case, image):
        self.image = image
        self.token = "first-token"
        self.tokens = Server(case, self.issue)
        self.storage = Server(case, lambda request: self.send_blob(request))
        self.server = Server(case, self.answer)
        self.reference = f"{self.server.host}/team/app:1.0"

    def issue(self, request):
        form = urllib.parse.parse_qs(request.body or urllib.parse.urlsplit(request.path).query)
        basic = "Basic " + base64.b64encode(self.LOGIN.encode()).decode()
        known = (request.headers["Authorization"] == basic
                 or form.get("refresh_token") == [self.REFRESH_TOKEN])
        if not known or (form["scope"], form["service"]) != (["repository:team/app:pull"], ["a b"]):
            return 401, {}, encode({"errors": [{"message": request.headers["Authorization"]}]})
        return 200, {}, encode({"access_token" if request.body else "token": self.token})

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            realm = f"http://{self.tokens.host}/token"
            return 401, {"WWW-Authenticate": f'Bearer realm="{realm}",service="a b"'}, b"{}"
        kind, name = request.path.removeprefix("/v2/team/app/").split("/")
        name = self.image.entries[0]["digest"] if name == "1.0" else name
        if name not in self.image.blobs:
            return 404, {}, encode({"errors": [{"message": "manifest unknown"}]})
        if kind == "blobs":
            return 307, {"Location": f"http://{self.storage.host}/{name}"}, b""
        return 200, {}, self.image.blobs[name]

    def send_blob(self, request):
        return 200, {}, self.image.blobs[request.path[1:]]
