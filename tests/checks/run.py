"""Removes each check in turn, and fails unless a test notices or exceptions.toml says why not."""
import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sites import find_sites

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
TREE = ROOT / "build-checks"
BUILD = TREE / "build"
TIMEOUT_S = 600
EVENT = re.compile(r"<refused (\S+)>|^\[ RUN +\] (.+)|^test\w* \(([\w.]+)\)", re.M)


def build(sites):
    """Builds a copy of the sources that has the switches. Unchanged files keep their dates."""
    switched = {source.path: source.with_switches(found) for source, found in sites.items()}
    switched["CMakeLists.txt"] = ((ROOT / "CMakeLists.txt").read_text() +
                                  "target_sources(cc_common PRIVATE tests/checks/switch.c)\n")
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT)
    names = {name for name in listed.decode().splitlines() if (ROOT / name).is_file()}
    for name in names:
        copy = TREE / name
        data = switched[name].encode() if name in switched else (ROOT / name).read_bytes()
        if not copy.exists() or copy.read_bytes() != data:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
            copy.chmod((ROOT / name).stat().st_mode)
    for copy in TREE.glob("**/*.c"):
        if BUILD not in copy.parents and str(copy.relative_to(TREE)) not in names:
            copy.unlink()
    if not (BUILD / "build.ninja").exists():
        subprocess.run(["cmake", "-G", "Ninja", "-S", TREE, "-B", BUILD, "-DCC_WERROR=ON"],
                       check=True, stdout=subprocess.DEVNULL)
    done = subprocess.run(["cmake", "--build", BUILD, "--", "--quiet", "-k0"],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout)
    # The guest is the ordinary one.
    subprocess.run(["cp", "-alf", ROOT / "build/share", BUILD], check=True)


def passes(suite, test=None, output=subprocess.DEVNULL, **switches):
    """A suite is `unit/PROGRAM` or `e2e/UNITTEST_NAME`."""
    kind, name = suite.split("/")
    command = [sys.executable, "-m", "unittest", "-v", test or name]
    if kind == "unit":
        command = [BUILD / "tests" / f"test_{name}"]
        switches.update({"CC_CHECK_TEST": test} if test else {})
    status = subprocess.run(["timeout", str(TIMEOUT_S), *command], cwd=ROOT / "tests/e2e",
                            stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                            env={**os.environ, "CC_BIN": str(BUILD / "bin"), **switches}).returncode
    return status == 0


@functools.cache
def passes_untouched(suite, test):
    """The control: a test that fails anyway, or when it runs alone, has noticed nothing."""
    return passes(suite, test)


def refusals_in(suite):
    """Counts each site's refusals in each test, from a log that the suite's output shares."""
    with tempfile.NamedTemporaryFile() as log, open(log.name, "a") as output:
        if not passes(suite, output=output, CC_CHECK_LOG=log.name):
            print(f"{suite} fails, or is skipped, with no check removed", flush=True)
        events = EVENT.findall(log.read().decode(errors="replace"))
    refusals, test = defaultdict(Counter), None
    for key, unit_test, e2e_test in events:
        test = unit_test or e2e_test or test
        if key:
            refusals[key][test] += 1
    return refusals


def witness(site, suite, refusals):
    """A test that fails without the site. One that it seldom refuses in is likelier to be quick."""
    for test in sorted(refusals, key=refusals.get):
        if not passes(suite, test, CC_CHECK_REMOVED=site.key):
            if passes_untouched(suite, test):
                return f"{suite} {test}"
            if suite.startswith("unit/") and passes_untouched(suite, None):
                return None if passes(suite, CC_CHECK_REMOVED=site.key) else suite
    return None


def remove_each(sites, suites):
    """Returns the witness of each site that has one, and the sites that ever refused."""
    witnesses, reached = {}, set()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for suite in suites:
            if len(witnesses) == len(sites):
                break
            start = time.monotonic()
            refusals = refusals_in(suite)
            tried = [site for site in sites if site not in witnesses and site.key in refusals]
            found = pool.map(lambda site: witness(site, suite, refusals[site.key]), tried)
            noticed = {site: test for site, test in zip(tried, found) if test}
            witnesses.update(noticed)
            reached.update(tried)
            print(f"{suite}: {len(noticed)} noticed of {len(tried)} tried, "
                  f"{time.monotonic() - start:.0f} s", flush=True)
    return witnesses, reached


def excused(sites):
    """Each exception must be the start of exactly one site's name."""
    found = set()
    for exception in tomllib.loads((HERE / "exceptions.toml").read_text())["exception"]:
        for name in exception["sites"]:
            named = [site for site in sites if site.name.startswith(name)]
            if len(named) != 1 or not exception["reason"]:
                sys.exit(f"exceptions.toml: {len(named)} sites, not one, are named {name}")
            found.update(named)
    return found


def main():
    parser = argparse.ArgumentParser(prog="ci/remove-checks", description=__doc__)
    parser.add_argument("--list", action="store_true", help="only print the sites")
    parser.add_argument("--suites", default="", metavar="REGEX", help="only these of scope.toml")
    parser.add_argument("places", nargs="*", metavar="PATH[:LINE]", help="only the sites there")
    options = parser.parse_args()
    start = time.monotonic()
    scope = tomllib.loads((HERE / "scope.toml").read_text())
    by_source = find_sites(ROOT, scope)
    everything = [site for found in by_source.values() for site in found]
    exceptions = excused(everything)
    chosen = [site for site in everything if not options.places or any(
        site.place == place or ":" not in place and site.place.startswith(place)
        for place in options.places)]
    if not chosen:
        sys.exit("no check is there: --list shows them all")
    if options.list:
        print("\n".join(f"{site.place} {site.name.split(' ', 1)[1]:.120}" for site in chosen))
        return 0
    build(by_source)
    sites = [site for site in chosen if site not in exceptions]
    witnesses, reached = remove_each(sites, [suite for suite in scope["suites"]
                                             if re.search(options.suites, suite)])
    (TREE / "witnesses.txt").write_text("".join(
        f"{site.place} {site.name.split(' ', 1)[1]:.120}\n    {witnesses[site]}\n"
        for site in sites if site in witnesses))
    for site in sites:
        if site not in witnesses:
            print("NOT NOTICED" if site in reached else "NOT REACHED", site.place,
                  f"{site.name.split(' ', 1)[1]:.120}")
    print(f"{len(chosen)} checks: {len(witnesses)} noticed by a test, "
          f"{len(chosen) - len(sites)} exceptions, {len(sites) - len(witnesses)} untested; "
          f"{time.monotonic() - start:.0f} s")
    return 0 if len(witnesses) == len(sites) else 1


sys.exit(main())
