"""No secret is released unless every check holds, on either simulated TEE."""
import json
import shutil
import time

from sandbox_case import IMAGE, MANIFEST, RELEASE, SandboxCase, hostile, write_manifest


class Refusals:
    """What both TEEs must refuse. A subclass says how its messages differ."""

    def setUp(self):
        super().setUp()
        self.secret = self.set_secret()

    def assert_rogue_refused(self, mode, pattern):
        self.assert_refused(pattern, *self.rogue(mode))
        self.assertEqual((self.folder / "received").read_bytes(), b"")

    def attest_honest_rogue(self):
        """The control: the same stand-in, telling the truth, does get the secret."""
        done = self.shell("true", "--secret", "TOKEN", *self.rogue("honest"), status=125)
        self.assertIn("the TEE is simulated", done.stderr)
        self.assertIn(self.secret, (self.folder / "received").read_bytes())
        self.assertIn("sending the secret TOKEN", self.log())

    def test_control_a_host_that_changes_nothing(self):
        done = self.shell("printf %s $TOKEN", "--secret", "TOKEN", "-v", *hostile())
        self.assertEqual(done.stdout, self.secret)
        for check in ("chain", "revocation", "signature", "debug", "tcb", "measurement",
                      "host-data", "report-data"):
            self.assertRegex(done.stderr, f"pass +{check} ")
        self.assertRegex(done.stderr, "measurement [0-9a-f]{96}\n")
        self.assertNotIn(self.secret.decode(), done.stderr)

    def test_one_bit_of_the_initramfs(self):
        path = RELEASE / "initramfs"
        offset = path.read_bytes().index(b"first process of a cc-sandbox guest")
        self.assert_refused(self.other_initramfs, *hostile(flip={"initramfs": [path, offset]}))

    def test_one_byte_of_the_command_line(self):
        self.assert_refused(self.other_initramfs, *hostile(cmdline=["panic=-1", "panic=-2"]))

    def test_one_bit_of_the_kernel(self):
        path = RELEASE / "kernel-sim"
        offset = path.read_bytes().index(b"6.12.")  # Its version text, which nothing runs.
        self.assert_refused(self.other_kernel, *hostile(flip={"kernel": [path, offset]}))

    def test_one_bit_of_the_firmware(self):
        self.assert_refused("measurement", *hostile(flip={"firmware": [self.firmware, 100]}))

    def test_another_shape_of_vm(self):
        self.assert_refused(self.other_shape, *hostile(vm={"cpus": 2}))

    def test_a_debuggable_guest(self):
        self.assert_refused("debug", *hostile(vm={"debug": True}))

    def test_an_old_tcb_and_its_waiver(self):
        old = hostile(vm={"simulation": {"old_tcb": True}})
        self.assert_refused("TCB", *old)
        policy = self.home / "attestation-policy.json"
        for seconds in (-60, 3600):
            expires = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
            policy.write_text(json.dumps(
                {"version": 1, "tcb_waiver": {"expires": expires, "reason": "BIOS is due"}}))
            if seconds < 0:
                self.assert_refused("TCB", *old)
        done = self.shell("printf %s $TOKEN", "--secret", "TOKEN", *old)
        self.assertEqual(done.stdout, self.secret)
        self.assertRegex(done.stderr, f"warning: .*{expires}.*BIOS is due")

    def test_a_revoked_issuer(self):
        self.assert_refused("revoked", *hostile(vm={"simulation": {"revoked": True}}))

    def test_a_chip_that_is_not_listed(self):
        (self.home / "attestation-policy.json").write_text(
            json.dumps({"version": 1, "chips": ["11" * self.chip_size]}))
        self.assert_rogue_refused("honest", "chip|PPID")

    def test_a_replayed_report(self):
        self.attest_honest_rogue()
        self.assert_rogue_refused("replay", "the report is replayed")
        self.assert_rogue_refused("stale", "the report is replayed")

    def test_a_report_of_another_connection(self):
        self.assert_rogue_refused("relay", "belongs to another TLS connection")

    def test_a_launch_id_used_twice(self):
        self.attest_honest_rogue()
        self.assert_rogue_refused("reuse", "launch id was already used")

    def test_a_launch_that_was_never_issued(self):
        self.assert_rogue_refused("foreign", "the report is of another launch")

    def test_noise_for_evidence(self):
        self.assert_rogue_refused("noise", "attestation failed")

    def test_simulated_evidence_where_hardware_was_asked_for(self):
        # A release whose "real" files are the simulation's, so that all else would match.
        release = self.folder / "release"
        shutil.copytree(RELEASE, release)
        shutil.copy(release / "kernel-sim", release / "kernel")
        shutil.copy(self.firmware, release / f"firmware-{self.real_tee}")
        write_manifest(release, "disguised", MANIFEST["cmdline"])
        self.cli("release", "add", release)
        asked = ["--tee", self.real_tee, "--accel", "kvm"]
        booted = {"tee": self.tee, "accel": "tcg",
                  "simulation": {"large_certificates": self.tee == "sim"}}
        self.assert_refused("evidence is simulated, and that was not allowed", *asked,
                            *hostile(vm=booted, hide_root=True))
        self.assert_refused("the VM did not start", *asked, *hostile(vm=booted))

    def test_a_guest_refuses_a_broker_that_it_was_not_launched_for(self):
        self.assert_refused(f"unattested, refuses: my {self.binding} does not name this broker",
                            *hostile(host_data=True))


class Snp(Refusals, SandboxCase):
    tee, real_tee, binding, chip_size = "sim", "snp", "HOST_DATA", 64
    firmware = RELEASE / "firmware-sim-snp"
    other_initramfs = other_kernel = other_shape = "measurement"

    def test_a_vmpl_but_0(self):
        self.assert_refused("VMPL", *hostile(vm={"simulation": {"vmpl": 1}}))


class Tdx(Refusals, SandboxCase):
    tee, real_tee, binding, chip_size = "sim-tdx", "tdx", "MRCONFIGID", 16
    firmware = RELEASE / "firmware-sim-tdx"
    other_initramfs, other_kernel, other_shape = "rtmr2", "rtmr1", "rtmr0"


class BrokenHosts(SandboxCase):
    def setUp(self):
        super().setUp()
        self.set_secret()

    def test_a_guest_that_never_answers(self):
        self.shell("true", *hostile())  # Fills the launcher's cache, so that it is quick.
        self.assert_refused("the guest did not answer within 8 s", "--boot-timeout", "8",
                            *hostile(port="silent"))

    def test_a_launcher_that_never_answers(self):
        self.assert_refused("the launcher did not answer within 1 s", "--boot-timeout", "1",
                            "--via", "exec sleep 9999 #")

    def test_garbage_on_the_port(self):
        for garbage in (b"\x1b[2J\xff" * 99, b"\x16\x03\x01\x00\x08" + b"\xff" * 99):
            message = self.assert_refused("garbage on the guest's port",
                                          *hostile(port=garbage.hex()))
            self.assertNotIn("\x1b", message)

    def test_the_hosts_text_cannot_steer_a_terminal(self):
        self.assert_refused(r"unattested, says: \?\[2Jgone\?\n",
                            *hostile(port=b"cc-init: \x1b[2Jgone\r\n".hex()))

    def test_no_report_device(self):
        self.assert_refused("no report device", *hostile(vm={"simulation": {"interfaces": "none"}}))

    def test_a_changed_root_disk(self):
        self.assert_refused("the root disk is not the image", *hostile(flip={"root": [IMAGE, 8]}))

    def test_a_changed_bit_in_the_channel_ends_the_sandbox(self):
        done = self.shell("head -c 1000000 /dev/zero", *hostile(corrupt_at=500000), status=125)
        self.assertIn("the guest was lost: TLS failed", done.stderr)
        self.assertEqual(done.stdout.strip(b"\0"), b"")
