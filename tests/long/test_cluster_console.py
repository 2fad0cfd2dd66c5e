"""The console and the kill switch, across two brokers."""
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from cluster_case import ClusterCase, at, order  # noqa: E402
from test_console import log_in, open_console, visit  # noqa: E402


class InACluster(ClusterCase):
    def test_one_broker_shows_and_stops_what_another_runs(self):
        sandbox = self.create(self.b, {"thread": "far"})
        url, link = open_console(self, self.a.env)[1].split("/#link=")
        self.assertEqual(visit(url, "GET", at(sandbox, "/attestation"), log_in(url, link))[0], 200)
        stop = json.loads(self.a.cli("stop", "thread", "far", "--json"))
        self.assertEqual(stop["sandboxes"], {"ended": 1, "paused": 0, "running": 0})
        self.assertEqual(self.b.request("POST", "/sandboxes", order({"thread": "far"})).status, 403)
        self.assertEqual([one["id"] for one in self.b.call("GET", "/stops")], [stop["id"]])
        self.b.cli("stop", "lift", stop["id"])
