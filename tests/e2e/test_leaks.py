"""The short form of tests/long/test_churn.py."""
from leak_case import LeakCase


class Leaks(LeakCase):
    def test_a_few_sandboxes_leave_nothing(self):
        self.assert_leaks_nothing(lambda: self.at_once(2),
                                  lambda: (self.cycle(1), self.at_once(2)))
