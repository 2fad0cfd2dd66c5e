"""The whole job on both simulated TEEs, by each way of reaching a VM."""
import json

from libvirt_daemon import LibvirtDaemon
from link_client import wait_until
from sandbox_case import SandboxCase
from ssh_daemon import ssh_daemon


class MainJob(SandboxCase):
    def main_job(self, *options):
        secret = self.set_secret()
        for self.tee in ("sim", "sim-tdx"):
            done = self.shell("cat; echo $TOKEN; exit 7", "--secret", "TOKEN", "-v", *options,
                              input=b"hi\n", status=7)
            self.assertEqual(done.stdout, b"hi\n" + secret + b"\n")
            self.assertIn(f" on {self.tee}\n", done.stderr)
        return secret

    def test_through_qemu(self):
        self.main_job()

    def test_through_libvirt(self):
        with LibvirtDaemon() as daemon:
            self.env.update(daemon.env)
            self.main_job("--vmm", "libvirt")
            process = self.start("echo; cat", "--vmm", "libvirt")
            process.stdout.readline()
            self.assertEqual(len(daemon.domains()), 1)
            process.kill()
            wait_until(lambda: not daemon.domains(), "the domain is gone")

    def test_through_ssh(self):
        host = self.folder / "host"
        with ssh_daemon(host) as ssh:
            secret = self.main_job("--via", ssh)
            cache = host / ".cache/cc-sandbox/guest-files-v1"
            files = {path: path.stat().st_ino for path in cache.iterdir()}
            self.assertGreaterEqual(len(files), 5)
            self.shell("true", "--via", ssh)
            self.assertEqual({path: path.stat().st_ino for path in cache.iterdir()}, files)
            report = json.loads(self.cli("doctor", "--tee", "sim", "--json", "--via", ssh).stdout)
            self.assertEqual(report["tee"], "sim")
        self.assertIn("Accepted publickey", (host / "log").read_text())
        for path in host.rglob("*"):
            self.assertFalse(path.is_file() and secret in path.read_bytes(), path)


class Selftest(SandboxCase):
    def test_it_passes_in_simulation_and_says_that_the_canary_is_visible(self):
        text = self.cli("selftest", "--tee", "sim", "--memory", "128M").stdout.decode()
        self.assertRegex(text, "passed +memory +the canary is visible in .* simulated memory")
        self.assertEqual(text.count("passed"), 13, text)
        self.assertIn("Passed, on a simulated TEE", text)
        self.assertEqual(self.cli("secret", "ls").stdout, b"")

    def test_it_fails_when_a_refusal_does_not_happen(self):
        self.home.mkdir(0o700)
        (self.home / "attestation-policy.json").write_text(json.dumps(
            {"version": 1, "tcb_waiver": {"expires": "2099-01-01", "reason": "a test"}}))
        report = json.loads(self.cli("selftest", "--tee", "sim-tdx", "--memory", "128M", "--json",
                                     status=1).stdout)
        results = {step["name"]: step["result"] for step in report["steps"]
                   if step["result"] not in ("passed", "warning")}
        self.assertEqual(results, {"old-tcb": "failed", "vmpl": "skipped"}, report)
        self.assertEqual((report["passed"], report["simulated"], report["canary_visible"]),
                         (False, True, True))

    def test_doctor_passes_for_simulation_and_names_a_missing_qemu(self):
        self.cli("doctor", "--tee", "sim")
        self.env["PATH"] = str(self.folder)
        self.assertIn(b"qemu-system-x86", self.cli("doctor", "--tee", "sim", status=1).stdout)
