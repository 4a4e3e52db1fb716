"""Reads the tests in a file's text: what they assert, and what switches them off.

This goes by indentation and by the words that test frameworks share, and not by each language's grammar.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_LINE = 2000
MAX_STATEMENT_LINES = 40
MAX_DEPTH = 32

_DEFINITION = re.compile(
    r"^\s*(?:async )?def (test\w*)|^\s*func (?:\([^)]*\) )?((?:Test|Fuzz|test)\w*)|\bfunction (test\w+)"
    r"""|(?<![\w.])[xf]?(?:it|test|specify)(?:\.(?!describe|step|use)\w+)*[( ]\s*(?:"([^"]*)|'([^']*)|`([^`]*))"""
    r"|^\s*(?:#\[(?:\w+::)?(?:rs)?test\b|@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test|TestMethod)\b|Scenario:)"
    r"|(?<![\w.])(?:it|test)(?:\.\w+)*\.each\b"
)
_SKIP = re.compile(
    r"\bmark\.(skip|skipif|xfail)\b|\bpytest\.(skip|xfail|importorskip|exit)\(|\b[sS]kipTest\b|\bmarkTest(Skip|Incom)"
    r"|@(unittest\.)?(skip|skipIf|skipUnless|expectedFailure)\b|\b(it|test|this|t)\.(skip|skipIf|todo|fixme|failing)\b"
    r"|(?<![\w.])x(it|test)\b|\bskip: (?!false)|\b[tb]\.Skip(f|Now)?\(|#\[ignore|@(Disabled|Ignore)|\[Ignore|\bSkip = "
    r"|^\s*(skip|pending)( [\"']|$)|@tag :skip"
)
_SKIPS_OTHERS = re.compile(
    r"\b(describe|context|suite)\.(skip|skipIf|todo|fixme)\b|(?<![\w.])(xdescribe|xcontext)\b|\b__test__ = False"
    r"|\bcollect_ignore|\bpytest_(ignore_collect|collection_modifyitems)\b|^//go:build\b"
    r"|\bpytestmark\b.*\b(skip|skipif|xfail)\b"
)
_ASSERTION = re.compile(
    r"\b(assert\w*|Assert\w*|XCTAssert\w*|EXPECT_\w+|ASSERT_\w+|refute\w*)\b|\bexpect(\.\w+)?\s*[({]|\brequire\.[A-Z]"
    r"|\.should\b|\bpytest\.(raises|warns|fail)\b|\b[tb]\.(Error|Fatal|Fail)\w*\(|\bt\.(is|true|false|deepEqual)\("
)
_NEUTRALISES = re.compile(
    r"^\s*(return;?|if \(?(False|false|0)\)?\s*[:{]|except( (AssertionError|(Base)?Exception)\b.*)?:.*)$"
)
_IMPORT = re.compile(r"""^\s*(import|from|use|using)\b|\brequire\(|^\s*"[\w./-]+"$""")
_BLOCK_COMMENT = re.compile(r'''(?ms)^[ \t]*(?:""".*?(?:"""|\Z)|\'\'\'.*?(?:\'\'\'|\Z)|/\*.*?(?:\*/|\Z))''')
_FOCUSES = re.compile(r"""\b(it|test|describe|context|suite)\.only\b|(?<![\w.])fdescribe\b|^\s*fit[( ]["'`]""")
_RETURNS = re.compile(r"\s*(if\b.*[\s:{)])?return\b")
_FUNCTION = re.compile(r"\b(def|func|function|fn|lambda)\b|=>|->")
_GUARD = re.compile(r"[\s}]*(if|elif|else|unless|while|try|except|catch|with (\w+\.)?suppress)\b")
_STRING = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*+{quote}?" for quote in "\"'`")
_COMMENT = re.compile(rf"({_STRING})|(?<!\S)(?:#(?!\[)|//(?!go:build)).*")
_PYTHON_COMMENT = re.compile(rf"({_STRING})|#.*")
"""In Python, `//` divides."""


@dataclass
class Suite:
    """The tests in a text, with what they assert and what switches them off."""

    tests: Counter[str] = field(default_factory=Counter)
    assertions: Counter[str] = field(default_factory=Counter)
    """Each with the conditions under which it runs."""
    skips: Counter[str | None] = field(default_factory=Counter)
    """By test. None stands for a skip that reaches further."""
    escapes: Counter[str | None] = field(default_factory=Counter)
    """By test, the lines that can keep an assertion from running or from failing."""
    focused: int = 0
    """How many are marked as the only ones to run."""

    @classmethod
    def read(cls, lines: list[str]) -> "Suite":
        suite = cls()
        current = None
        waiting = 0  # The skips in decorators, which belong to what follows.
        defined = set()
        for index, (line, around) in enumerate(_nested(lines)):
            is_decorator = line.lstrip().startswith(("@", "#[", "["))
            if found := _DEFINITION.search(line):
                current = next(filter(None, found.groups()), None) or _name_below(lines[index : index + 6])
                suite.tests[current] += 1
                suite.skips[current] += waiting
                waiting = 0
                if found[1]:  # In Python, a second function of the same name replaces the first.
                    suite.escapes[current] += (current, *around) in defined
                    defined.add((current, *around))
            elif re.match(r"\s*(\w+ )*class\b", line) or (re.match(r"\w", line) and not is_decorator):
                current = None
                suite.skips[None] += waiting
                waiting = 0
            suite.focused += bool(_FOCUSES.search(line))
            if _SKIPS_OTHERS.search(line) or _FOCUSES.search(line):
                suite.skips[None] += 1
            elif _SKIP.search(line) and is_decorator and not found and not line.lstrip().startswith(("#[", "[")):
                waiting += 1
            elif _SKIP.search(line):
                suite.skips[current] += 1
            suite.escapes[current] += bool(_NEUTRALISES.match(line)) or _leaves(current, line, around)
            if _ASSERTION.search(line) and not found and not _IMPORT.search(line):
                guards = "".join(statement_at([header], 0) for header in around if _GUARD.match(header))
                suite.assertions[guards + statement_at(lines, index)] += 1
            elif found and (inline := _ASSERTION.search(line, found.end())):
                suite.assertions[statement_at([line[inline.start() :]], 0)] += 1
        suite.skips[None] += waiting
        return suite


def lines_of(text: str, *, is_python: bool = False) -> list[str]:
    """Without comments, so that a test which is commented out counts as gone."""
    comment = _PYTHON_COMMENT if is_python else _COMMENT
    lines = (comment.sub(r"\1", line[:MAX_LINE]).rstrip() for line in _BLOCK_COMMENT.sub("", text).splitlines())
    return [line for line in lines if line]


def statement_at(lines: list[str], start: int) -> str:
    """The statement that starts on this line, spelt the same however a formatter lays it out."""
    text = ""
    depth = 0
    for line in lines[start : start + MAX_STATEMENT_LINES]:
        if text and depth <= 0 and not line.lstrip().startswith(".") and not text.endswith("\\"):
            break
        text += line
        depth += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
    return re.sub(r"""[\s"'`(),;\\]""", "", text)


def _nested(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each line, with the lines that it is indented under."""
    above: list[tuple[int, str]] = []
    for line in lines:
        indent = len(line) - len(line.lstrip())
        ends_a_header = line.lstrip().startswith(")") and line.endswith((":", "{"))
        while above and above[-1][0] >= indent + ends_a_header:
            above.pop()
        yield line, [header for _, header in above]
        if not ends_a_header and len(above) < MAX_DEPTH:
            above.append((indent, line))


def _leaves(test: str | None, line: str, around: list[str]) -> bool:
    """Whether the line returns from the test itself, or from a function whose start is not in the text."""
    if not _RETURNS.match(line):
        return False
    function = next(filter(_FUNCTION.search, reversed(around)), None)
    return function is None if test is None else test in (function or "")


def _name_below(lines: list[str]) -> str:
    """The name of the function that an attribute such as `#[test]` marks."""
    named = (re.search(r"(\w+)\(", line) for line in lines if not line.lstrip().startswith(("@", "#[", "[")))
    return next((found[1] for found in named if found), "")
