"""The control plane: E2B's routes for sandboxes, and the attestation."""
import base64
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import quote, urlencode

from lifecycle_case import LifecycleCase
from link_client import BIN, wait_until


class ControlPlane(LifecycleCase):
    def setUp(self):
        super().setUp()
        self.start_broker()

    def listed(self, **query):
        return [info["sandboxID"] for info in self.call("GET", "/v2/sandboxes?" + urlencode(query))]

    def seconds_left(self, handle):
        return datetime.fromisoformat(self.get(handle)["endAt"]).timestamp() - time.time()

    def member(self, tenant, **quotas):
        self.call("POST", "/tenants", {"name": tenant, "quotas": quotas}, 201)
        self.call("POST", f"/users?tenant={tenant}", {"name": "ann"}, 201)
        key = self.call("POST", f"/api-keys?tenant={tenant}", {"user": "ann"}, 201)["key"]
        return {"X-API-Key": key}

    def test_list_connect_timeout_metrics_and_kill(self):
        first = self.create(metadata={"a b": "c&d", "e": "f"}, envVars={"A": "1"})
        second = self.call("POST", "/sandboxes",
                           self.request({"thread": "t1", "diskMB": 100}, metadata={"e": "f"},
                                        secure=True, network=None, mcp={"a": {}}), 201)
        ids = [first["sandboxID"], second["sandboxID"]]
        info = self.get(second)
        self.assertEqual((info["state"], info["diskSizeMB"], info["metadata"],
                          info["cc"]["thread"]), ("running", 100, {"e": "f"}, "t1"))
        self.assertNotIn(second["envdAccessToken"], json.dumps(info))

        pairs = urlencode({quote("a b"): quote("c&d"), "e": "f"})
        for query, expected in [({}, ids[::-1]), ({"order": "asc"}, ids), ({"state": "paused"}, []),
                                ({"state": "running,paused", "metadata": "e=f"}, ids[::-1]),
                                ({"metadata": pairs}, ids[:1]), ({"metadata": "e=g"}, []),
                                ({"template": "base"}, []), ({"template": "busybox"}, ids[::-1]),
                                ({"startedAfter": info["startedAt"]}, ids[1:])]:
            self.assertEqual(self.listed(**query), expected, query)
        self.assertEqual(self.listed(limit=1), ids[1:])
        token = self.reply_headers["X-Next-Token"]

        for prefix in "", "/v2":
            again = self.call("POST", f"{prefix}/sandboxes/{ids[0]}/connect", {"timeout": 5})
            self.assertEqual(again, first)
        self.assertGreater(self.seconds_left(first), 3000)
        self.call("POST", f"/sandboxes/{ids[0]}/connect", {"timeout": 9000})
        self.assertGreater(self.seconds_left(first), 8000)

        self.assertEqual(self.execute(first, "echo $A; head -c 3000000 /dev/zero >f; sync"), b"1\n")
        sample = self.get(first, "/metrics")[-1]
        self.assertGreater(sample["diskUsed"], 3000000)
        self.assertLess(sample["memUsed"], sample["memTotal"])
        self.assertEqual(self.get(first, f"/metrics?end={int(time.time()) - 3600}"), [])

        stream = self.begin(second, "sleep 9999", b'"pid"')
        self.kill(second)
        rest = b"".join(iter(lambda: stream.recv(4096), b""))
        self.assertNotIn(b"error", rest)
        self.assertFalse(rest.endswith(b"0\r\n\r\n"), "a killed sandbox's stream is cut")
        self.call("GET", "/health", status=502, headers=self.envd_headers(second))
        self.call("DELETE", f"/sandboxes/{ids[1]}", status=404)
        self.assertEqual(self.listed(limit=1, nextToken=token), ids[:1])
        self.assertFalse(self.reply_headers["X-Next-Token"])

        self.call("POST", f"/sandboxes/{ids[0]}/timeout", {"timeout": 1}, 204)
        self.assertIn("reached its timeout", self.await_end(first))
        self.call("GET", f"/sandboxes/{ids[0]}", status=404, headers=(other := self.member("b")))
        self.assertEqual(self.call("GET", f"/sandboxes/{ids[0]}", None, 404, other)["message"],
                         "The sandbox was not found")
        self.assertEqual([tool for tool, _ in self.audited(second) if tool.startswith(("g", "sa"))],
                         ["sandbox.create", "guest.launch", "guest.verdict", "sandbox.end"])

    def test_no_change_comes_before_a_timeout_that_has_passed(self):
        handle = self.create()
        path = f"/sandboxes/{handle['sandboxID']}"
        self.call("POST", f"{path}/timeout", {"timeout": 0}, 204)
        self.call("POST", f"{path}/connect", {"timeout": 3600}, 404)
        self.assertIn("reached its timeout", self.await_end(handle))

    def test_a_call_does_not_reach_a_later_guest(self):
        handle = self.create()
        path = f"/sandboxes/{handle['sandboxID']}"

        def body():
            part = b'\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\nx\r\n--b'
            yield b"--b" + part % b"early"
            wait_until(lambda: self.execute(handle, "cat early") == b"x", "the first is written")
            self.call("POST", f"{path}/pause", {"memory": False}, 204)
            self.call("POST", f"{path}/connect", {"timeout": 3600}, 201)
            yield part % b"late" + b"--"

        headers = {"Content-Type": "multipart/form-data; boundary=b", **self.envd_headers(handle)}
        self.assertIn("was paused", self.call("POST", "/files", body(), 503, headers)["message"])
        self.assertEqual(self.execute(handle, "ls early late"), b"early\n")

    def test_the_attestation_verifies_offline(self):
        for tee in "sim", "sim-tdx":
            handle = self.create({"tee": tee})
            record = self.get(handle, "/attestation")
            self.kill(handle)
            folder = self.folder / tee
            (folder / "collateral").mkdir(parents=True)
            files = {"evidence": record["evidence"], "root": record["root"],
                     **{f"collateral/{n}": text for n, text in enumerate(record["collateral"])}}
            for name, text in files.items():
                (folder / name).write_bytes(base64.b64decode(text))
            command = [BIN / "cc-verify", "evidence", "--offline", "--root", "root", "--collateral",
                       "collateral", "--measurement", handle["cc"]["measurement"], "--host-data",
                       record["hostData"], "--json", "--report-data"]
            for data, verdict in (record["reportData"], "accept"), ("00" * 64, "reject"):
                done = subprocess.run([*command, data], cwd=folder, capture_output=True)
                self.assertEqual(json.loads(done.stdout)["verdict"], verdict, done)

    def test_one_key_makes_one_sandbox(self):
        key = {"Idempotency-Key": "k"}
        with ThreadPoolExecutor() as threads:
            handles = list(threads.map(lambda _: self.create(headers=key), range(3)))
        self.assertEqual(handles, [handles[0]] * 3)
        self.assertEqual(len(self.listed()), 1)
        self.call("POST", "/sandboxes", self.request(timeout=7), 409, key)
        refused = self.call("POST", "/sandboxes", self.request(), 429,
                            {**key, **self.member("b", sandboxes=0)})
        self.assertIn("quota", refused["message"])

    def test_a_quota_holds_against_creates_at_once(self):
        ann = self.member("a", sandboxes=1, lifetimeSeconds=4000)
        with ThreadPoolExecutor(8) as threads:
            replies = list(threads.map(
                lambda _: self.api("POST", "/sandboxes", self.request(), ann), range(8)))
        self.assertEqual(sorted(status for status, _ in replies), [201] + [429] * 7)
        path = f"/sandboxes/{min(replies, key=lambda reply: reply[0])[1]['sandboxID']}"
        for route in "timeout", "connect":
            self.assertIn("lifetimeSeconds", self.call("POST", f"{path}/{route}",
                                                       {"timeout": 5000}, 400, ann)["message"])
        self.assertEqual(self.listed(), [])
        self.call("DELETE", path, status=404)
        self.call("DELETE", path, status=204, headers=ann)
        self.create(headers=ann)

    def test_only_the_operator_chooses_how_a_guest_is_launched(self):
        ann = self.member("a")
        marker = self.folder / "marker"
        for cc in [{"via": f"touch {marker}; false"}, {"launcherEnv": []}, {"launcherCwd": "/"},
                   {"dump": str(marker)}, {"fault": "debug"}, {"tee": "sim-tdx"}, {"pool": True}]:
            self.call("POST", "/sandboxes", self.request(cc), 403, ann)
        self.assertFalse(marker.exists())
        # The operator may, and a launch that fails is nothing that an SDK tries again.
        self.call("POST", "/sandboxes", self.request({"via": f"touch {marker}; false"}), 500)
        self.assertTrue(marker.exists())
        refused = self.call("POST", "/sandboxes", self.request({"fault": "debug"}), 403)
        self.assertIn("attestation failed", refused["message"])
        self.assertIn(("guest.verdict", "deny"),
                      [(event["tool"], event["policy_decision"])
                       for event in json.loads(self.cli("audit", "--json").stdout)])

    def test_the_brokers_accelerator_is_the_default_whatever_the_launchers_environment(self):
        # A launcher that is left the choice stops at the first variable, and any other at the next.
        cc = {"launcherEnv": ["CC_ACCEL=none", f"CC_QEMU={self.folder}/no-qemu", f"PATH={BIN}",
                              f"XDG_CACHE_HOME={self.folder}/cache"]}
        for more, cause in ({}, "no-qemu"), ({"via": "exec"}, "CC_ACCEL"):
            refused = self.call("POST", "/sandboxes", self.request({**cc, **more}), 500)
            self.assertIn(cause, refused["message"])

    def test_bad_requests_boot_nothing(self):
        for fields, message in [
                ({"iam": {}}, "iam is not supported"),
                ({"volumeMounts": [{}]}, "volumeMounts is not"), ({"nope": 1}, "nope"),
                ({"metadata": {"a": 1}}, "metadata must"), ({"timeout": 0}, "timeout must"),
                ({"autoResume": True}, "object"), ({"network": []}, "network"),
                ({"cc": {"nope": 1}}, "no member"), ({"cc": {"hidden": ["etc"]}}, "absolute"),
                ({"cc": {"thread": "a\n"}}, "printable"), ({"cc": {"diskMB": 10**6}}, "disk")]:
            error = self.call("POST", "/sandboxes", self.request(**fields), 400)
            self.assertIn(message, error["message"])
        for query in "state=gone", "order=up", "metadata=a", "startedAfter=now", "limit=0":
            self.call("GET", f"/v2/sandboxes?{query}", status=400)
        self.assertNotIn(b"guest.launch", self.cli("audit", "--json").stdout)
