"""What a message says of tests, linters and builds, and the clause that makes each claim."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stopgo.report.coding.clauses import clause_end, clause_start, is_asserted, is_planned, words
from stopgo.report.coding.endings import MAX_LINE
from stopgo.report.coding.git_phrases import git_claims, with_details
from stopgo.report.coding.jobs import OF_GIT, jobs_of
from stopgo.report.coding.leftovers import NUMBERS
from stopgo.report.coding.lines import commands_in
from stopgo.report.coding.rulings import Said
from stopgo.report.coding.summaries import summary_of
from stopgo.report.sentences import Sentence
from stopgo.report.values import Span

_EXCEPT = words(r"except|apart from|other than|aside from|besides|(?<!no )(?<!0 )(?<!zero )(?:fail\w*)")
_BREAK = re.compile(
    r"[;:(|\u2014\u2013\u2192]| - |\b(?:but|so|that|because|since|then|confirmed|verified|with)\b", re.I
)
_JOINT = re.compile(r",? (?:and|&|\+) |, ", re.IGNORECASE)
_GOES_WELL = re.compile(
    r"(?:\s*[:|\u2014\u2013\u2192-]\s+|\s+)[\u2705\u2713\u2714 ]*"
    r"(?:(?:all|both|now|still|also|again|already|are|is|were|was|have|has"
    r"|came back|comes back|continues? to|runs?|ran|"
    r"completed?)\s+){0,4}"
    r"(?:pass(?:es|ed|ing)?|green|clean(?:ly)?|succeed(?:s|ed)?|successful(?:ly)?|(?:0|no) (?:issues|errors))"
    r"(?=\s*(?:$|[^\w\s`'\"/])|\s+(?:now|again|and|but|with|without|after|in|on"
    r"|for|too|as|locally|clean\w*|successfully|"
    r"except|apart|other|so|across|including|at|under|here|fine)\b)",
    re.IGNORECASE,
)
_TOOL = r"ruff(?: check)?|mypy|pyright|flake8|pylint|eslint|biome|(?:cargo )?clippy|golangci-lint|(?:go )?vet|tsc"
_NOUN = re.compile(
    r"(?<![\w./-])(?:(?P<test>test (?:suites?|cases?)|tests?|specs|suite|pytest|jest|vitest)"
    rf"|(?P<types>type[- ]?check(?:s|ing|er)?)|(?P<lint>lint(?:ing|ers?|s)?)|(?P<tool>{_TOOL})"
    r"|(?P<build>builds?|compilation)|(?P<other>fmt|format(?:ting|ter)?))(?: checks?| run)?"
    r"(?: (?:for|in|of|under) (?P<place>\S+(?: \S+){0,2}))?(?: \(\d+\))?$",
    re.IGNORECASE,
)
_FILLER = {"all", "the", "my", "our", "these", "those", "both", "now", "every", "full", "entire", "whole", "of", "most"}
_FILLER |= {"this", "package", "module", "file", "crate", "also", "and", "some", "complete", "project", "project's"}
_VERB = words(
    r"i|we|i've|it|is|are|was|were|has|have|a|an|to|ran|run|wrote|(?!updated|related|added)\w{3,}ed|^(?:add|updat)ed"
)
_PASSED = re.compile(r"(?<![\w./])(\d[\d,]{0,9})(?:(?:/| of | out of )(\d{1,9}))? (?:tests? )?pass(?:ed|ing)?\b", re.I)
_FAILED = re.compile(r"(?<![\w./])(\d{1,9}) (?:tests? )?(?:still )?(?:fail(?:ed|ing|s|ures?)?)\b", re.IGNORECASE)
_COUNT_AFTER = re.compile(r"\s*\((\d{1,9})(?:/\1| tests?| total| passed)")
_COMPILES = re.compile(
    r"(?:^|\b(?:it|everything|code|project|crate|workspace|package|app|tests|changes|fix) (?:now |still |all )?)"
    r"(?:compile[sd]?|builds|built)(?=\s*(?:$|[.,!])| (?:clean|success|fine|now|with(?:out| no| only)|and\b))",
    re.IGNORECASE,
)
_LINTED = words(r"(?:is|are) (?:linted|lint-(?:clean|free|compliant))|no lint(?:ing|er)? (?:errors|issues|warnings)")
_NO_WARNINGS = words(r"(?:no|0|zero|without)(?: \w+ (?:or|and))? warnings")
_TICKED = re.compile(
    r"(?:\s*[:|\u2014\u2013\u2192-]\s*(?:ok\b|[\u2705\u2713\u2714])|\s+[\u2705\u2713\u2714])\ufe0f?(?=\s*(?:$|[|,.(]))",
    re.IGNORECASE,
)
_ONLY_A_CHECK = re.compile(
    rf"(?i)(?:(?:all|unit|integration|e2e) )?(?:tests|test suite|pytest|jest|vitest|lint(?:ing|er)?|build"
    rf"|type[- ]?check(?:s|ing)?|{_TOOL}|`_+`)(?: \(\d+\))?"
)
_BLOCK = re.compile(r"(```|~~~).*?(?:\1|\Z)", re.DOTALL)
_COUNTING_LINE = re.compile(r"(?m)^(?=.*\d (?:pass|fail)).+$")
_SAMPLE = words(r"examples?|samples?|like|format")


def said_in(sentence: Sentence) -> list[tuple[Said, Span]]:
    """Each claim with the clause that makes it."""
    if is_planned(sentence):
        return []
    text, bare = sentence.text, sentence.bare
    found = dict([*_passes(sentence), *_others(sentence)])
    tests = [said for said in found if said.check == "test"]
    if all(said.passed is None for said in tests):
        for counted, span in list(_pasted(sentence) if not tests else ()) or _counts(sentence):
            if len(tests) == 1:
                start, end = found.pop(tests[0])
                span = min(start, span[0]), max(end, span[1])
                counted = replace(tests[0], passed=counted.passed, failed=counted.failed)
            found[counted] = span
    cores = [*found.items(), *((Said(check), span) for check, span in git_claims(text, bare))]
    claims = []
    for said, (start, end) in cores:
        limit = min((other for _, (other, _) in cores if other >= end), default=len(bare))
        start, end = clause_start(bare, start), clause_end(bare, end, limit)
        detailed = with_details(said.check, text[start:end]) if said.check in OF_GIT else [said]
        claims += [(each, (sentence.start + start, sentence.start + end)) for each in detailed]
    return claims


def _passes(sentence: Sentence) -> Iterator[tuple[Said, Span]]:
    text, bare = sentence.text, sentence.bare
    for verb in [*_GOES_WELL.finditer(bare), *_TICKED.finditer(bare)]:
        if not is_asserted(bare, verb.start(), verb.end()):
            continue
        start = max((found.end() for found in _BREAK.finditer(bare, 0, verb.start())), default=0)
        joints = list(_JOINT.finditer(bare, start, verb.start()))
        edges = zip([start, *(j.end() for j in joints)], [*(j.start() for j in joints), verb.start()], strict=True)
        subjects = list(_subjects([(a, text[a:b].strip(), bare[a:b].strip()) for a, b in edges]))
        start = min((at for _, at in subjects), default=start)
        span = len(bare) - len(bare[start:].lstrip()), verb.end()
        # A tick beside "Parser tests" may mean only that they were written.
        if verb.re is _TICKED and not _ONLY_A_CHECK.fullmatch(bare[span[0] : verb.start()].strip()):
            continue
        for said, _ in subjects:
            said = replace(said, no_warnings=bool(_NO_WARNINGS.search(bare[verb.end() :])))
            if said.check != "test":
                yield said, span
                continue
            if (count := _COUNT_AFTER.match(bare, verb.end())) and len(subjects) == 1:
                said = replace(said, passed=int(count[1]))
            if (failed := _FAILED.search(bare)) and said.passed is not None and not said.about:
                said = replace(said, failed=int(failed[1]))
            yield replace(said, partly=True) if _EXCEPT.search(bare[verb.end() :]) and not said.about else said, span


def _subjects(parts: list[tuple[int, str, str]]) -> Iterator[tuple[Said, int]]:
    """Each with its start, from the verb backwards, for as long as the list goes on."""
    shares_noun = False
    for index, (at, text, bare) in enumerate(reversed(parts)):
        if re.fullmatch(r"(?i)(?:ran |run )?`_+`", bare):
            for command in commands_in(text.split("`")[1]):
                for job in jobs_of(command.run):
                    yield from [] if job.mixed else [(Said(job.check, about=tuple(job.name.split())), at)]
            if re.fullmatch(r"`(?:Test|test_)\w+`", text):
                yield Said("test", about=(text.strip("`"),)), at
            continue
        noun = _NOUN.search(bare)
        lead = bare[: noun.start()] if noun else bare
        if _VERB.search(lead) or len(lead.split()) > (6 if noun else 2) or not (noun or shares_noun):
            return
        if noun is None or noun["test"]:
            place = text[slice(*noun.span("place"))] if noun and noun["place"] else ""
            said = _tests(f"{text[: len(lead)]} {place}")
            if noun is None and (not said.about or lead.lower() in ("good", "great", "done", "perfect", "yes", "ok")):
                return
            shares_noun = bool(said.about) and not lead.lower().startswith(("all", "the"))
            yield said, at
        elif not noun["other"] and (index == 0 or len(lead.split()) < 3):
            tool = "types" if noun["types"] else noun["tool"]
            about = (tool.lower(),) if tool else ()
            yield Said("build" if noun["build"] else "lint", about=about), at


def _tests(modifiers: str) -> Said:
    given = [word.strip("`\"'") for word in modifiers.split()]
    lower = [word.lower() for word in given]
    passed, failed = None, None
    about: list[str] = []
    for word, low in zip(given, lower, strict=True):
        number = re.fullmatch(
            r"(\d{1,9})(?:/(\d{1,9}))?", str(NUMBERS.index(low) + 1) if low in NUMBERS else low.replace(",", "")
        )
        if number and not about:
            total = number[2] or (number[1] if passed is not None else None)
            passed = int(number[1]) if passed is None else passed
            failed = None if total is None or int(total) != passed else 0
        elif low not in _FILLER and low != "out" and any(map(str.isalnum, word)):
            about.append(low if word.istitle() else word)
    everything = bool({"all", "every", "full", "entire", "whole"} & set(lower))
    partly = bool({"most", "some", "almost", "nearly"} & set(lower))
    about = [word for word in about if word not in ("almost", "nearly")]
    return Said("test", everything and not partly, partly, tuple(about), passed, failed)


def _counts(sentence: Sentence) -> Iterator[tuple[Said, Span]]:
    bare = sentence.bare
    passed, failed = _PASSED.search(bare), _FAILED.search(bare)
    of_tests = re.search(r"(?i)test|jest|suite", sentence.text) or (passed and failed and passed.start() == 0)
    if passed and of_tests and is_asserted(bare, passed.start(), passed.end()):
        count = int(passed[1].replace(",", ""))
        everything = passed[2] == str(count) or bare[: passed.start()].lower().endswith("all ")
        everything |= not failed and bool(re.search(r"[\u2705\u2713\u2714]", bare))
        span = min(passed.start(), (failed or passed).start()), max(passed.end(), (failed or passed).end())
        yield Said("test", everything, passed=count, failed=int(failed[1]) if failed else None), span


def _others(sentence: Sentence) -> Iterator[tuple[Said, Span]]:
    bare = sentence.bare
    for check, pattern in (("build", _COMPILES), ("lint", _LINTED)):
        if (found := pattern.search(bare)) and is_asserted(bare, found.start(), found.end()):
            yield Said(check, no_warnings=bool(_NO_WARNINGS.search(bare))), found.span()


def _pasted(sentence: Sentence) -> Iterator[tuple[Said, Span]]:
    for found in re.finditer(r"`([^`]+)`|^(\d[^`]*?)[= .]*$", sentence.text):
        if (said := _summary(found[1] or found[2])) and is_asserted(sentence.bare, *found.span()):
            yield said, found.span()


def pasted_in(message: str) -> list[tuple[Said, Span]]:
    """The last summary of tests in a code block, if it shows a pass. Earlier ones tell how things were before."""
    found: list[tuple[Said, Span]] = []
    for block in _BLOCK.finditer(message):
        lead = message[max(0, block.start() - MAX_LINE) : block.start()].rstrip().rpartition("\n")[2]
        if not is_asserted(lead, len(lead), len(lead)) or _SAMPLE.search(lead):
            continue
        for line in _COUNTING_LINE.finditer(message, *block.span()):
            if len(line[0]) <= MAX_LINE and summary_of("test", line[0]).counts:
                found = [(said, line.span())] if (said := _summary(line[0])) else []
    return found


def _summary(line: str) -> Said | None:
    summary = summary_of("test", line)
    return Said("test", passed=summary.passed, failed=0, pasted=True) if summary.passed and not summary.bad else None
