"""Servers for the tests, from conda-forge."""
import shutil
import subprocess
import unittest
from pathlib import Path

NO_INSTALLER = 3


def conda_tool(program, package):
    """The path of `program`. Skips the test if there is no way to install it."""
    done = subprocess.run([Path(__file__).parents[1] / "tools", "conda", package],
                          capture_output=True, text=True)
    if done.returncode == NO_INSTALLER:
        if shutil.which(program) is None:
            raise unittest.SkipTest(done.stderr.strip())
        return Path(shutil.which(program))
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip()) / "bin" / program
