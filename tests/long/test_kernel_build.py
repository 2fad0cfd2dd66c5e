"""The scripts of kernels/: what they refuse, and what they write."""

import fcntl
import json
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import unittest

from kernel.guest import KERNELS

VERITYSETUP = shutil.which("veritysetup", path=os.environ["PATH"] + ":/usr/sbin:/sbin")


def run(*command, umask=0o022, stdin=None, **env):
    return subprocess.run(command, env=os.environ | env, umask=umask, stdin=stdin, text=True,
                          capture_output=True, check=False)


class ScriptTest(unittest.TestCase):
    def setUp(self):
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))

    def succeeds(self, *command, **options):
        result = run(*command, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def fails(self, message, *command, **options):
        result = run(*command, **options)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn(message, result.stderr)
        return result.stderr


class KernelTest(ScriptTest):
    def test_check_config(self):
        wanted, config = (KERNELS / "config").read_text(), self.folder / ".config"
        config.write_text(wanted + "# CONFIG_MODULES is not set\nCONFIG_MODULES_USE_ELF_RELA=y\n")
        self.succeeds(KERNELS / "check-config", config)
        for line in ("CONFIG_SEV_GUEST=y", "CONFIG_PANIC_TIMEOUT=-1"):
            config.write_text(wanted.replace(line, line + "0"))
            self.fails(f"required, but dropped: {line}", KERNELS / "check-config", config)
        for line in ("CONFIG_VIRTIO_NET=m", "CONFIG_CRYPTO_USER_API=y", "CONFIG_IA32_EMULATION=y"):
            config.write_text(f"{wanted}{line}\n")
            self.fails(f"forbidden, but enabled: {line}", KERNELS / "check-config", config)
        self.fails("missing or empty", KERNELS / "check-config", self.folder / "absent")

    def test_build_stops_on_what_kconfig_did(self):
        kernels = shutil.copytree(KERNELS, self.folder / "kernels")
        config = (kernels / "config").read_text()
        # Without x2APIC Kconfig drops TDX, and the VT selects the input layer.
        (kernels / "config").write_text(config.replace("CONFIG_X86_X2APIC=y", "CONFIG_VT=y"))
        errors = self.fails("required, but dropped: CONFIG_INTEL_TDX_GUEST=y",
                            kernels / "build-kernel", self.folder / "out",
                            XDG_CACHE_HOME=str(self.folder))
        self.assertIn("forbidden, but enabled: CONFIG_INPUT=y", errors)
        self.assertEqual(list((self.folder / "out").iterdir()), [])
        self.assert_forbidden_options_exist(self.folder / "cc-sandbox/kernel/tree")

    def assert_forbidden_options_exist(self, tree):
        """A misspelt or renamed entry would forbid nothing."""
        options = self.succeeds("grep", "-rhE", "--include=Kconfig*", "^(menu)?config ", tree)
        for entry in re.findall(r"(?m)^[^#\n].*", (KERNELS / "config.forbidden").read_text()):
            self.assertTrue(re.search(f"(?m)config ({entry})$", options), entry)

    def test_tarball_must_be_the_pinned_one(self):
        (self.folder / "linux.tar.xz").write_text("something else")
        self.fails("is not Linux 6.12", KERNELS / "build-kernel", self.folder / "out",
                   XDG_CACHE_HOME=str(self.folder),
                   CC_KERNEL_TARBALL=str(self.folder / "linux.tar.xz"))

    def test_second_build_waits_for_the_first(self):
        (self.folder / "cc-sandbox/kernel").mkdir(parents=True)
        env = os.environ | {"XDG_CACHE_HOME": str(self.folder), "CC_KERNEL_TARBALL": os.devnull}
        with open(self.folder / "cc-sandbox/kernel/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            build = self.enterContext(subprocess.Popen(
                [KERNELS / "build-kernel", self.folder], env=env, stderr=subprocess.PIPE,
                text=True))
            self.assertIn("waiting for another build", build.stderr.readline())
        self.assertIn("is not Linux 6.12", build.stderr.read())

    def test_cached_build_is_silent(self):
        self.succeeds(KERNELS / "build-kernel", self.folder / "first")
        result = run(KERNELS / "build-kernel", self.folder / "second")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertRegex((self.folder / "second/kernel.sources").read_text(),
                         r"\Alinux\S* 6\.12\S+\ngcc .+\nbinutils \S+\nlz4 \S+\n\Z")


class InitramfsTest(ScriptTest):
    def setUp(self):
        super().setUp()
        self.init, self.extra = self.folder / "my init", self.folder / "a=b"
        self.init.write_text("12345")
        self.extra.write_text("")

    def test_contents_depend_on_nothing_but_names_and_data(self):
        first, second = self.folder / "first", self.folder / "second"
        files = [f"supervisor={self.extra}", f"a={self.init}"]
        self.succeeds(KERNELS / "build-initramfs", first, self.init, *files)
        self.init.chmod(0o400)
        os.utime(self.init, (1, 1))
        self.succeeds(KERNELS / "build-initramfs", second, self.init, *files[::-1], umask=0o077)
        self.assertEqual(first.read_bytes(), second.read_bytes())

        with first.open() as archive:
            listing = self.succeeds("busybox", "cpio", "-tv", stdin=archive)
        self.assertEqual(
            [(*line.split()[:3], line.split()[-1]) for line in listing.splitlines()],
            [("drwxr-xr-x", "0/0", "0", name) for name in ("dev", "proc", "sys")] +
            [("-rwxr-xr-x", "0/0", size, name)
             for size, name in (("5", "a"), ("5", "init"), ("0", "supervisor"))])

    def test_bad_arguments_write_nothing(self):
        for argument, message in ((f"../x={self.extra}", "is not NAME=FILE"),
                                  ("x", "is not NAME=FILE"),
                                  (f"init={self.extra}", "already taken"),
                                  (f"dev={self.extra}", "already taken"),
                                  (f"x={self.folder}", "cannot read")):
            self.fails(message, KERNELS / "build-initramfs", self.folder / "out", self.init,
                       argument)
        self.assertEqual(list(self.folder.glob("out*")), [])


class BusyboxImageTest(ScriptTest):
    def test_image(self):
        self.succeeds(KERNELS / "build-busybox-image", self.folder)
        self.succeeds(KERNELS / "build-busybox-image", self.folder / "an other", umask=0o077,
                      TZ="Asia/Tokyo", SOURCE_DATE_EPOCH="1")
        image = self.folder / "busybox.img"
        self.assertEqual(image.read_bytes(), (self.folder / "an other/busybox.img").read_bytes())

        listing = self.succeeds("unsquashfs", "-lln", "-d", "", image)
        for line in ("drwxrwxrwt 0/0 .* /tmp", "drwxr-xr-x 1000/1000 .* /home/user",
                     "drwx------ 0/0 .* /root", "l.* /bin/sh -> /bin/busybox"):
            self.assertRegex(listing, f"(?m)^{line}$")

        tree = json.loads((self.folder / "busybox.json").read_text())["verity"]
        verify = [VERITYSETUP, "verify", image, image, tree["root_hash"], "--no-superblock",
                  f"--salt={tree['salt']}", f"--data-blocks={tree['data_blocks']}",
                  f"--hash-offset={tree['data_blocks'] * 4096}"]
        self.succeeds(*verify)
        with image.open("r+b") as file:
            file.write(b"X")
        self.fails("Verification", *verify)

    def test_dynamic_busybox_is_refused(self):
        self.fails("is not static", KERNELS / "build-busybox-image", self.folder,
                   BUSYBOX=shutil.which("ls"))


if __name__ == "__main__":
    unittest.main()
