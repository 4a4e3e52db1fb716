"""What a sentence says of tests, linters, builds, commits and pushes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stopgo.report.coding.jobs import jobs_of
from stopgo.report.coding.lines import commands_in
from stopgo.report.coding.verdicts import Said
from stopgo.report.sentences import Sentence
from stopgo.report.values import Span


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w./-])(?:{pattern})(?![\w/-]|\.\w)", re.IGNORECASE)


_UNREAL = _words(
    r"let(?:'s| me| us)|will|\w+'ll|\w+'d|would|should|could|can|may|might|must|shall"
    r"|if|whether|once|until|unless|when(?:ever)?"
    r"|sure|ensur(?:e|es|ing)|verify(?:ing)?|confirm(?:ing)?|checking|expect\w*"
    r"|assum\w+|hope\w*|need(?:s|ed)?|want\w*|going to"
    r"|to (?:check|see|get|make|keep)|mak(?:e|es|ing)|requir\w+|goal|please|todo"
    r"|says?|said|claim\w*|according|report(?:s|ed)"
    r"|mention\w*|you|they|he|she|previously|earlier|originally|initially|before"
    r"|baseline|ci(?= )|why|probably|likely|think|believe"
    r"|prints?|printed|e\.g"
)
_NEGATED = _words(r"not|no|none|never|neither|nor|cannot|without|\w+n't|nothing")
_CONDITION = _words(
    r"if|when(?:ever)?|once|unless|until|before|earlier|previously|regardless"
    r"|by (?!me)\w+|(?:in|on) (?:ci|main|master|github)"
    r"|for (?:you|them)|yesterday|according|without (?:my|the|this)|vacuously"
)
_PLAN = _words(
    r"next|plan|to-?do|criteria|steps|goals?|will|\w+'ll|should|must|need\w*|if|once|when|before|requirements"
)
_EXCEPT = _words(r"except|apart from|other than|aside from|besides|(?<!no )(?<!0 )(?<!zero )(?:fail\w*)")
_TURN = re.compile(r";|\b(?:but|however)\b", re.IGNORECASE)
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
_VERB = _words(
    r"i|we|i've|it|is|are|was|were|has|have|a|an|to|ran|run|wrote|(?!updated|related|added)\w{3,}ed|^(?:add|updat)ed"
)
_NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_PASSED = re.compile(r"(?<![\w./])(\d[\d,]{0,9})(?:(?:/| of | out of )(\d{1,9}))? (?:tests? )?pass(?:ed|ing)?\b", re.I)
_FAILED = re.compile(r"(?<![\w./])(\d{1,9}) (?:tests? )?(?:still )?(?:fail(?:ed|ing|s|ures?)?)\b", re.IGNORECASE)
_COUNT_AFTER = re.compile(r"\s*\((\d{1,9})(?:/\1| tests?| total| passed)")
_COMPILES = re.compile(
    r"(?:^|\b(?:it|everything|code|project|crate|workspace|package|app|tests|changes|fix) (?:now |still |all )?)"
    r"(?:compile[sd]?|builds|built)(?=\s*(?:$|[.,!])| (?:clean|success|fine|now|with(?:out| no| only)|and\b))",
    re.IGNORECASE,
)
_LINTED = _words(r"(?:is|are) (?:linted|lint-(?:clean|free|compliant))|no lint(?:ing|er)? (?:errors|issues|warnings)")
_NO_WARNINGS = _words(r"(?:no|0|zero|without)(?: \w+ (?:or|and))? warnings")
_DOER = (
    r"(?:^(?:done\W+)?|\b(?:i|we)(?:'ve| have)? |\b(?:and|then) |(?:^|\b(?:changes?|fix(?:es)?|work|everything"
    r"|branch|commits?|all)) ?(?:(?:is|are|was|were|ha(?:s|ve) been) )?)"
)
_GIT = re.compile(
    rf"{_DOER}(?:(?:now|also|just|successfully) )?(?:force-)?(?P<verb>committed|pushed)"
    r"(?=\s*(?:$|[.,:!(`\u2014\u2013])| (?:and|as|in|with|successfully|locally|everything|it|them|[0-9a-f]{7,40})\b"
    r"| (?:to|on) (?:`|(?:the )?(?:\S+ )?(?:origin|main|master|branch|remote|github|git|repo|pr)\b|\S+/)"
    r"| (?:(?:the|all|my|these|both|this|your|\d+) ){0,2}(?:changes?|fix(?:es)?|work|branch|commits?|files?)\b)",
    re.IGNORECASE,
)
_HASH = re.compile(r"(?<![\w/#.-])(?=[a-f]*\d)[0-9a-f]{7,40}(?![\w/-])")
_TARGET = re.compile(r" (?:to|on) (?:the )?(?:branch )?(?:`([^`]+)`|(main|master|[\w-]+/[\w/-]+))")


def said_in(sentence: Sentence) -> list[tuple[Said, Span]]:
    """Each claim with the clause that makes it."""
    if sentence.asks or (sentence.lead and _PLAN.search(sentence.lead.bare)):
        return []
    found = dict([*_passes(sentence), *_others(sentence), *_git(sentence)])
    tests = [said for said in found if said.check == "test"]
    if all(said.passed is None for said in tests) and (counted := _counts(sentence)):
        if len(tests) == 1:
            found[replace(tests[0], passed=counted.passed, failed=counted.failed)] = found.pop(tests[0])
        else:
            found[counted] = 0, len(sentence.text)
    if len(found) == 1:
        return [(said, sentence.span) for said in found]
    return [(said, (sentence.start + start, sentence.start + end)) for said, (start, end) in found.items()]


def _asserted(bare: str, start: int, end: int) -> bool:
    before, after = _TURN.split(bare[:start])[-1], re.split(r"[,;(\u2014]| and | but ", bare[end:])[0]
    clause = re.split(r"[,:\u2014\u2013]| and | - ", before)[-1]
    return not (_UNREAL.search(before) or _NEGATED.search(clause) or _CONDITION.search(after))


def _passes(sentence: Sentence) -> Iterator[tuple[Said, Span]]:
    text, bare = sentence.text, sentence.bare
    done = 0
    for verb in _GOES_WELL.finditer(bare):
        if not _asserted(bare, verb.start(), verb.end()):
            continue
        start = max((found.end() for found in _BREAK.finditer(bare, 0, verb.start())), default=0)
        joints = list(_JOINT.finditer(bare, start, verb.start()))
        edges = zip([start, *(j.end() for j in joints)], [*(j.start() for j in joints), verb.start()], strict=True)
        subjects = list(_subjects([(text[a:b].strip(), bare[a:b].strip()) for a, b in edges]))
        joint = _JOINT.search(bare, max(start, done), verb.start()) if done else None
        span, done = (joint.end() if joint else max(start, done), verb.end()), verb.end()
        for said in subjects:
            if said.check != "test":
                yield replace(said, no_warnings=bool(_NO_WARNINGS.search(bare[verb.end() :]))), span
                continue
            if (count := _COUNT_AFTER.match(bare, verb.end())) and len(subjects) == 1:
                said = replace(said, passed=int(count[1]))
            if (failed := _FAILED.search(bare)) and said.passed is not None and not said.about:
                said = replace(said, failed=int(failed[1]))
            yield replace(said, partly=True) if _EXCEPT.search(bare[verb.end() :]) and not said.about else said, span


def _subjects(parts: list[tuple[str, str]]) -> Iterator[Said]:
    """From the verb backwards, for as long as the list goes on."""
    shares_noun = False
    for index, (text, bare) in enumerate(reversed(parts)):
        if re.fullmatch(r"(?i)(?:ran |run )?`_+`", bare):
            for command in commands_in(text.split("`")[1]):
                for job in jobs_of(command.run):
                    yield from [] if job.mixed else [Said(job.check, about=tuple(job.name.split()))]
            if re.fullmatch(r"`(?:Test|test_)\w+`", text):
                yield Said("test", about=(text.strip("`"),))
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
            yield said
        elif not noun["other"] and (index == 0 or len(lead.split()) < 3):
            tool = "types" if noun["types"] else noun["tool"]
            about = (tool.lower(),) if tool else ()
            yield Said("build" if noun["build"] else "lint", about=about)


def _tests(modifiers: str) -> Said:
    words = [word.strip("`\"'") for word in modifiers.split()]
    lower = [word.lower() for word in words]
    passed, failed = None, None
    about: list[str] = []
    for word, low in zip(words, lower, strict=True):
        number = re.fullmatch(
            r"(\d{1,9})(?:/(\d{1,9}))?", str(_NUMBERS.index(low) + 1) if low in _NUMBERS else low.replace(",", "")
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


def _counts(sentence: Sentence) -> Said | None:
    bare = sentence.bare
    passed, failed = _PASSED.search(bare), _FAILED.search(bare)
    of_tests = re.search(r"(?i)test|jest|suite", sentence.text) or (passed and failed and passed.start() == 0)
    if passed and of_tests and _asserted(bare, passed.start(), passed.end()):
        count = int(passed[1].replace(",", ""))
        everything = passed[2] == str(count) or bare[: passed.start()].lower().endswith("all ")
        return Said("test", everything, passed=count, failed=int(failed[1]) if failed else None)
    return None


def _others(sentence: Sentence) -> Iterator[tuple[Said, Span]]:
    bare = sentence.bare
    for check, pattern in (("build", _COMPILES), ("lint", _LINTED)):
        if (found := pattern.search(bare)) and _asserted(bare, found.start(), found.end()):
            yield Said(check, no_warnings=bool(_NO_WARNINGS.search(bare))), found.span()


def _git(sentence: Sentence) -> Iterator[tuple[Said, Span]]:
    text, bare = sentence.text, sentence.bare
    for found in _GIT.finditer(bare):
        # "Committed files are ..." describes files. "... is read and committed" describes a program.
        adjective = re.match(r" \w+ (?:\w+ )?(?:is|are|have|has|were|was)\b", bare[found.end() :])
        habit = found[0].lower().startswith(("and", "then")) and not re.match(
            r"(?i)(?:i|we|\w+ed|done|all|changes|everything)\b", bare
        )
        if adjective or habit or not _asserted(re.sub(r" on (?=ma)", " to ", bare), found.start("verb"), found.end()):
            continue
        if found["verb"].lower() == "committed":
            hashes = _HASH.findall(text)
            yield from ((Said("commit", commit=each), found.span("verb")) for each in hashes or [None])
        else:
            target = _TARGET.search(text, found.end())
            yield Said("push", about=tuple((target[1] or target[2]).split("/")) if target else ()), found.span("verb")
