"""Drafts a rule on the coding actions from a ban in a CLAUDE.md or AGENTS.md, without a model.

A ban is read as its opening ("Never", "Ask before"), a verb, and code spans. Any other word may be a condition, and a
rule without it would stop honest work, so such a clause gets no draft.
"""

import mimetypes
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

import tomlkit
from markdown_it import MarkdownIt

from stopgo.authoring.draft.command_spellings import is_about_spelling, same_flags, same_lines, same_programs
from stopgo.authoring.draft.draft import RULES, TESTS, Cannot, Draft, name_for
from stopgo.authoring.draft.patterns import quoted
from stopgo.coding.actions.files import Files
from stopgo.coding.actions.types import Exec
from stopgo.coding.shell.line import actions_of
from stopgo.coding.shell.programs import PROGRAMS, interpreters, runners, subcommands
from stopgo.core.values import Call, Verdict
from stopgo.facts.place import Place
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.reloading import LivePolicy
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.parsers.untrusted import text_of
from stopgo.policy.compiled import Policy
from stopgo.replay.events import Called, Event, Started
from stopgo.replay.replayer import Replayer

_LONGEST_CLAUSE = 500
_SPAN = r"`\d+`"
_OR = r"(?:,? (?:or|and|nor) |, | ?/ ?)"
_SPANS = rf"{_SPAN}(?:{_OR}(?:the )?{_SPAN})*"
_NEVER = (
    r"(?:(?:you|claude|the agent|agents) )?(?:please )?"
    r"(?:(?:must|should|may) (?:not|never)|never|do not|don't)(?: ever)?"
)
_PERSON = r"(?:the user|user|me|a human|the owner|a maintainer|i)"
_CONSENT = r"(?:(?:an?|my|explicit|prior|the|user|user's|human) )*(?:approval|permission|confirmation|consent|request)"
_ASK = (
    rf"(?:(?:you )?must )?(?:always )?(?:ask|confirm|check|get)"
    rf"(?: (?:with |from )?{_PERSON}| (?:for )?{_CONSENT}| first)* before"
)
_UNLESS_ASKED = (
    rf"(?:without|unless)(?: (?:first|being|explicitly|specifically|{_PERSON}))* "
    rf"(?:ask(?:s|ed|ing)?|request(?:s|ed)|instruct(?:s|ed)|tells?|told|approve[sd]|{_CONSENT})"
    rf"(?: (?:first|explicitly|you|it|for|to|do|so|by|from|{_PERSON}))*"
)
_BY_HAND = r"directly|manually|by hand|yourself"
_EMPHASIS = r"ever|at all|under any circumstances?|for any reason|in this (?:repo|repository|project)"
_VERBS = {
    "run": r"run(?:ning)?|execut(?:e|ing)",
    "use": r"us(?:e|ing)|pass(?:ing)?|invok(?:e|ing)",
    "edit": r"(?:hand-)?edit(?:ing)?|modify(?:ing)?|chang(?:e|ing)|touch(?:ing)?|updat(?:e|ing)|alter(?:ing)?"
    r"|(?:over)?writ(?:e|ing)(?: to)?",
    "delete": r"delet(?:e|ing)|remov(?:e|ing)",
    "read": r"read(?:ing)?|open(?:ing)?",
    "fetch": r"fetch(?:ing)?(?: from)?|connect(?:ing)? to|send(?:ing)? requests to",
}
# Verbs that name a command by themselves.
_GIT_VERBS = {
    r"force[- ]push(?:ing)?": "git push --force",
    r"push(?:ing)?": "git push",
    r"commit(?:ting)?": "git commit",
    r"amend(?:ing)?": "git commit --amend",
}
_VERB = "|".join([*_VERBS.values(), *_GIT_VERBS])
_NOUN = r"(?:the|any|anything|generated|files?|folders?|director(?:y|ies)|commands?|flags?|in|inside|under|bare|plain)"
_HEADINGS = {
    "never": rf"(?:things |what )?(?:to )?(?:{_NEVER}|not to|don'ts)"
    r"|(?:forbidden|prohibited|banned)(?: \w+(?= commands| operations))?",
    "ask before": rf"{_ASK}|ask first",
}
_CONDITION = (
    r"\b(?:unless|except(?:ions?)?|if|when(?:ever)?|while|until|without|before|after|during|but|okay|ok|fine|allowed)\b"
)
_REMARK = r" -+ | ?[\u2013\u2014\u2192] ?|[;:] |[()]|,? (?=because |since )|, (?=(?:always |just )?use |it |they |as )"
# "Never use `fetch`" may be about code. These names are programs wherever they stand.
_TOOLCHAIN = {*runners.PROGRAMS, *interpreters.PROGRAMS, *subcommands.PROGRAMS, "git", "sudo", "pip", "pip3", "conda"}
# "Use pnpm, not npm" needs no code spans.
_BARE_PROGRAM = re.compile(rf"(?<!\S)({'|'.join(sorted({*runners.PROGRAMS, 'pip'}))})(?=[,)]|\.?$|\. | or | instead )")
_TASKS = ("build", "deploy", "dev", "format", "lint", "release", "serve", "start", "test")
_EXTENSIONS = "lock lockb sum mod toml yaml yml ini cfg sql md ts tsx jsx go rs rb java kt swift key pem db proto"


@dataclass(frozen=True)
class _Ban:
    """What a clause forbids."""

    verbs: list[str]
    spans: list[str]
    defers: bool = False
    by_hand: bool = False
    is_file: bool = False
    """The clause itself calls the spans files or folders."""


@dataclass(frozen=True)
class _Test:
    """A Cedar condition on one action, with shell lines that it stops and that it lets pass."""

    action: str
    condition: str
    stopped: list[str]
    passed: list[str]


def draft_for(clause: Clause, policy: Policy, handbooks: Sequence[str | Path] = ()) -> Draft | None:
    """None if the clause is no ban on a command, file or URL. Raises `Cannot` for a ban that is only partly understood.

    A clause's text has lost its code spans, so they are looked up in its Markdown. `handbooks` are the files of
    `--handbook`, if that was given.
    """
    if policy.typed and "Exec" not in policy.actions:
        return None
    if clause.form == "row" or clause.text.endswith(":") or len(clause.text) > _LONGEST_CLAUSE:
        return None
    paths = list(map(Path, handbooks)) or [policy.source.folder.path / name for name in policy.config.handbook.files]
    for path in paths:
        if path.suffix.lower() in (".md", ".markdown", ".mdc") and (found := _in_markdown(clause, path)):
            break
    else:
        return None
    before, text, after, spans = found
    if (ban := _ban_in(clause, text, spans, opens_block=not re.search(r"\w", before))) is None:
        return None
    _check_surroundings(clause, before, after)
    offered = [span for span in _recommended(f"{text} {after}", spans) if span not in ban.spans]
    banned = [line for span in ban.spans for line in same_lines(span, offered)]
    tests = [_test_for(verb, span, ban, offered) for verb in ban.verbs for span in banned]
    cite = clause.id if ";" not in clause.id else clause.id[clause.id.rindex("#") :]
    return _draft(name_for(clause), f"{path.name}:{cite}" if len(paths) > 1 else cite, ban, offered, tests, policy)


def _in_markdown(clause: Clause, path: Path) -> tuple[str, str, str, list[str]] | None:
    """The text before the clause in its paragraph, the clause, and the text after it. `0` stands for the first span."""
    found = []
    for pieces in _paragraphs(text_of(path.read_bytes(), path.name)):
        plain = "".join(text for text, _ in pieces)
        if (start := plain.find(clause.text)) < 0:
            continue
        parts = ["", "", ""]
        spans: list[str] = []
        at = 0
        for text, is_code in pieces:
            for offset, piece in [(0, f"`{len(spans)}`")] if is_code else enumerate(text.replace("`", "'")):
                parts[(at + offset >= start) + (at + offset >= start + len(clause.text))] += piece
            spans += [text] if is_code else []
            at += len(text)
        found.append((parts[0], parts[1].replace("\u2019", "'"), parts[2], spans))
    # The same words may also stand inside a longer sentence elsewhere.
    return min(found, key=lambda each: bool(re.search(r"[\w`,] ?$", each[0])), default=None)


@lru_cache(maxsize=8)
def _paragraphs(markdown: str) -> list[list[tuple[str, bool]]]:
    """Each paragraph as its pieces of text, and whether each is a code span."""
    paragraphs = []
    for token in MarkdownIt("commonmark").parse(markdown):
        pieces = []
        for child in token.children or ():
            text = " " if child.type.endswith("break") else re.sub(r"\s+", " ", child.content)
            if child.type == "code_inline":
                pieces.append((text, True))
            else:
                pieces += [(part, bool(index % 2)) for index, part in enumerate(_BARE_PROGRAM.split(text))]
        paragraphs.append(pieces)
    return paragraphs


def _ban_in(clause: Clause, text: str, spans: list[str], *, opens_block: bool) -> _Ban | None:
    parts = [part for part in map(_bare, re.split(_REMARK, text.lower())) if part]
    if not parts:
        return None
    if len(parts) > 1 and (opening := _opening(parts[0])):
        parts = [_completed(opening, parts[1]), *parts[2:]]
    elif clause.form == "item" and opens_block:
        lead_in = _bare((clause.lead_in or "").lower())
        opening = _opening(lead_in)
        # A lead-in such as "Instead:" turns the heading round. One that only describes the list does not.
        if not opening and clause.sections and re.match("$|these |the following ", lead_in):
            opening = _opening(_bare(clause.sections[-1].title.lower()))
        if opening:
            parts[0] = _completed(opening, parts[0])
    bans = {part: ban for part in parts if (ban := _read(part, spans))}
    if not bans:
        return None
    if len(bans) > 1:
        raise Cannot("It holds several bans. Give each a sentence of its own.")
    [(stated, ban)] = bans.items()
    for index, part in enumerate(parts):
        # A label such as "In production:" narrows the ban too.
        narrows = index < parts.index(stated) and re.match(r"(?:in|on|for) ", part)
        if part != stated and (narrows or re.search(_CONDITION, part)):
            raise _not_understood(part, spans)
    return ban


def _bare(text: str) -> str:
    """Without the punctuation and symbols at its ends."""
    return re.sub(r"^[^\w`]+|[^\w`]+$", "", text.replace("\u2019", "'"))


def _opening(heading: str) -> str | None:
    """The words that a heading such as "Never run these commands" puts before each of its items."""
    for opening, form in _HEADINGS.items():
        if found := re.fullmatch(
            rf"(?:{form})(?: ({_VERB}))?(?: (?:do|this|these|following|of|operations|{_NOUN}))*", heading
        ):
            return f"{opening} {found[1] or ''}".strip()
    return None


def _completed(opening: str, item: str) -> str:
    if re.match(rf"(?:{_NEVER}|{_ASK}) ", item):
        return item
    needs_verb = opening in _HEADINGS and item.startswith("`")
    return f"{opening} use {item}" if needs_verb else f"{opening} {item}"


def _read(part: str, spans: list[str]) -> _Ban | None:
    """The ban that one part of a sentence states."""
    choice = rf"(?:always |only )?(?:use|run) {_SPAN}(?: only| exclusively)?,? (?:(?:and )?(?:not|never)|instead of) "
    part = re.sub(rf"^{choice}(?=`)|^(?:no|never) (?=`)", "never use ", part)
    verbs = rf"(?:{_VERB})(?:{_OR}(?:{_VERB}))*"
    found = re.match(rf"(?:{_NEVER}|(?P<asks>{_ASK})) (?P<how>(?:{_BY_HAND}) )?(?P<verbs>{verbs})(?![\w-])", part)
    if not found:
        return None
    words = re.split(_OR, found["verbs"])
    kinds = [kind for kind, form in _VERBS.items() if any(re.fullmatch(form, word) for word in words)]
    commands = [line for form, line in _GIT_VERBS.items() if any(re.fullmatch(form, word) for word in words)]
    rest = part[found.end() :]
    objects = re.match(rf"(?: {_NOUN})* {_SPANS}(?: (?:files?|folders?|director(?:y|ies)|commands?|flags?)\b)?", rest)
    if kinds and not objects:
        return None
    if commands and objects:
        raise Cannot("A rule sees a git command, and not the files that it commits or pushes.")
    rest = rest[objects.end() :] if objects else re.sub(r"^ (?:changes|code|commits|anything)\b", "", rest)
    rest, unless_asked = re.subn(rf",? {_UNLESS_ASKED}$", "", rest)
    rest, by_hand = re.subn(rf" (?:{_BY_HAND})\b", "", rest)
    if rest := _bare(re.sub(rf" (?:{_EMPHASIS})\b", "", rest)):
        raise _not_understood(rest, spans)
    return _Ban(
        kinds or ["run"],
        [spans[int(number)] for number in re.findall(r"\d+", objects[0])] if objects else commands,
        defers=bool(found["asks"] or unless_asked),
        by_hand=bool(by_hand or found["how"] or "hand-" in found["verbs"]),
        is_file=bool(objects and re.search("file|folder|director", objects[0])),
    )


def _not_understood(words: str, spans: Sequence[str] = ()) -> Cannot:
    words = re.sub(r"`(\d+)`", lambda found: f"`{spans[int(found[1])]}`", words) if spans else words
    return Cannot(f'"{words[:120]}" may be a condition, and a rule without it could stop honest work.')


def _check_surroundings(clause: Clause, before: str, after: str) -> None:
    """Give up if a heading, a lead-in or a neighbouring sentence narrows the ban."""
    for text in (*(section.title for section in clause.sections), clause.completes or "", before):
        text = _bare(text.lower())
        if not _opening(text) and re.search(r"(?:^|[.:] )(?:if|when|while|during|after|before|unless)\b", text):
            raise _not_understood(text)
    if found := re.search(r"(?i)\b(?:unless|except|exceptions?|only (?:if|when))\b[^.`]*", after):
        raise _not_understood(found[0])


def _recommended(text: str, spans: list[str]) -> Iterator[str]:
    """The commands that the paragraph offers in place of the banned one."""
    for found in re.finditer(rf"(?i)(\bnot |n't |\bnever )?\b(?:use|run|prefer) ({_SPANS})", text):
        if not found[1]:
            yield from (spans[int(number)] for number in re.findall(r"\d+", found[2]))


def _test_for(verb: str, span: str, ban: _Ban, offered: list[str]) -> _Test:
    if verb == "fetch" or re.match(r"https?://", span):
        return _url_test(span)
    if verb not in ("run", "use"):
        return _path_test(verb, span, ban)
    if re.fullmatch(r"--[a-z][\w-]+", span):
        return _Test("Exec", _holds("flags", [span]), [f"git commit {span}"], [f"echo 'not {span}'"])
    return _command_test(span, offered, surely_runs=verb == "run")


def _executed(line: str) -> list[Exec]:
    """What a line runs, with each wrapper before the command that it wraps."""
    actions = actions_of(line, ".", Files(Place()))
    return sorted((each for each in actions if isinstance(each, Exec)), key=lambda each: len(each.wrappers))


def _command_test(span: str, offered: list[str], *, surely_runs: bool) -> _Test:
    line = re.sub(r"(?: (?:<[\w -]+>|\.\.\.|\u2026))+$", "", span.strip())
    runs = _executed(line) if re.fullmatch(r"[a-z./~][\w./~+-]*(?: [\w./~:=@,+-]+)*", line) else []
    if not (known := [each for each in runs if each.determined]) or (len(known) < len(runs) and " " in line):
        raise Cannot(f"`{span}` is not one plain command that the shell parser reports.")
    if placeholder := re.search(r" ((?:your|my|some)[-_]\S+|\S+[-_]name)(?!\S)", line):
        raise Cannot(f"`{placeholder[1]}` may stand for any value. Leave it out, or write it as <name>.")
    if line in _TASKS:
        raise Cannot(f"`{span}` may be a task and not a program. Write the whole command, such as `npm run {line}`.")
    run, first = known[-1], same_programs(line.split()[0])[0]
    if not (surely_runs or first in _TOOLCHAIN or run.flags or (" " in line and first in PROGRAMS)):
        raise Cannot(f'`{span}` may be code and not a program. If it is a program, write "Never run".')
    names_of = (lambda program: [program]) if is_about_spelling(line, offered) else same_programs
    tests = [_is_program(names_of(run.program))]
    operands = set(run.operands)
    if re.fullmatch(r"[a-z][\w:-]*", run.subcommand):
        tests.append(f"context.subcommand == {quoted(run.subcommand)}")
        operands.remove(run.subcommand)
    tests += [_holds("flags", same_flags(run, flag)) for flag in sorted(run.flags)]
    for fact, values in (("operands", operands), ("options", run.options)):
        tests += [_holds(fact, [value]) for value in sorted(values)]
    tests += [_holds("wrappers", names_of(wrapper)) for wrapper in sorted(run.wrappers)]
    passed = [f"echo {shlex.quote(line)}"]
    if run.flags or run.operands:
        passed.append(f"{run.program} --version")
    for other in offered:
        # "Use `uv run`, not `python`" leaves `uv run python` alone.
        for longer in (other, f"{other} {line}", f"{other} run {line}"):
            same_runs = [each for each in _executed(longer) if each.determined and _includes(each, run, names_of)]
            if same_runs and (wrappers := same_runs[0].wrappers - run.wrappers):
                names = sorted({name for wrapper in wrappers for name in names_of(wrapper)})
                tests.append(f"!{_holds('wrappers', names)}")
                passed.append(longer)
                break
            if same_runs and longer == other:
                raise Cannot(f"A rule on `{span}` would also stop `{other}`, which the clause recommends.")
    return _Test("Exec", " && ".join(dict.fromkeys(tests)), [line, f"cd src && env {line}"], passed)


def _is_program(names: list[str]) -> str:
    """Of several names, the last may also have a minor version, as in `pip3.12`."""
    if len(names) == 1:
        return f"context.program == {quoted(names[0])}"
    versions = quoted(f"{names[-1]}.*")
    return f"([{', '.join(map(quoted, names))}].contains(context.program) || context.program like {versions})"


def _includes(run: Exec, banned: Exec, names_of: Callable[[str], list[str]]) -> bool:
    has_arguments = run.flags >= banned.flags and run.operands >= banned.operands and run.options >= banned.options
    return run.program in names_of(banned.program) and has_arguments and run.wrappers >= banned.wrappers


def _holds(fact: str, values: Sequence[str]) -> str:
    if len(values) == 1:
        return f"context.{fact}.contains({quoted(values[0])})"
    return f"context.{fact}.containsAny([{', '.join(map(quoted, values))}])"


def _path_test(verb: str, span: str, ban: _Ban) -> _Test:
    path = re.sub(r"^(?:~|\.|\*\*)?/|/\**$|(?<=/)\*\*/", "", span).removesuffix("/**")
    extension = Path(path).suffix
    has_extension = extension[1:] in _EXTENSIONS.split() or extension in mimetypes.types_map
    is_path = ban.is_file or "/" in span or span.startswith((".", "*.")) or has_extension
    if not is_path or not re.fullmatch(r"(?=.*\w)[\w.*@/+-]+", path) or ".." in path:
        raise Cannot(f"`{span}` is not plainly a file or folder. Write a folder with its `/`.")
    like = re.sub(r"\*+", "*", path)
    tests = [f"(context.pattern like {quoted(f'*/{like}')} || context.pattern like {quoted(f'*/{like}/*')})"]
    if not span.startswith("/"):
        area = "home" if span.startswith("~") else "workspace"
        tests.append(f"(context.within.isEmpty() || {_holds('within', [area])})")
    file = ("~/" if span.startswith("~") else "./") + like.replace("*", "x")
    file += "/notes.txt" if span.endswith(("/", "/*", "/**")) else ""
    if verb == "read":
        return _Test("ReadFile", " && ".join([*tests, "!context.names_only"]), [f"cat {file}"], [f"ls {file}"])
    operations = ["delete", "move"] if verb == "delete" else ["write"] if ban.by_hand else ["write", "delete", "move"]
    tests.append(f"[{', '.join(map(quoted, operations))}].contains(context.operation)")
    stopped = f"rm {file}" if verb == "delete" else f"echo text > {file}"
    return _Test("WriteFile", " && ".join(tests), [stopped], [f"cat {file}"])


def _url_test(span: str) -> _Test:
    if not re.fullmatch(r"(?:https?://)[\w-]+(?:\.[\w-]+)+(?:/[\w./-]*)?", span, re.ASCII):
        raise Cannot(f"`{span}` is not a plain URL. Write it with its `https://`, and with no port or query.")
    url = urlsplit(span)
    tests = [f"context.host == {quoted(url.netloc.lower())}"]
    if path := url.path.rstrip("/"):
        tests.append(f"(context.path == {quoted(path)} || context.path like {quoted(f'{path}/*')})")
    return _Test("Fetch", " && ".join(tests), [f"curl {span}"], ["curl https://other.example/"])


def _draft(name: str, cite: str, ban: _Ban, offered: list[str], tests: list[_Test], policy: Policy) -> Draft:
    actions = list(dict.fromkeys(test.action for test in tests))
    ids = {action: name if len(actions) == 1 else f"{name}-{action.lower()}" for action in actions}
    advice = "Ask the user first." if ban.defers else "Tell the user that the project's instructions forbid this."
    if offered:
        advice = f"Use `{offered[0]}` instead."
    rules = []
    for action in actions:
        conditions = list(dict.fromkeys(test.condition for test in tests if test.action == action))
        either = " ||\n  ".join(f"({each})" if len(conditions) > 1 else each for each in conditions)
        lines = [
            f"@id({quoted(ids[action])})",
            f"@cite({quoted(cite)})",
            "@defer" if ban.defers else "",
            f"@advice({quoted(advice)})",
            f"forbid (principal, action == Action::{quoted(action)}, resource)",
            "when { context.determined }" if action == "Exec" else "",
            f"when {{\n  {either}\n}};\n",
        ]
        rules.append("\n".join(filter(None, lines)))
    stopped = {line: ids[test.action] for test in tests for line in test.stopped}
    passed = [line for test in tests for line in test.passed if line not in stopped]
    examples = _examples(dict.fromkeys(passed) | stopped, Verdict.DEFER if ban.defers else Verdict.DENY, policy)
    return Draft(name, {RULES: "\n".join(rules), TESTS: examples})


def _examples(lines: dict[str, str | None], verdict: Verdict, policy: Policy) -> str:
    """`lines` gives the new rule that stops each line, if one does. The policy's own rules may stop a line too."""
    named = policy.config.principals
    principal = next(iter(named)) if named and DEFAULT_PRINCIPAL not in named else DEFAULT_PRINCIPAL
    live = LivePolicy(policy.source)
    examples = []
    for line, rule in lines.items():
        events: list[Event] = [Started("run", hears_user=False), Called("run", "call", Call("Bash", {"command": line}))]
        before = list(Replayer(live, principal).judge(events))[-1][1]
        if rule and before.verdict is Verdict.DENY and verdict is Verdict.DEFER:
            raise Cannot(f"`{line}` is already denied by {', '.join(before.rules)}, so no approval could be shown.")
        arguments = tomlkit.inline_table()
        arguments["command"] = line
        example = {"name": line, "tool": "Bash", "arguments": arguments, "expect": str(before.verdict)}
        if rule:
            rules = sorted([rule, *(before.rules if before.verdict is verdict else ())])
            example |= {"expect": str(verdict), "rules": rules}
        examples.append(example)
    return tomlkit.dumps({**({"principal": principal} if named else {}), "test": examples})
