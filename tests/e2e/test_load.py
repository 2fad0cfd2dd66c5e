"""A small run of the load tool. tests/long has the full one."""
import unittest

from load_case import load


class Load(unittest.TestCase):
    def test_guests_attest_answer_and_cost_two_descriptors_when_idle(self):
        result = load("--channels", 4, "--channels", 40, "--requests", 40, "--hold", 3)
        self.assertTrue(result["simulated"])
        few, many = result["levels"]
        self.assertEqual((few["channels"], many["channels"]), (4, 40))
        self.assertEqual([many[phase]["count"] for phase in ("attest", "call", "command")],
                         [36, 40, 40])
        self.assertLess(many["attest"]["per_second"], 4 * result["floor"]["per_second"])
        if many["idle"]["descriptors"] is not None:
            self.assertLess(many["idle"]["descriptors"] - few["idle"]["descriptors"], 3 * 36)
