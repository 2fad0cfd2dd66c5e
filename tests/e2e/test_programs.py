"""What holds for every program that is built."""
import re
import subprocess
import unittest
from pathlib import Path

from link_client import BIN


class Programs(unittest.TestCase):
    def test_none_loads_a_library_from_the_current_folder(self):
        programs = sorted(BIN.glob("cc-*"))
        self.assertIn(BIN / "cc-broker", programs)
        for program in programs:
            dynamic = subprocess.check_output(["readelf", "-d", program], text=True)
            for path in re.findall(r"Library r(?:un)?path: \[(.*)\]", dynamic):
                self.assertTrue(all(part.startswith("/") for part in path.split(":")), program)

    def test_our_code_in_cc_init_stays_under_8000_lines(self):
        script = Path(__file__).resolve().parents[2] / "ci/count-trusted"
        counts = subprocess.check_output([script], text=True)
        self.assertIn(int(re.search(r"^cc-init .* (\d+) in all", counts, re.M)[1]),
                      range(3000, 8000))
