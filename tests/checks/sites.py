"""Finds the checks in C sources, and puts a switch around each. scope.toml says what counts.

It reads the layout that clang-format gives this repository, not all of C.
"""
import re
from collections import Counter, namedtuple

REFUSAL = r"\bCC_(?:REVIEW_)?REJECT\(|\bCC_FAIL(?:_OPENSSL)?\(\s*\(?err\)?,\s*CC_ERR_UNTRUSTED"
FAILURE = r"\bCC_FAIL(?:_OPENSSL)?\(\s*err,\s*CC_ERR_(?!SYSTEM|INTERNAL)"
CHECK_NAME = r"(?:^|_)(?:check|appraise|verify|judge|permit)"
NOT_CODE = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.S)
FUNCTION = re.compile(r"^\w[^\n(;=]*\b(\w+)\([^{};]*\) (\{\n.*?^\})", re.S | re.M)
SWITCHES = {"true": 'CC_PASS_IF("{}", true, ', "false": 'CC_PASS_IF("{}", false, ',
            "skip": 'CC_PASS_OVER("{}", '}

# `key` is for the switch, `place` for people, and `name`, which outlasts edits, for exceptions.
Site = namedtuple("Site", "key place name start end removal")


class Source:
    def __init__(self, root, path):
        self.path = path
        self.text = (root / path).read_text()
        self.code = NOT_CODE.sub(lambda m: (" " if m[0][0] == "/" else "_") * len(m[0]), self.text)
        self.functions = {m[1]: m.span(2) for m in FUNCTION.finditer(self.code)}

    def find(self, pattern, function):
        return re.compile(pattern).finditer(self.code, *self.functions[function])

    def level(self, start, stop):
        """The positions from `start` towards `stop` that no bracket between them encloses."""
        step = 1 if stop > start else -1
        deeper, shallower = ("([{", ")]}")[::step]
        depth = 0
        for at in range(start, stop, step):
            if depth == 0:
                yield at
            depth += (self.code[at] in deeper) - (self.code[at] in shallower)

    def next_of(self, characters, start):
        return next(at for at in self.level(start, len(self.code)) if self.code[at] in characters)

    def previous_of(self, characters, start):
        return next(at for at in self.level(start - 1, 0) if self.code[at] in characters)

    def call_at(self, start):
        return start, self.next_of(")", self.code.index("(", start) + 1) + 1

    def terms(self, start, end, operator):
        """The operands of a chain of `operator`, or else the whole expression."""
        part = self.code[start:end]
        start, end = end - len(part.lstrip()), start + len(part.rstrip())
        if self.code[start] == "(" and self.call_at(start)[1] == end:
            return self.terms(start + 1, end - 1, operator)
        top = list(self.level(start, end))
        cuts = [at for at in top if self.code.startswith(operator, at)]
        if not cuts or any(self.code.startswith(("?", "||"), at) for at in set(top) - set(cuts)):
            return [(start, end)]
        return [term for left, right in zip([start - 2, *cuts], [*cuts, end])
                for term in self.terms(left + 2, right, operator)]

    def passing(self, start, end):
        return [(*term, "true") for term in self.terms(start, end, "&&")]

    def refusing(self, start, end):
        return [(*term, "false") for term in self.terms(start, end, "||")]

    def guard(self, statement):
        """The terms of the `if` whose block holds the statement."""
        block = self.previous_of("{", statement)
        opening = self.previous_of("(", block - 2) if self.code.endswith(") ", 0, block) else 0
        is_if = self.code.endswith("if ", 0, opening)
        return self.refusing(opening + 1, block - 2) if is_if else []

    def causes(self, refusal):
        """What leads to a refusal: `A && B || refusal`, `if (A || B) return refusal`, or itself."""
        before = self.code[:refusal].rstrip()
        if before.endswith("||"):
            start = self.previous_of("({};?:", len(before)) + 1
            lead = re.compile(r".*\breturn\b|[^()]* = |", re.S).match(before, start)
            return self.passing(lead.end(), len(before) - 2)
        guard = self.guard(refusal) if before.endswith("return") else []
        return guard or [(*self.call_at(refusal), "skip")]

    def decisions(self, function, permits):
        """The terms by which a predicate comes to the answer that refuses."""
        for match in self.find(r"\b(?:return|continue)\b", function):
            end = self.next_of("?;", match.end())
            value = self.code[match.end():end].strip()
            if re.fullmatch(r"[A-Z_]*|true|false", value):
                harmless = ("true",) if permits else ("false", "NULL")
                found = [] if value in harmless else self.guard(match.start())
            else:
                found = (self.passing if permits else self.refusing)(match.end(), end)
            yield from (term for term in found
                        if not re.search(r"\b(?:err|ignored)\)", self.code[term[0]:term[1]]))

    def site(self, function, start, end, removal):
        line = self.text.count("\n", 0, start) + 1
        text = " ".join(self.text[start:end].split())
        return Site(f"{self.path}@{start}-{end}", f"{self.path}:{line}",
                    f"{self.path} {function}: {text}", start, end, removal)

    def with_switches(self, sites):
        edits = [(site.start, 1, -site.end, SWITCHES[site.removal].format(site.key))
                 for site in sites] + [(site.end, 0, 0, ")") for site in sites]
        text = self.text
        for at, _, _, addition in sorted(edits, reverse=True):
            text = text[:at] + addition + text[at:]
        return f'#include "tests/checks/switch.h"\n#line 1\n{text}'


def own_checks(source, function, roles):
    """Those that the function makes itself, as (start, end, removal)."""
    role = next((role for role, names in roles.items() if function in names), None)
    if role == "words":
        return []
    patterns = [REFUSAL, *(rf"\b{name}\(" for name in roles.get("words", []))]
    patterns += [FAILURE] if role == "fails" else []
    found = [cause for match in source.find("|".join(patterns), function)
             for cause in source.causes(match.start())]
    if role in ("permits", "forbids"):
        found += source.decisions(function, role == "permits")
    return found


def shared_calls(sources, checks):
    """The calls of checks that have several callers: one caller's test says nothing of another."""
    def owner(source, name):
        return (source if name in source.functions and not name.startswith("cc_") else None, name)

    calls = [(source, function, match.start(), owner(source, match[1])) for source in sources
             for function in source.functions for match in source.find(r"\b(\w+)\(", function)]
    refusing = {owner(source, function) for (source, function), found in checks.items() if found}
    while more := {owner(source, function) for source, function, _, callee in calls
                   if callee in refusing} - refusing:
        refusing |= more
    callers = Counter(callee for *_, callee in calls)
    for source, function, at, callee in calls:
        if callee in refusing and callers[callee] > 1 and re.search(CHECK_NAME, callee[1]):
            start, end = source.call_at(at)
            yield source, function, (start, end,
                                     "skip" if "appraisal" in source.code[start:end] else "true")


def find_sites(root, scope):
    """Maps each Source in the scope to its sites."""
    paths = {str(path.relative_to(root)) for glob in scope["sources"] for path in root.glob(glob)}
    sources = {path: Source(root, path) for path in sorted(paths)}
    for path, roles in scope["functions"].items():
        if missing := {name for names in roles.values() for name in names} - set(
                sources[path].functions):
            raise SystemExit(f"scope.toml names {', '.join(missing)}, which {path} does not have")
    checks = {(source, function): own_checks(source, function, scope["functions"].get(path, {}))
              for path, source in sources.items() for function in source.functions}
    for source, function, call in list(shared_calls(sources.values(), checks)):
        checks[source, function].append(call)
    sites = {}
    for (source, function), found in checks.items():
        for span, removal in sorted({check[:2]: check[2] for check in found}.items()):
            sites.setdefault(source, []).append(source.site(function, *span, removal))
    return sites
