"""`cc-sandbox image import` of files and folders: every form, and hostile ones."""
import gzip
import hashlib
import json
import lzma
import os
import random
import shutil
import subprocess
import tarfile
import unittest
from pathlib import Path

from image_case import ImageCase
from image_sources import (AMD64, MTIME, Layout, configuration, digest, docker_save, encode, entry,
                           folder, hard_link, layout, symlink, tar, tar_of)
from link_client import process_status, wait_until
from sandbox_case import SANDBOX, descendants

NOISE = random.Random(1).randbytes(100000)
ROOT = [folder("bin"), entry("bin/tool", NOISE, mode=0o4755), hard_link("bin/alias", "bin/tool"),
        folder("etc"), entry("etc/naïve " + "n" * 200, b"long"), symlink("etc/up", "../bin")]
FILE = entry("file", b"data")


def zstd(data):
    return subprocess.check_output(["zstd", "-q"], input=data)


class FormsTest(ImageCase):
    def test_every_form_gives_the_same_bytes(self):
        layers = [tar(*ROOT[:3], entry("gone", b"x")), tar(*ROOT[3:], entry(".wh.gone"))]
        saved = docker_save(layers, configuration(layers))
        untagged = {**layout(*layers).files(), **saved, "index.json": b'{"manifests":null}'}
        sources = {
            "root tar": tar(*ROOT),
            "the same again": tar(*ROOT),
            "GNU tar, in another order": tar(*ROOT[3:], *ROOT[:3], format=tarfile.GNU_FORMAT),
            "gzip": gzip.compress(tar(*ROOT)),
            "xz": lzma.compress(tar(*ROOT)),
            "root folder": self.extract(tar(*ROOT)),
            "layout folder": layout(*layers).write(self.folder / "layout"),
            "layout tar": tar_of(layout(*layers).files()),
            "zstd layers": tar_of(layout(*layers, compress=zstd, kind="layer.v1.tar+zstd").files()),
            "docker save": tar_of(saved),
            "docker save | gzip": gzip.compress(tar_of(saved)),
            "docker save of an untagged image, since 25": tar_of(untagged),
        }
        images = {form: self.import_image(source) for form, source in sources.items()}
        first = images["root tar"]
        self.assertEqual({form: image["id"] for form, image in images.items()},
                         dict.fromkeys(sources, first["id"]))
        self.assertEqual(self.stored(), [self.file_of(first)])
        self.assertEqual(hashlib.sha256(self.file_of(first).read_bytes()).hexdigest(),
                         first["sha256"])
        files = self.unpack(first)
        self.assertEqual((files["bin/alias"][0].mode, files["bin/alias"][1]), (0o4755, NOISE))
        self.assertEqual(files["bin/tool"][0].linkname, "bin/alias")
        self.assertEqual(files["etc/naïve " + "n" * 200][1], b"long")

    def extract(self, archive):
        root = self.folder / "root"
        root.mkdir()
        subprocess.run(["tar", "-xp", "--no-same-owner", "-C", root], input=archive, check=True)
        return root

    def test_layers_merge(self):
        lower = tar(entry("a/old", b"1"), entry("a/sub/old", b"1"), entry("b/old", b"1"),
                    entry("c/old", b"1"), entry("d", b"file"), entry("usr/lib/x", b"1"),
                    symlink("lib", "usr/lib"), entry("first", b"linked"),
                    hard_link("second", "first"))
        upper = tar(entry("a/sub/new", b"2"), entry("a/.wh..wh..opq"), entry(".wh.b"),
                    entry("c", b"now a file"), folder("d"), entry("lib/y", b"2"),
                    entry("lib/.wh.x"), entry("first", b"replaced"), entry("own", b"2"),
                    entry(".wh.own"), entry("nowhere/.wh.nothing"))
        image = self.import_image(tar_of(layout(lower, upper, b"").files()))
        self.assertEqual(self.contents(image), {
            "a": None, "a/sub": None, "a/sub/new": b"2", "c": b"now a file", "d": None,
            "usr": None, "usr/lib": None, "usr/lib/y": b"2", "lib": None, "first": b"replaced",
            "second": b"linked", "own": b"2"})

    def test_attributes(self):
        capability = "\x01\x00\x00\x02" + "\x00\x20" + "\x00" * 14
        xattrs = {"user.note": "a\nb", "security.capability": capability}
        dropped = {"trusted.overlay.redirect": "/x", "user.overlay.opaque": "y",
                   "security.selinux": "label"}
        headers = {"SCHILY.xattr." + name: value for name, value in {**xattrs, **dropped}.items()}
        files = self.unpack(self.import_image(tar(
            entry("file", b"x", uid=33, gid=44, pax_headers=headers), entry(".wh.kept", b"y"),
            entry("far", uid=1 << 30, mtime=-5), entry("fifo", type=tarfile.FIFOTYPE),
            entry("line\nbreak\udcff", b"z"))))
        info = files["file"][0]
        self.assertEqual((info.uid, info.gid, info.mtime), (33, 44, MTIME))
        self.assertEqual({name.removeprefix("SCHILY.xattr."): value
                          for name, value in info.pax_headers.items() if "SCHILY" in name}, xattrs)
        self.assertEqual((files["far"][0].uid, files["far"][0].mtime), (65534, 0))
        self.assertTrue(files["fifo"][0].isfifo())
        self.assertEqual((files[".wh.kept"][1], files["line\nbreak\udcff"][1]), (b"y", b"z"))

    def test_configuration_and_overrides(self):
        run = {"Env": ["A=1=2", "B=b"], "User": "33:44", "WorkingDir": "srv/app"}
        source = tar_of(layout(tar(FILE), config=configuration([tar(FILE)], run)).files())
        image = self.import_image(source)
        self.assertEqual(image["config"],
                         {"env": {"A": "1=2", "B": "b"}, "user": "33:44", "workdir": "/srv/app"})
        self.assertIn("srv/app", self.contents(image))
        image = self.import_image(source, "-e", "B=c", "--user", "root", "--workdir", "/w")
        self.assertEqual(image["config"],
                         {"env": {"A": "1=2", "B": "c"}, "user": "root", "workdir": "/w"})
        self.assert_import_fails("not an absolute path", source, "--workdir", "here")

    def test_choice_of_image_and_platform(self):
        images = Layout()

        def manifest(text, **platform):
            made = images.manifest([tar(entry("which", text))])
            return {**made, "platform": {**AMD64, **platform}}

        arm = manifest(b"arm", architecture="arm64")
        images.tag(images.index([arm, manifest(b"v3", variant="v3"), manifest(b"plain")]), "multi")
        images.tag(images.index([arm]), "foreign")
        source = tar_of(images.files())
        self.assert_import_fails("--ref.*multi, foreign", source, status=2)
        self.assert_import_fails("no image for linux/amd64.*linux/arm64", source, "--ref",
                                 "foreign", status=2)
        self.assertEqual(self.contents(self.import_image(source, "--ref", "multi")),
                         {"which": b"plain"})
        saved = docker_save([tar(FILE)], configuration([tar(FILE)], architecture="arm64"))
        self.assert_import_fails("is for linux/arm64", tar_of(saved), status=2)

    def test_names_list_and_removal(self):
        path = self.folder / "my-app.tar.gz"
        path.write_bytes(gzip.compress(tar(FILE)))
        done = self.cli("image", "import", path)
        self.assertEqual(done.stdout, b"my-app\n")
        self.assertRegex(done.stderr, "(?s)reading: .*compressing: .*storing: .*can read its files")
        self.assertRegex(self.cli("image", "ls").stdout.decode(), r"busybox .*\nmy-app +\w{12} ")
        image = json.loads(self.cli("image", "inspect", "my-app").stdout)
        self.assertIn(image, json.loads(self.cli("image", "ls", "--json").stdout))
        for name, complaint in ("base", "built-in"), ("../x", "cannot name"), ("", "cannot name"):
            self.assertIn(complaint, self.import_image(path, name=name, status=2))
        self.assert_import_fails("No such file", self.folder / "missing.tar")
        self.assertEqual(json.loads(self.cli("image", "rm", "my-app", "--json").stdout), image)
        self.assertEqual(self.stored(), [])
        self.assertIn("no image", self.cli("image", "rm", "my-app", status=1).stderr)


class HostileTest(ImageCase):
    def test_links_and_absolute_paths_land_inside(self):
        outside = self.folder / "outside"
        outside.mkdir()
        (outside / "secret").write_bytes(b"canary")
        inside = str(outside).lstrip("/")
        image = self.import_image(tar_of(layout(tar(
            symlink("absolute", str(outside)), entry("absolute/one", b"1"),
            symlink("relative", "../" * 40 + inside), entry("relative/two", b"2"),
            entry(f"{outside}/three", b"3"), entry("absolute/.wh.secret"),
            symlink("proc", str(outside)), symlink(".cc", "/"), entry("sys", b"a file"),
            entry("dev/vda", type=tarfile.BLKTYPE, devmajor=254),
            entry("zero", type=tarfile.CHRTYPE), hard_link("other", "zero"))).files()))
        files = self.unpack(image)
        self.assertEqual([files[f"{inside}/{name}"][1] for name in ("one", "two", "three")],
                         [b"1", b"2", b"3"])
        self.assertTrue(all(files[name][0].isdir() for name in ("proc", ".cc", "sys", "dev")))
        self.assertFalse({"dev/vda", "zero", "other"} & set(files))
        self.assertEqual(list(outside.iterdir()), [outside / "secret"])

    def test_a_layout_folder_cannot_link_to_the_users_files(self):
        image = layout(tar(FILE))
        path = image.write(self.folder / "layout")
        self.import_image(path)
        blob = path / "blobs" / next(iter(image.blobs)).replace(":", "/")
        blob.symlink_to(blob.rename(self.folder / "outside"))
        self.assert_import_fails("lacks its file blobs/sha256/", path)

    def test_refusals(self):
        cases = [
            (r'may not contain "\.\."', tar(entry("a/../../escape", b"x"))),
            (r'may not contain "\.\."', tar(FILE, hard_link("link", "../file"))),
            ("not a file in the image", tar(hard_link("link", "/etc/passwd"))),
            ("not a file in the image", tar(folder("a"), hard_link("a/loop", "a"))),
            ("over 40 links", tar(symlink("a", "b"), symlink("b", "a"), entry("a/x"))),
            ("file is not a folder", tar(FILE, entry("file/below"))),
            ("over 256 folders deep", tar(entry("d/" * 300 + "x"))),
            ("1 to 255 bytes", tar(entry("n" * 256))),
            ("over 4095 bytes", tar(entry(("n" * 200 + "/") * 30 + "x"))),
            ("value of over", tar(entry("x", pax_headers={"SCHILY.xattr.user.a": "v" * 5000}))),
            ("compressed more than once", gzip.compress(gzip.compress(tar(FILE)))),
            ("not a whole tar archive", gzip.compress(tar(*ROOT))[:50000]),
            ("not a whole tar archive", tar(*ROOT)[:50000]),
            ("not a whole tar archive", NOISE),
            ("holds no files", b""),
            ("lists no image", tar_of({"manifest.json": b"{}"})),
            (r"^[^\x1b]*$", tar(entry("\x1b[2J/../x"))),
        ]
        for pattern, source in cases:
            with self.subTest(pattern):
                self.assert_import_fails(pattern, source)

    def test_expansion_bombs(self):
        zeros = tar(entry("zeros", bytes(3 << 20)))
        sparse = entry("holes", b"0\n".ljust(512, b"\0"), pax_headers={
            "GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.name": "holes",
            "GNU.sparse.realsize": str(1 << 50)})
        self.assert_import_fails("expands to over 8192 MiB", tar(sparse))
        for source in (gzip.compress(tar(entry("zeros", bytes(9 << 20)))),
                       gzip.compress(tar(FILE) + bytes(9 << 20)),
                       tar_of(layout(zeros, zeros, zeros).files())):
            self.assert_import_fails("expands to over 8 MiB", source, "--max-size", "8M")
        self.import_image(tar_of(layout(zeros, zeros).files()), "--max-size", "8M")

    def test_every_digest_is_checked(self):
        good, evil = tar(entry("file", b"good")), tar(entry("file", b"evil"))
        image = Layout()
        image.tag(image.index([image.manifest([good], compress=bytes, kind="layer.v1.tar")]))
        self.import_image(tar_of(image.files()))
        self.assertEqual(len(image.blobs), 4)
        for name, data in image.blobs.items():
            changed = evil if data == good else data.replace(b": ", b":\t", 1)
            files = {**image.files(), "blobs/" + name.replace(":", "/"): changed}
            self.assert_import_fails(f"(?<!decompression): the digest should be {name}",
                                     tar_of(files))
        config = configuration([good])
        for files in layout(evil, config=config).files(), docker_save([evil], config):
            self.assert_import_fails(f"decompression.*should be {digest(good)}", tar_of(files))
        files = {**docker_save([evil], config), digest(config)[7:] + ".json": configuration([evil])}
        self.assert_import_fails(f"should be {digest(config)}", tar_of(files))
        files = {**image.files(), "index.json": encode(
            {"manifests": [{"digest": "sha256:../../oci-layout", "size": 1}]})}
        self.assert_import_fails("is not a sha256 or sha512 digest", tar_of(files))

    def test_parsers_are_confined_and_end_with_the_command(self):
        self.cli("image", "ls")
        self.env["XDG_CACHE_HOME"] = str(self.folder / "cache")
        command = self.enterContext(subprocess.Popen(
            [SANDBOX, "image", "import", "-", "x"], stdin=subprocess.PIPE, env=self.env))
        self.addCleanup(command.kill)

        def parsers():
            return [pid for pid in descendants(command.pid)
                    if process_status(pid).get("Name") in ("cc-unpack", "tar2sqfs")]

        wait_until(lambda: len(parsers()) == 2, "both parsers run")
        pids = parsers()
        for pid in pids:
            status, process = process_status(pid), Path(f"/proc/{pid}")
            self.assertEqual((status["Seccomp"], int(status["CapEff"], 16)), ("2", 0))
            self.assertEqual((process / "environ").read_bytes(), b"")
            self.assertNotEqual(os.readlink(process / "ns/net"), os.readlink("/proc/self/ns/net"))
            self.assertTrue((process / "root/usr/lib").exists())
            self.assertFalse(Path(f"{process}/root{self.home}").exists())
        command.kill()
        work = self.folder / "cache/cc-sandbox/imports"
        wait_until(lambda: not any(work.iterdir()), "the scratch files are gone")


class GuestTest(ImageCase):
    def test_an_imported_image_runs_as_configured(self):
        busybox = Path(shutil.which("busybox")).read_bytes()
        layer = tar(entry("opt/bin/busybox", busybox, mode=0o755), entry("noise", NOISE),
                    symlink("bin/sh", "/opt/bin/busybox"), entry("note", b"x", uid=33, gid=44),
                    entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:33:44::/srv:/bin/sh\n"),
                    symlink("proc", "/"))
        run = {"Env": ["PATH=/opt/bin:/bin", "MODE=image", "KEPT=yes"], "User": "app",
               "WorkingDir": "/srv/work"}
        self.import_image(tar_of(layout(layer, config=configuration([layer], run)).files()),
                          name="app:1.0")
        done = self.shell("echo $MODE $KEPT $PATH $PWD; busybox id -u; busybox id -g; "
                          "busybox stat -c %u:%g /note; busybox sha256sum </noise",
                          "--image", "app:1.0", "-e", "MODE=caller")
        self.assertEqual(done.stdout.decode().split(),
                         ["caller", "yes", "/opt/bin:/bin", "/srv/work", "33", "44", "33:44",
                          hashlib.sha256(NOISE).hexdigest(), "-"])


if __name__ == "__main__":
    unittest.main()
