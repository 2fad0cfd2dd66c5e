"""Which releases a broker trusts, and the owner's attestation policy."""
import hashlib
import json
import shutil

from sandbox_case import MANIFEST, RELEASE, SandboxCase, hostile, write_manifest


class Releases(SandboxCase):
    def setUp(self):
        super().setUp()
        self.secret = self.set_secret()

    def add(self, name):
        folder = self.folder / name
        shutil.copytree(RELEASE, folder)
        write_manifest(folder, name, f"{MANIFEST['cmdline']} release={name}")
        self.cli("release", "add", folder)
        return folder

    def listed(self):
        return [(item["name"], item["retired"])
                for item in json.loads(self.cli("release", "ls", "--json").stdout)]

    def test_a_set_is_trusted_and_one_can_be_retired(self):
        self.add("next")
        self.assertEqual(self.listed(), [("next", False), (MANIFEST["name"], False)])
        self.assertIn(b"release=next", self.shell("cat /proc/cmdline").stdout)
        self.cli("release", "retire", "next")
        self.assertEqual(self.listed(), [(MANIFEST["name"], False), ("next", True)])
        self.assert_refused("release next is retired", "--release", "next")
        # A host that boots the retired one all the same.
        self.assert_refused("measurement",
                            *hostile(vm={"cmdline": f"{MANIFEST['cmdline']} release=next"}))
        self.cli("release", "retire", MANIFEST["name"])
        self.assert_refused("is retired")

    def test_a_release_that_changed_after_it_was_added(self):
        folder = self.add("next")
        with open(folder / "initramfs", "ab") as file:
            file.write(b"\0")
        self.assert_refused("initramfs")
        with open(folder / "manifest.json", "a") as file:
            file.write(" ")
        self.assert_refused("has changed since release next was added")

    def test_an_enrolled_rtmr0_counts_for_its_own_shape_alone(self):
        self.tee = "sim-tdx"
        event = hashlib.sha384(b"cc-sandbox simulated RTMR0 v1 vcpus=1 memory_mib=256").digest()
        rtmr0 = hashlib.sha384(bytes(48) + event).hexdigest()
        host = hostile(vm={"memory_mib": 256})
        self.cli("release", "enrol", MANIFEST["name"], "--rtmr0", rtmr0, "--cpus", "2")
        self.assert_refused(f"rtmr0.*{rtmr0}", *host)
        self.cli("release", "enrol", MANIFEST["name"], "--rtmr0", rtmr0.upper())
        self.assertEqual(self.shell("printf %s $TOKEN", "--secret", "TOKEN", *host).stdout,
                         self.secret)
        self.cli("release", "retire", MANIFEST["name"])
        self.cli("release", "add", RELEASE)
        self.assert_refused("rtmr0", *host)
        self.assertIn("96 hex digits", self.cli("release", "enrol", MANIFEST["name"], "--rtmr0",
                                                "ab", status=2).stderr)

    def test_a_policy_that_cannot_be_applied_stops_every_launch(self):
        policy = self.home / "attestation-policy.json"
        for text, message in [('{"version": 1,\n"chips": [}', "line 2"),
                              ('{"version": 1, "chip": []}', "chip"),
                              (json.dumps({"version": 1, "measurements": ["00" * 48]}),
                               'remove "measurements"'),
                              ('{"version": 1, "allow_debug": true}', 'remove "allow_debug"'),
                              ('{"version": 1, "snp": {"vmpls": [1]}}', 'remove "vmpls"')]:
            policy.write_text(text)
            self.assert_refused(f"attestation-policy.json.*{message}", *self.rogue("honest"))
        policy.unlink()
        policy.symlink_to("gone")
        self.assert_refused("cannot read .*attestation-policy.json", *self.rogue("honest"))
