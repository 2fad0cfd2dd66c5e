"""Many sandboxes, in turn and at once, leak no process, descriptor, file or memory."""
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from leak_case import LeakCase  # noqa: E402


class Churn(LeakCase):
    def test_200_cycles_and_20_at_once(self):
        def cycles():
            with ThreadPoolExecutor(2) as threads:
                list(threads.map(self.cycle, range(200)))

        self.assert_leaks_nothing(lambda: self.at_once(20), cycles)
