"""Runs cc-load."""
import json
import os
import subprocess

from link_client import BIN


def load(*arguments):
    done = subprocess.run([BIN / "cc-load", "--json", *map(str, arguments)], text=True,
                          capture_output=True, env={**os.environ, "CC_ACCEL": "tcg"}, timeout=3000)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)
