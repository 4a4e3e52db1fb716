"""Validates a draft, whoever wrote it: its text, its citations, its examples and its effect on recorded runs."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from stopgo.authoring.draft.draft import PYTHON, RULES, TESTS, Draft
from stopgo.authoring.draft.dry_run import Example, Recorded, Tried, try_folder, try_source
from stopgo.authoring.draft.impact import Impact, impact_of
from stopgo.authoring.draft.merging import PACKAGE, conflicts, copy_with, moves_python
from stopgo.authoring.draft.vetting import vet
from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.rules import Rule
from stopgo.core.values import Call, Decision
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.reloading import LivePolicy
from stopgo.handbook.citations import review_citations
from stopgo.handbook.index import HandbookIndex
from stopgo.policy.lock import Pinned
from stopgo.policy.problems import Problem
from stopgo.policy.source import Source
from stopgo.replay.events import Called, Event, Started
from stopgo.replay.replayer import Replayer


class Checked(Struct):
    """The result of validation, which is all that a person is shown before they accept the draft."""

    name: str
    policy: str
    files: dict[str, str]
    problems: list[Problem]
    warnings: list[str] = []
    clauses: dict[str, list[str]] = {}
    pins: dict[str, Pinned] = {}
    examples: int = 0
    effect: Impact | None = None

    @property
    def draft(self) -> Draft:
        return Draft(self.name, self.files)

    @property
    def digest(self) -> str:
        return jsonio.digest(msgspec.to_builtins(self)).rpartition(":")[2][:32]


class DraftValidator:
    """Checks drafts against one policy, its handbook and any recorded runs."""

    def __init__(self, source: Source, handbook_index: HandbookIndex, recorded: Recorded | None) -> None:
        self.source = source
        self.handbook_index = handbook_index
        self._recorded = recorded
        self._live = LivePolicy(source)
        self.policy = self._live.current()
        if self.policy.needs_types:
            raise StopgoError("There is no list of tools to check against. Run `stopgo accept`, or pass --tools FILE.")

    def judge(self, tool: str, arguments: dict[str, Any]) -> Decision:
        """One call, as an example would be judged without the draft."""
        events: list[Event] = [Started("example", hears_user=False), Called("example", "call", Call(tool, arguments))]
        return list(Replayer(self._live, self.principal).judge(events))[-1][1]

    @property
    def principal(self) -> str:
        named = self.source.config.principals
        return next(iter(named)) if named and DEFAULT_PRINCIPAL not in named else DEFAULT_PRINCIPAL

    def check(self, draft: Draft) -> Checked:
        rules, problems = vet(draft)
        checked = Checked(draft.name, self.source.folder.digest, dict(draft.files), problems)
        checked.problems += conflicts(self.source, draft)
        if checked.problems:
            return checked
        self._cite(checked, rules)
        if moves_python(self.source, draft):
            checked.warnings.append(f"Accepting moves the policy's actions.py, unchanged, to {PACKAGE}.")
        with tempfile.TemporaryDirectory(prefix="stopgo-draft-") as scratch:
            copy = Path(scratch) / "policy"
            copy_with(self.source, draft, copy)
            self._test(checked, rules, self._try(draft, copy, None))
            if self._recorded and not checked.problems:
                self._replay(checked, rules, self._try(draft, copy, self._recorded), self._recorded)
        own = {place: file for file, place in draft.places.items()}
        checked.problems = [
            Problem(own.get(each.file, each.file), each.line, each.message) for each in checked.problems
        ]
        return checked

    @cached_property
    def _examples_before(self) -> Tried:
        return try_source(self.source, None)

    @cached_property
    def _calls_before(self) -> Tried:
        return try_source(self.source, self._recorded)

    def _try(self, draft: Draft, copy: Path, recorded: Recorded | None) -> Tried:
        if PYTHON not in draft.files:
            return try_folder(copy, recorded)
        from stopgo.authoring.draft.confined import try_confined

        return try_confined(copy, recorded, self.source.config.sandbox)

    def _cite(self, checked: Checked, rules: list[Rule]) -> None:
        cited = review_citations(self.source, self.handbook_index, rules)
        checked.problems += cited.faults
        checked.pins = cited.pinned
        for cite in cited.pinned:
            checked.clauses[cite] = [
                f"{each.lead_in or ''} {each.text}".strip() for each in self.handbook_index.find(cite)
            ]
            if cite in self.source.clauses and cite in cited.changes:  # Pinning it would vouch for other rules too.
                message = f"`{cite}` has changed since other rules were accepted. Run `stopgo check` first."
                checked.problems.append(Problem(RULES, 1, message))
        derived = [rule for rule in rules if rule.tree["annotations"].get("derived")]
        checked.warnings += [f"`{rule.id}` has @derived, so its numbers are not checked." for rule in derived]

    def _test(self, checked: Checked, rules: list[Rule], tried: Tried) -> None:
        checked.problems += tried.errors
        if tried.errors:
            return
        places = checked.draft.places
        before = self._examples_before
        own = [each for each in tried.examples if each.place.file == places[TESTS]]
        failed_before = {(each.place.file, each.place.line) for each in before.examples if each.place.message}
        checked.examples = len(own)
        checked.warnings += [each.message for each in tried.warnings if each.file in places.values()]
        checked.problems += [
            Problem(each.place.file, each.place.line, f"{each.name}: {each.place.message}")
            for each in tried.examples
            if each.place.message and (each.place.file, each.place.line) not in failed_before
        ]
        checked.problems += _untested(rules, own)
        # One of the policy's actions may be a prerequisite, so a drafted route that gave it could loosen the policy.
        added = Counter(name for gives in tried.routes for name in gives)
        added -= Counter(name for gives in before.routes for name in gives)
        for name in sorted(added.keys() & {*self.policy.actions, "Call"}) if PYTHON in places else ():
            if name == "Call" or not self.policy.actions[name].cls.__module__.startswith("stopgo."):
                message = f"A drafted route gives only the draft's own actions, and `{name}` is not one."
                checked.problems.append(Problem(PYTHON, 1, message))

    def _replay(self, checked: Checked, rules: list[Rule], tried: Tried, recorded: Recorded) -> None:
        """An error's text is not passed on, since it may quote a recording."""
        calls = [each for each in recorded.events if isinstance(each, Called)]
        before = self._calls_before
        if tried.errors or len(tried.calls) != len(calls):
            checked.problems.append(Problem(RULES, 1, "The replay failed or ran out of time with the draft."))
            return
        checked.effect = impact_of(calls, before.calls, tried.calls, rules)
        checked.problems += [Problem(RULES, 1, fault) for fault in checked.effect.faults]
        checked.warnings += checked.effect.doubts


def _untested(rules: Sequence[Rule], examples: list[Example]) -> Iterator[Problem]:
    for rule in rules:
        tools = {each.tool for each in examples if rule.id in each.judged.rules and rule.id not in each.judged.doubtful}
        judged = [each.judged for each in examples if each.tool in tools]
        # A call with bad input reaches no rule, and so shows nothing.
        spared = any(rule.id not in each.fired and "stopgo:bad-input" not in each.fired for each in judged)
        if not tools:
            yield Problem(TESTS, 1, f"No example is stopped by `{rule.id}` on known facts. Add one.")
        elif rule.tree["conditions"] and not spared:
            yield Problem(TESTS, 1, f"No example of the same tool gets past `{rule.id}`. Add the nearest that should.")
