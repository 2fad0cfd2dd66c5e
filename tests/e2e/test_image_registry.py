"""`cc-sandbox image import` from registries on loopback: the real one, and a stand-in."""
import base64
import json
import os
import re
import subprocess
import unittest
from pathlib import Path

from image_case import REPOSITORY, ImageCase
from image_sources import AMD64, Layout, Server, TokenRegistry, entry, folder, symlink, tar
from link_client import wait_until

LAYERS = [tar(folder("a"), entry("a/old", b"1"), entry("kept", b"1"), symlink("link", "kept")),
          tar(folder("a"), entry("a/.wh.old"), entry("a/new", b"2"))]
MERGED = {"a": None, "a/new": b"2", "kept": b"1", "link": None}
LOGIN = ["--username", "alice"]
PASSWORD = {"input": b"correct-horse\r\n"}
HTPASSWD = "alice:$2b$04$JpvwN4DzqazqEtksb3xCLOqd4NgfOJdesALoE1ENhbHM6ZBF/J7TS\n"


class RegistryCase(ImageCase):
    def docker_config(self, config):
        path = Path(self.env["DOCKER_CONFIG"])
        path.mkdir(exist_ok=True)
        (path / "config.json").write_text(json.dumps(config))


class TokenTest(RegistryCase):
    def setUp(self):
        super().setUp()
        self.image = Layout()
        arm = self.image.manifest([tar(entry("arm"))])
        self.image.tag(self.image.index([
            {**arm, "platform": {"os": "linux", "architecture": "arm64"}},
            {**self.image.manifest(LAYERS), "platform": AMD64}]))
        self.registry = TokenRegistry(self, self.image)
        self.reference = self.registry.reference

    def test_credentials_stay_with_the_registry(self):
        done = self.cli("image", "import", self.reference, *LOGIN, **PASSWORD)
        self.assertEqual(done.stdout, b"app:1.0\n")
        self.assertIn("downloading", done.stderr)
        image = json.loads(self.cli("image", "inspect", "app:1.0").stdout)
        self.assertEqual(self.contents(image), MERGED)
        self.assertEqual(self.registry.server.seen[-1].headers["Authorization"],
                         "Bearer first-token")
        self.assertEqual([request.headers["Authorization"]
                          for request in self.registry.storage.seen], [None] * 3)

    def test_storage_cannot_ask_for_credentials(self):
        thief = Server(self, lambda _: (200, {}, b'{"token": "x"}'))
        challenge = {"WWW-Authenticate": f'Bearer realm="http://{thief.host}/"'}
        self.registry.send_blob = lambda _: (401, challenge, b"")
        self.assert_import_fails("access is denied", self.reference, *LOGIN, **PASSWORD)
        self.assertEqual((len(self.registry.storage.seen), thief.seen), (1, []))

    def test_logins_of_docker(self):
        host = self.registry.server.host
        encoded = base64.b64encode(TokenRegistry.LOGIN.encode()).decode()
        self.docker_config({"auths": {"elsewhere.example": {"auth": encoded}}})
        self.assert_import_fails("denied.*docker login", self.reference)
        helper = self.folder / "docker-credential-test"
        helper.write_text(f'#!/bin/sh\n[ "$1 $(cat)" = "get {host}" ] &&\n'
                          'echo \'{"Username": "alice", "Secret": "correct-horse"}\'\n')
        helper.chmod(0o755)
        self.env["PATH"] += f":{self.folder}"
        for config in ({"auths": {f"https://{host}/v1/": {"auth": encoded}}, "credsStore": "gone"},
                       {"auths": {host: {"identitytoken": TokenRegistry.REFRESH_TOKEN}}},
                       {"credHelpers": {host: "test"}}, {"credsStore": "test"}):
            self.docker_config(config)
            self.import_image(self.reference)

    def test_a_wrong_password_is_not_repeated(self):
        message = self.assert_import_fails("denied.*the login", self.reference, *LOGIN,
                                           input=b"wrong")
        sent = self.registry.tokens.seen[0].headers["Authorization"]
        self.assertEqual(base64.b64decode(sent.split()[1]), b"alice:wrong")
        self.assertNotRegex(message, f"wrong|{sent.split()[1]}")

    def test_a_token_expires_and_a_download_breaks(self):
        send = self.registry.send_blob

        def break_once(request):
            self.registry.token, self.registry.send_blob = "second-token", send
            return 200, {"Content-Length": 100000}, b"{"

        self.registry.send_blob = break_once
        self.assertEqual(self.contents(self.import_image(self.reference, *LOGIN, **PASSWORD)),
                         MERGED)

    def test_a_lying_registry(self):
        top = self.image.entries[0]["digest"]
        pinned = f"{self.reference}@{top}"
        self.import_image(pinned, *LOGIN, **PASSWORD)
        for name, data in list(self.image.blobs.items())[3:]:  # The first three are for arm64.
            self.image.blobs[name] = data[:-1] + b"!"
            self.assert_import_fails(f"should be {name}", pinned, *LOGIN, **PASSWORD)
            self.image.blobs[name] = data
        self.registry.send_blob = lambda _: (200, {}, bytes(10000))
        self.assert_import_fails("more than the manifest says", pinned, *LOGIN, **PASSWORD)
        self.registry.send_blob = lambda request: (302, {"Location": request.path}, b"")
        self.assert_import_fails("redirects over 5", pinned, *LOGIN, **PASSWORD)
        self.assert_import_fails("404 manifest unknown", self.reference + "1", *LOGIN, **PASSWORD)


class RealToolsTest(RegistryCase):
    """umoci builds an image, skopeo converts and pushes it, and Docker's registry serves it."""

    def tool(self, name, *arguments, run=subprocess.check_output, **options):
        env = {**os.environ, "LD_LIBRARY_PATH": str(self.tools / "usr/lib/x86_64-linux-gnu"),
               "HOME": str(self.folder)}
        return run([self.tools / "usr/bin" / name, *arguments], cwd=self.folder, env=env, **options)

    def build(self):
        self.tool("umoci", "init", "--layout", "oci")
        self.tool("umoci", "new", "--image", "oci:1")
        for script in "mkdir a; printf 1 | tee a/old >kept; ln -s kept link", \
                "rm a/old; printf 2 >a/new":
            bundle = self.folder / f"bundle-{len(script)}"
            self.tool("umoci", "unpack", "--rootless", "--image", "oci:1", bundle)
            subprocess.run(["sh", "-c", script], cwd=bundle / "rootfs", check=True)
            self.tool("umoci", "repack", "--image", "oci:1", bundle)
        self.tool("umoci", "config", "--image", "oci:1", "--config.env", "A=b")

    def serve(self):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=registry", "-addext",
                        "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "certificate"],
                       cwd=self.folder, check=True, capture_output=True)
        (self.folder / "htpasswd").write_text(HTPASSWD)
        (self.folder / "registry.yml").write_text(json.dumps({
            "version": "0.1", "storage": {"filesystem": {"rootdirectory": f"{self.folder}/blobs"}},
            "auth": {"htpasswd": {"realm": "test", "path": "htpasswd"}},
            "http": {"addr": "127.0.0.1:0", "tls": {"certificate": "certificate", "key": "key"}}}))
        log = self.folder / "registry.log"
        with log.open("w") as file:
            server = self.enterContext(self.tool("docker-registry", "serve", "registry.yml",
                                                 run=subprocess.Popen, stdout=file, stderr=file))
        self.addCleanup(server.kill)
        wait_until(lambda: "listening on" in log.read_text(), "the registry listens")
        return re.search(r"listening on ([\d.:]+)", log.read_text())[1]

    def test_all_their_forms_give_one_image(self):
        self.tools = Path(subprocess.check_output([REPOSITORY / "ci/unpack-packages", "registry"],
                                                  text=True).strip())
        self.build()
        host = self.serve()
        image = self.import_image(self.folder / "oci")
        self.assertEqual((self.contents(image), image["config"]["env"]), (MERGED, {"A": "b"}))
        copy = ["skopeo", "--insecure-policy", "--tmpdir", self.folder, "copy", "-q"]
        for form in "docker-archive", "oci-archive":
            self.tool(*copy, "oci:oci:1", f"{form}:{form}.tar:app:1")
            self.assertEqual(self.import_image(self.folder / f"{form}.tar")["id"], image["id"])
        trust = ["--ca-file", self.folder / "certificate"]
        for tag, *options in ("docker", "--format=v2s2"), ("zstd", "--dest-compress-format=zstd"):
            reference = f"{host}/{tag}/app:1"
            self.tool(*copy, "--dest-tls-verify=false", "--dest-creds", TokenRegistry.LOGIN,
                      *options, "oci:oci:1", f"docker://{reference}")
            self.assertEqual(self.import_image(reference, *trust, *LOGIN, **PASSWORD)["id"],
                             image["id"])
        self.assert_import_fails("--ca-file", reference, *LOGIN, **PASSWORD)
        self.assert_import_fails("access is denied", reference, *trust)


if __name__ == "__main__":
    unittest.main()
