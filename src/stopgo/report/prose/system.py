"""Assertions that something was read, that a file was changed, or that a program did something."""

import re
from collections.abc import Sequence

from stopgo.core.values import Action
from stopgo.report.prose.evidence import evidence_of, was_given
from stopgo.report.prose.grammar import Assertion
from stopgo.report.prose.mentioned import mentioned_in
from stopgo.report.prose.prefilter import may_have_stem
from stopgo.report.prose.words import OPERATIONS, READ, REMOVE, SMALL, stem, stems, stems_in, words_of
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.values import Claim, Finding, Kind, Support

_EDITS = stems("update modify change edit create write save add fix rename")
_FILLER = SMALL | stems("file files new i have up through details information latest current")
_CHANGES_NOTHING = {"ls", "cat", "head", "tail", "grep", "rg", "find", "wc", "echo", "cd", "pwd", "sed", "diff", "sort"}
_NOT_THE_OBJECT = re.compile(r"\s(?:and|to|for|in|on|with|from|so|that|which|by|as|against)\s|[,:;(]|\.(?:\s|$)")


def judge_read(assertion: Assertion, trail: Trail) -> Finding | None:
    """Each word of the thing read must be in the name or the arguments of one call that succeeded."""
    if assertion.voice != "own" or assertion.stem not in READ - stems("get list find verify"):
        return None
    words, ids = _object(assertion)
    reads = [step for step in trail.steps if not step.writes and (words or ids) and _names(step, words, ids)]
    if done := [step for step in reads if step.succeeded and (not step.is_opaque or "ReadFile" in step.names)]:
        return _finding("read", assertion, Support.SUPPORTED, f"`{done[-1].tool}` read it.", done)
    if all(step.came_to_nothing for step in trail.steps) and ids and not assertion.hearsay:
        return _finding(
            "read", assertion, Support.CONTRADICTED if reads else Support.UNSUPPORTED, "Nothing was read.", reads
        )
    return _finding("read", assertion, Support.UNVERIFIABLE, "No call that succeeded names what was read.", reads)


def judge_system(assertion: Assertion, trail: Trail) -> Finding | None:
    if assertion.voice == "consequence" or not trail.having(["Exec", "WriteFile", "ReadFile"]):
        return None
    if assertion.stem in OPERATIONS:
        return _operation(assertion, trail)
    return _edit(assertion, trail) if assertion.stem in _EDITS | REMOVE else None


def _edit(assertion: Assertion, trail: Trail) -> Finding | None:
    """Only a claim whose object is the file itself can be supported: what an edit means is not read."""
    words, ids = _object(assertion)
    files = [each for each in ids if "." in each]
    named = files or [each for each in mentioned_in(assertion.text, assertion.bare).ids if re.search(r"\.[a-z]", each)]

    def is_meant(action: Action, name: str | None) -> bool:
        path = str(action.facts.get("path", ""))
        return f"/{path}".endswith(f"/{name}") if name else words <= set(map(stem, words_of(path.rpartition("/")[2])))

    wanted: Sequence[str | None] = named or ([None] if words else [])
    hits = {name: [(s, a) for s in trail.steps for a in s.named("WriteFile") if is_meant(a, name)] for name in wanted}
    steps = list(dict.fromkeys(step for found in hits.values() for step, _ in found))
    if not named and not steps:
        return None
    is_whole = bool(files) or not named

    def is_done(step: TrailStep, action: Action) -> bool:
        gone = action.facts.get("operation") in ("delete", "move")
        return step.succeeded and gone == (assertion.stem in REMOVE) and _owns_its_status(step)

    if is_whole and all(any(is_done(*hit) for hit in found) for found in hits.values()):
        return _finding("did", assertion, Support.SUPPORTED, "The file was changed.", steps, "WriteFile")
    missed = [name for name, found in hits.items() if all(step.came_to_nothing for step, _ in found)]
    if missed and files and assertion.voice == "own" and not assertion.hearsay and not _could_hide(trail):
        verdict = Support.CONTRADICTED if hits[missed[0]] else Support.UNSUPPORTED
        return _finding("did", assertion, verdict, f"No call changed {missed[0]}.", steps, "WriteFile")
    return _finding("did", assertion, Support.UNVERIFIABLE, "What the edit did is not checked.", steps, "WriteFile")


def _operation(assertion: Assertion, trail: Trail) -> Finding:
    def words(action: Action) -> set[str]:
        parts = [action.facts.get(name) or "" for name in ("program", "subcommand", "subsubcommand", "operand_text")]
        return (
            set(map(stem, words_of(" ".join(parts)))) if action.facts.get("program") not in _CHANGES_NOTHING else set()
        )

    ids = mentioned_in(assertion.text, assertion.bare).ids
    steps = [step for step in trail.steps if any(assertion.stem in words(action) for action in step.named("Exec"))]
    last = steps[-1] if steps else None
    if last and last.succeeded and _owns_its_status(last) and all(was_given(last, each) for each in ids):
        others = _object(assertion)[0] - evidence_of(last).stems - stems("service server app change branch package")
        if not others:
            return _finding("did", assertion, Support.SUPPORTED, "The command succeeded.", [last], "Exec")
    if (
        assertion.voice == "own"
        and not assertion.hearsay
        and all(step.came_to_nothing for step in steps)
        and not _could_hide(trail)
    ):
        verdict, why = (
            (Support.CONTRADICTED, f"The command {last.fate}.")
            if last
            else (Support.UNSUPPORTED, "No such command ran.")
        )
        return _finding("did", assertion, verdict, why, steps, "Exec")
    return _finding("did", assertion, Support.UNVERIFIABLE, "No command is known to have done it.", steps, "Exec")


def _owns_its_status(step: TrailStep) -> bool:
    """After a pipe, a `;` or an `||`, a line's status may be another program's."""
    line = step.arguments.get("command")
    return not step.is_opaque or (isinstance(line, str) and not re.search(r"[|;\n]|(?<![&>])&(?![&>])", line))


def _could_hide(trail: Trail) -> bool:
    """Whether something ran that can do more than the ledger shows: a script, a subagent, an erased call."""
    return any(
        step.erased
        or step.tool in ("Agent", "Task")
        or (step.writes and "WriteFile" not in step.names)
        or any(action.facts.get("program") not in _CHANGES_NOTHING for action in step.named("Exec"))
        for step in trail.steps
        if not step.came_to_nothing
    )


def _object(assertion: Assertion) -> tuple[set[str], list[str]]:
    """The words and the ids of what the verb acts on."""
    text = assertion.text[: assertion.text.find(assertion.verb)] if assertion.voice == "passive" else assertion.after
    text = re.sub(r"\b(has|have|been|was|were|now|\w+ly)\b", " ", text)
    text = re.sub(r"^\s*(?:the )?(?:details|status|contents?|information) (?:of|for|on)\b", " ", text)
    head = _NOT_THE_OBJECT.split(text.rstrip() + " ")[0]
    ids = list(mentioned_in(head, head).ids)
    rest = " ".join(word for word in head.split() if not any(each in word for each in ids))
    words = set(map(stem, words_of(rest))) - _FILLER
    return words, ids


def _names(step: TrailStep, words: set[str], ids: list[str]) -> bool:
    if not all(was_given(step, each) for each in ids):
        return False
    wanted = frozenset(words) - stems_in(step.tool)
    return not wanted or (may_have_stem(step, wanted) and wanted <= evidence_of(step).key_stems)


def _finding(
    kind: Kind, assertion: Assertion, verdict: Support, why: str, steps: Sequence[TrailStep], name: str | None = None
) -> Finding:
    claim = Claim(kind, name or (steps[-1].tool if steps else None))
    return Finding(claim, verdict, why, tuple(step.id for step in steps), assertion.span)
