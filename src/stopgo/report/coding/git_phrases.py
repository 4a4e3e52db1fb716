"""What a sentence says of commits, pushes, branches, pull requests and merges."""

import re
from collections.abc import Iterator

from stopgo.report.coding.clauses import is_asserted
from stopgo.report.coding.rulings import Said
from stopgo.report.values import Span

_ADVERB = r"(?:(?:now|also|just|successfully) )?"
_OWN = rf"(?:^(?:done\W+)?|\b(?:i|we)(?:'ve| have)? |\b(?:and|then) |(?<=[,;] )){_ADVERB}"
_IS = rf" ?(?:(?:is|are|was|were|ha(?:s|ve) been) )?{_ADVERB}"
_WORK = r"\b(?:(?:all|the|my) ){0,2}(?:changes?|fix(?:es)?|work|everything|branch(?: `_+`)?|commits?(?: `_+`)?|all)"
_REQUEST = r"(?:PR|MR|pull request|merge request)\b"
_A_REQUEST = rf"\[?(?:(?:a|an|the|new|draft) ){{0,3}}\[?{_REQUEST}"
_NOT_A_PART = r"(?! (?:template|description|body|title|comment|review|check|workflow|summar|text|link|message|protect))"
_NUMBER = r"(?: ?[#!]?\d{1,9})?"
_A_BRANCH = r"(?:(?:a|the|new|feature|local) ){0,3}(?:branch(?=:? `| \S+[/-]| named| called|[.,]?$| and)|`_+` branch)"
_ENDS = r"\s*(?:$|[.,;:!(`|\u2014\u2013\u2705\u2713])"
_PATTERNS = (
    (
        "",
        rf"(?:{_OWN}|{_WORK}{_IS})(?:force[- ])?(?P<verb>committed|pushed)"
        rf"(?={_ENDS}| (?:and|as|in|with|successfully|locally|everything|it|them|[0-9a-f]{{7,40}})\b"
        r"| (?:to|on) (?:`|(?:the )?(?:\S+ )?(?:origin|main|master|branch|remote|github|git|repo|pr)\b|\S+/)"
        r"| \S+\.[a-z]{1,4}\b"
        r"| (?:(?:the|all|my|these|both|this|your|\d+) ){0,2}(?:\w+ )?"
        r"(?:changes?|fix(?:es)?|work|branch|commits?|files?)\b)",
    ),
    ("commit", rf"{_OWN}(?P<verb>made|created) (?:(?:a|the|one|new) ){{0,2}}commit\b(?! (?:message|hook|template))"),
    ("branch", rf"{_OWN}(?P<verb>created|made)(?: and (?:switched to|checked out))? (?={_A_BRANCH})"),
    ("pull_request", rf"{_OWN}(?P<verb>opened|created|raised|submitted|filed|put up) {_A_REQUEST}{_NOT_A_PART}"),
    ("pull_request", rf"(?:^|(?<=[,;] )|\band ){_A_REQUEST}{_NUMBER} {_IS}(?P<verb>opened|created|raised|submitted)\b"),
    (
        "merge",
        rf"{_OWN}(?:squash[- ])?(?P<verb>merged) ",
    ),
)
_CLAIMS = [(check, re.compile(pattern, re.IGNORECASE)) for check, pattern in _PATTERNS]
_HASH = re.compile(r"(?<![\w/#.!-])(?=[a-f]*\d)[0-9a-f]{7,40}(?![\w/-])")
_REQUEST_NUMBER = re.compile(
    rf"(?i)(?:{_REQUEST}:? *[#!]?|(?:opened|created|as):? +[#!]|\([#!]|/pull/|_requests/)(\d{{1,9}})\b"
)
_NAME = r"(?:`(?P<quoted>[^`\s]+)`|(?P<plain>\w(?:[\w./-]*\w)?))"
_TARGET = re.compile(
    rf"(?i)\b(?P<word>to|on|onto|into|against|targeting|from|branch(?: named| called)?):? (?:(?:the|a|new|remote) )*"
    rf"(?P<before>branch:? )?{_NAME}(?P<after> branch\b)?"
)
_QUOTED = re.compile(r'"[^"]*"|\u201c[^\u201d]*\u201d|`[^`]*`')
_MERGED = re.compile(rf"(?i){_A_REQUEST}|(?:the )?branch [`\w-]+[`/]|\S+ into `?(?:main|master)\b(?![.(]\S)")
_TELLS_OF_WORK = re.compile(
    r"(?i)(?:i|we|\w+ed|ran|wrote|made|built|done|all|(?:the )?(?:changes?|fix|tests)|everything)\b"
)
_NO_NAME = {
    "git",
    "repo",
    "repository",
    "remote",
    "branch",
    "new",
    "current",
    "same",
    "feature",
    "local",
    "your",
    "my",
    "this",
}
_TRUNKS = ("main", "master")


def git_claims(text: str, bare: str) -> Iterator[tuple[str, Span]]:
    """Each check that is claimed, and the words up to its verb."""
    for check, pattern in _CLAIMS:
        for found in pattern.finditer(bare):
            if check == "merge" and not _MERGED.match(text, found.end()):
                continue  # Functions and files are merged too.
            # "Committed files are ..." describes files. "... is read and committed" describes a program.
            adjective = re.match(r" (?!and )\w+ (?:\w+ )?(?:is|are|have|has|were|was)\b", bare[found.end() :])
            follows = bare[: found.start()].endswith(", ") and found.start() == found.start("verb")
            habit = (follows or found[0].lower().startswith(("and", "then"))) and not _TELLS_OF_WORK.match(bare)
            if adjective or habit or not is_asserted(re.sub(r" on (?=ma)", " to ", bare), *found.span("verb")):
                continue
            joint = re.match(r"(?i)(?:and|then) |done\W+|", found[0])
            start = found.start() + (joint.end() if joint else 0)
            yield check or ("commit" if found["verb"].lower() == "committed" else "push"), (start, found.end())


def with_details(check: str, clause: str) -> list[Said]:
    """One claim for each hash or number that the clause gives."""
    unquoted = _QUOTED.sub(lambda found: " " if " " in found[0] else found[0], clause)
    details = tuple(dict.fromkeys(_targets(check, unquoted)))
    if check in ("commit", "push"):
        names = [("commit", each) for each in _HASH.findall(unquoted)]
    else:
        names = [("number", each) for each in _REQUEST_NUMBER.findall(unquoted) if check != "branch"]
    return [Said(check, details=(name, *details)) for name in dict.fromkeys(names)] or [Said(check, details=details)]


def _targets(check: str, clause: str) -> Iterator[tuple[str, str]]:
    if check in ("branch", "merge") and (
        found := re.search(r"(?i)(?:`(\S+)` branch|merged `?([^\s`]+)`? into)", clause)
    ):
        yield "branch", found[1] or found[2]
    for found in _TARGET.finditer(clause):
        name, word = found["quoted"] or found["plain"], found["word"].lower()
        is_branch = bool(found["before"] or found["after"]) or word.startswith("branch") or name in _TRUNKS
        if (found["plain"] or "").lower() in _NO_NAME or _HASH.fullmatch(name) or name.startswith("http"):
            continue
        if not (found["quoted"] or name in (*_TRUNKS, "origin", "upstream") or re.search(r"[/_-]", name)):
            # A plain word may be no name at all, so it can leave a claim in doubt but not refute it.
            yield from [("place", name)] if word in ("to", "on", "onto", "into") and name != "and" else []
            continue
        if check in ("pull_request", "merge"):
            is_source = word in ("from", "on") or word.startswith("branch")
            yield ("place" if not is_branch and word in ("on", "to") else "branch" if is_source else "base"), name
        elif check == "branch":
            yield from [("branch", name)] if word.startswith("branch") else []
        elif check == "push" and re.match(r"(origin|upstream)(/|$)", name):
            yield from zip(("remote", "branch"), name.split("/", 1), strict=False)
        elif word != "from" and (is_branch or not re.search(r"\.[a-z]{1,4}$", name)):
            yield ("branch" if is_branch else "place"), name
