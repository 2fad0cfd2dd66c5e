"""5,000 attested channels on one broker."""
import json
import resource
import unittest

from load_case import load


class ManyChannels(unittest.TestCase):
    def test_one_broker_holds_them_and_each_answers(self):
        if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 16000:
            self.skipTest("it needs 16,000 descriptors: see `ulimit -Hn`")
        result = load("--channels", 500, "--channels", 5000)
        print(json.dumps(result))
        self.assertEqual([level["channels"] for level in result["levels"]], [500, 5000])
        self.assertEqual(result["levels"][1]["command"]["count"], 5000)
