"""libccverify as others get it: installed, then found by pkg-config and by CMake."""
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["CC_BIN"]).resolve().parent
SOURCE = Path(__file__).resolve().parents[2]
EXAMPLE = SOURCE / "attestation/library/example"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


class LibraryTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prefix = cls.scratch / "prefix"
        run("cmake", "--install", BUILD, "--component", "verifier", "--prefix", cls.prefix)
        cls.lib = next(cls.prefix.rglob("libccverify.so")).parent
        sanitized = "CC_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
        cls.flags = ["-fsanitize=address,undefined"] if sanitized else []
        cls.evidence = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run(BUILD / "bin/write-snp-evidence", cls.evidence)

    def pkg_config(self, *arguments):
        environment = {**os.environ, "PKG_CONFIG_PATH": str(self.lib / "pkgconfig")}
        return run("pkg-config", *arguments, "ccverify", env=environment).split()

    def compile(self, *arguments):
        program = self.scratch / self.id()
        run("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", *self.flags,
            EXAMPLE / "example.c", *arguments, "-o", program)
        return program

    def check(self, program):
        done = subprocess.run([program, self.evidence / "report.bin", self.evidence, "challenge"],
                              capture_output=True, text=True, timeout=60)
        self.assertIn("rejected by the chain check: the evidence is simulated", done.stdout,
                      done.stderr)
        self.assertEqual(done.returncode, 1)

    def test_shared_by_pkg_config(self):
        self.check(self.compile(*self.pkg_config("--cflags", "--libs"), f"-Wl,-rpath,{self.lib}"))

    def test_static_by_pkg_config(self):
        flags = [flag.replace("-lccverify", "-l:libccverify.a")
                 for flag in self.pkg_config("--static", "--cflags", "--libs")]
        # The build may have found tpm2-tss outside the system's folders.
        cache = (BUILD / "CMakeCache.txt").read_text()
        tss2 = Path(re.search(r"^TSS2_mu_LIBRARY:\w+=(.*)", cache, re.MULTILINE)[1]).parent
        program = self.compile(*flags, f"-L{tss2}", f"-Wl,-rpath,{tss2}")
        self.assertNotIn("libccverify", run("readelf", "--dynamic", program))
        self.check(program)

    def test_cmake_package(self):
        build = self.scratch / "example-build"
        run("cmake", "-G", "Ninja", "-S", EXAMPLE, "-B", build,
            f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DCMAKE_C_FLAGS={' '.join(self.flags)}")
        run("cmake", "--build", build)
        self.check(build / "example")

    def test_exports_are_exactly_the_header(self):
        header = (self.prefix / "include/cc/verify.h").read_text()
        declared = set(re.findall(r"^CC_API [^(]*?(\w+)\(", header, re.MULTILINE))
        self.assertIn("cc_verify", declared)
        for library, options in ("libccverify.so", ["--dynamic"]), ("libccverify.a", []):
            with self.subTest(library):
                symbols = run("nm", "--extern-only", "--defined-only", "--just-symbols", *options,
                              self.lib / library).split()
                self.assertEqual({name for name in symbols if not name.startswith("__odr_asan")},
                                 declared)

    def test_installed_program_runs(self):
        self.assertRegex(run(self.prefix / "bin/cc-verify", "--version"), r"^cc-verify \d")
