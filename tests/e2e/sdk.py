"""Runs the cases of tests/sdk that use E2B's unmodified npm package."""
import os
import re
import subprocess

from link_client import BIN, PATIENCE
from npm_packages import place_script
from team_case import Home


def prepare_sdk_tests(folder):
    """Returns their script. This may need a network, for the package and the image `base`."""
    script = place_script("sdk.test.mjs", folder)
    home = Home(folder / "builder")
    built = subprocess.run([BIN / "cc-sandbox", "run", "--tee", "sim", "--image", "base", "--",
                            "true"], env=home.env, input="", text=True, capture_output=True)
    home.close()
    assert built.returncode == 0, built.stderr
    return script


def sdk_env(api_port, sandbox_port, key):
    return {"E2B_API_URL": f"http://127.0.0.1:{api_port}", "E2B_API_KEY": key,
            "E2B_SANDBOX_URL": f"http://127.0.0.1:{sandbox_port}", "E2B_DOMAIN": "sandbox.invalid"}


def run_sdk_tests(script, env):
    """Returns their report, if all pass."""
    done = subprocess.run(["node", "--test-reporter=tap", script], capture_output=True, text=True,
                          timeout=10 * PATIENCE, env={"PATH": os.environ["PATH"], **env})
    assert done.returncode == 0 and re.search("# pass [1-9]", done.stdout), (
        done.stdout + done.stderr)
    return done.stdout
