"""What holds for every program that is built."""
import re
import subprocess
import unittest

from link_client import BIN


class Programs(unittest.TestCase):
    def test_none_loads_a_library_from_the_current_folder(self):
        programs = sorted(BIN.glob("cc-*"))
        self.assertIn(BIN / "cc-broker", programs)
        for program in programs:
            dynamic = subprocess.check_output(["readelf", "-d", program], text=True)
            for path in re.findall(r"Library r(?:un)?path: \[(.*)\]", dynamic):
                self.assertTrue(all(part.startswith("/") for part in path.split(":")), program)
