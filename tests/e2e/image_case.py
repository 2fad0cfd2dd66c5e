"""A test case that imports images, and looks into the files that the broker stored."""
import io
import json
import subprocess
import tarfile
from pathlib import Path

from sandbox_case import SandboxCase

REPOSITORY = Path(__file__).resolve().parents[2]
ADDED = {".cc", "dev", "etc", "etc/hosts", "proc", "sys", "tmp"}


class ImageCase(SandboxCase):
    def setUp(self):
        super().setUp()
        self.env["DOCKER_CONFIG"] = str(self.folder / "docker")

    def import_image(self, source, *options, name="image", **more):
        """`source` is a path, a reference, or the bytes of an archive."""
        if isinstance(source, bytes):
            source, more["input"] = "-", source
        done = self.cli("image", "import", source, name, "--json", *options, **more)
        return json.loads(done.stdout) if done.returncode == 0 else done.stderr

    def assert_import_fails(self, pattern, source, *options, status=1, **more):
        before = self.stored()
        message = self.import_image(source, *options, status=status, **more)
        self.assertRegex(message, pattern)
        self.assertEqual(self.stored(), before)
        return message

    def stored(self):
        return sorted((self.home / "images").glob("*"))

    def file_of(self, image):
        return self.home / "images" / image["id"].removeprefix("sha256:")

    def unpack(self, image):
        """Each path's header and contents."""
        data = subprocess.check_output(["sqfs2tar", self.file_of(image)])
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            return {info.name: (info, archive.extractfile(info).read() if info.isreg() else None)
                    for info in archive}

    def contents(self, image):
        """Each path's bytes, or None, without what every image gets."""
        return {name: data for name, (_, data) in self.unpack(image).items() if name not in ADDED}
