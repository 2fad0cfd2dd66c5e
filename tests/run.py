"""Runs the unittest files of a folder, several at once, and prints one total."""
import argparse
import os
import re
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

HELPERS = Path(__file__).resolve().parent / "e2e"
FILE_TIMEOUT = 3600
# On a starved machine an emulated guest has, very rarely, reset before its first word. The cause is
# not known. A file that fails so is run once more, and both runs are shown.
FAILED_BOOT = re.compile(r"^AssertionError: .*the VM stopped before its guest answered", re.M)


def run_once(path):
    return subprocess.run(["timeout", str(FILE_TIMEOUT), sys.executable, "-m", "unittest", "-v",
                           path.stem], cwd=path.parent, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace",
                          env={**os.environ, "PYTHONPATH": str(HELPERS)})


def run(path):
    start = time.monotonic()
    done = run_once(path)
    if done.returncode != 0 and FAILED_BOOT.search(done.stdout):
        print(f"AGAIN  {path.name}: a guest did not boot\n{textwrap.indent(done.stdout, '    ')}")
        done = run_once(path)
    return path, done, time.monotonic() - start


def count(pattern, text):
    """Adds up what `pattern` captures in unittest's closing summary."""
    summary = re.findall(r"^Ran \d+ tests? in .*\n\n.*", text, re.MULTILINE)
    return sum(map(int, re.findall(pattern, summary[-1]))) if summary else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("paths", type=Path, nargs="+", help="folders or files")
    options = parser.parse_args()
    files = [file for path in options.paths
             for file in (sorted(path.glob("test_*.py")) if path.is_dir() else [path])]
    passed = failed = skipped = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for future in as_completed([pool.submit(run, file) for file in files]):
            path, done, seconds = future.result()
            ran, skips = count(r"Ran (\d+) test", done.stdout), count(r"skipped=(\d+)", done.stdout)
            broken = done.returncode != 0 or ran + skips == 0
            failures = max(count(r"(?:failures|errors)=(\d+)", done.stdout), broken)
            print(f"{'FAILED' if broken else 'ok':6} {path.name}: {ran} tests, {seconds:.0f} s")
            for line in done.stdout.splitlines():
                if broken or "... skipped" in line:
                    print(f"    {line}")
            sys.stdout.flush()
            passed += max(ran - skips - failures, 0)
            failed += failures
            skipped += skips
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed or not passed else 0


sys.exit(main())
