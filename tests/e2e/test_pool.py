"""The warm pool, and the age of evidence."""
import json
import os
import shutil
import signal

from lifecycle_case import LifecycleCase, vms_among
from link_client import is_running, wait_until
from sandbox_case import MANIFEST, RELEASE, write_manifest


class Pool(LifecycleCase):
    def test_a_guest_is_pooled_for_its_kind_and_used_once(self):
        self.start_broker("--pool", "1", "--pool-max", "1", "--warm", "busybox,1,128")
        self.await_pool(1)
        self.assertEqual(self.call("GET", "/v2/sandboxes"), [])
        other = self.create({"memoryMB": 160, "pool": False})
        first = self.create(envVars={"A": "first"})
        self.assertEqual([handle["cc"]["pooled"] for handle in (other, first)], [False, True])
        self.assertEqual(self.execute(first, "echo $A | tee /tmp/mark"), b"first\n")
        self.assertIn(("guest.claim", "allow"), self.audited(first))
        self.kill(first)
        self.await_pool(1)
        self.assertFalse(self.create({"diskMB": 64})["cc"]["pooled"])
        second = self.create()
        self.assertTrue(second["cc"]["pooled"])
        self.assertEqual(self.execute(second, "echo .$A; cat /tmp/mark"), b".\n")
        pids = self.processes()
        self.broker.terminate()
        self.assertEqual(self.broker.wait(), 0)
        self.assertFalse(any(map(is_running, pids)))

    def test_none_is_given_out_under_a_changed_policy_or_of_a_retired_release(self):
        self.start_broker("--pool", "1")
        folder = self.folder / "next"
        shutil.copytree(RELEASE, folder)
        write_manifest(folder, "next", f"{MANIFEST['cmdline']} release=next")
        self.cli("release", "add", folder)
        self.kill(self.create())
        self.await_pool(1)
        self.call("POST", "/releases/next/retire", status=204)
        handle = self.create()
        self.assertEqual((handle["cc"]["pooled"], handle["cc"]["release"]),
                         (False, MANIFEST["name"]))
        wait_until(lambda: "policy have changed" in self.log(), "the stale guest is discarded")
        self.await_pool(1)
        (self.home / "attestation-policy.json").write_text(
            json.dumps({"version": 1, "chips": ["00" * 64]}))
        self.assertIn("attestation failed",
                      self.call("POST", "/sandboxes", self.request(), 403)["message"])

    def test_a_one_off_run_boots_one_guest(self):
        del self.env["CC_POOL"]
        self.shell("sleep 2")
        self.assertEqual(self.cli("audit", "--json").stdout.count(b"guest.launch"), 1)


class Renewal(LifecycleCase):
    def short_lived(self):
        """A sandbox whose evidence lasts 12 s. It boots first, since that may take longer."""
        self.start_broker()
        handle, pids = self.create(), self.processes()
        self.kill_broker()
        self.start_broker("--evidence-age", "12")
        return handle, pids, self.get(handle, "/attestation")

    def test_evidence_is_renewed_and_a_guest_that_is_then_refused_is_ended(self):
        handle, pids, before = self.short_lived()
        wait_until(lambda: self.get(handle, "/attestation")["evidence"] != before["evidence"],
                   "the evidence is new")
        after = self.get(handle, "/attestation")
        self.assertEqual(after["guestKey"], before["guestKey"])
        self.assertNotEqual(after["reportData"], before["reportData"])
        self.assertEqual(after["verdict"]["claims"]["report_data"], after["reportData"])
        self.cli("release", "retire", MANIFEST["name"])
        self.assertRegex(self.await_end(handle), "could not be renewed.*is retired")
        self.assertLessEqual({("guest.renew", "allow"), ("guest.renew", "deny")},
                             set(self.audited(handle)))
        self.assert_all_gone(pids)

    def test_a_host_cannot_keep_old_evidence_good_by_stalling_its_guest(self):
        handle, pids, _ = self.short_lived()
        os.kill(vms_among(pids)[0], signal.SIGSTOP)
        self.assertIn("not renewed within 12 s", self.await_end(handle))
        self.assert_all_gone(pids)
