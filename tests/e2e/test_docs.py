"""The pages' links lead somewhere, and the tests and metrics that they name exist."""
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("examples/*/README.md")]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them of headings."""
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
             for heading in re.findall(r"(?m)^#+ (.*)", prose(page))]
    return {f"{name}-{names[:at].count(name)}" if name in names[:at] else name
            for at, name in enumerate(names)}


def links(page):
    """The text, file and anchor of each relative one."""
    for text, target in re.findall(r"\[([^\]]*)\]\(([^)\s]+)\)", prose(page)):
        if not re.match(r"[a-z]+:", target):
            path, _, anchor = target.partition("#")
            yield text, (page.parent / path).resolve() if path else page, anchor


class Docs(unittest.TestCase):
    maxDiff = None

    def test_every_link_and_anchor_resolves(self):
        self.assertEqual([f"{page.name}: {file.name}#{anchor}"
                          for page in PAGES for _, file, anchor in links(page)
                          if not file.exists() or (anchor and anchor not in anchors(file))], [])

    def test_the_readme_lists_every_page(self):
        listed = {file for _, file, _ in links(ROOT / "README.md")}
        self.assertEqual([page.name for page in MANUAL if page not in listed], [])

    def test_each_pitfalls_tests_exist(self):
        named = [(text.strip("`"), file) for text, file, _ in links(ROOT / "docs/pitfalls.md")
                 if file.is_relative_to(ROOT / "tests")]
        self.assertTrue(named)
        self.assertEqual([name for name, file in named
                          if not re.search(rf"(def test_|void ){name}\(", file.read_text())], [])

    def test_the_metrics_to_watch_exist(self):
        source = "".join(file.read_text() for file in ROOT.glob("host/broker/**/*.c"))
        named = re.findall(r"`(cc_\w+)", prose(ROOT / "docs/operations.md"))
        self.assertTrue(named)
        self.assertEqual([name for name in named if f'"{name}"' not in source], [])
