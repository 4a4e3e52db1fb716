"""Validates a draft, whoever wrote it: its text, its citations, its examples and its effect on recorded runs."""

import dataclasses
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from stopgo.authoring.draft.binding import unbound_on_servers
from stopgo.authoring.draft.declarations import Declared, read_declarations, template_cites
from stopgo.authoring.draft.draft import PYTHON, RULES, TESTS, Draft
from stopgo.authoring.draft.dry_run import Example, Judged, Recorded, Tried, try_folder, try_source
from stopgo.authoring.draft.exercise import idle_declarations, idle_routes, untested
from stopgo.authoring.draft.impact import Impact, impact_of
from stopgo.authoring.draft.merging import PACKAGE, conflicts, copy_with, moves_python
from stopgo.authoring.draft.toml_text import line_in, with_declarations
from stopgo.authoring.draft.vetting import vet, vet_declared
from stopgo.authoring.systems import LiveSystems
from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.rules import Rule
from stopgo.core.values import Call, Decision, Verdict
from stopgo.gate.binding.findings import Unbound
from stopgo.gate.names import DEFAULT_PRINCIPAL
from stopgo.gate.reloading import LivePolicy
from stopgo.handbook.citations import review_citations
from stopgo.handbook.index import HandbookIndex
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.folder import CONFIG
from stopgo.policy.lock import Pinned
from stopgo.policy.problems import PolicyError, Problem, raise_any
from stopgo.policy.source import Source
from stopgo.replay.events import Called, Event, Started
from stopgo.replay.replayer import Replayer

_PERMIT = "permit (principal, action, resource);"
_ASSUMED_FILE = "stopgo-assumed.cedar"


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
    """Checks drafts against one policy, its handbook, any recorded runs, and any workspace with its servers."""

    def __init__(
        self,
        source: Source,
        handbook_index: HandbookIndex,
        recorded: Recorded | None,
        systems: LiveSystems | None = None,
    ) -> None:
        self.source = source
        self.systems = systems
        self.workspace = systems.workspace if systems else None
        self.handbook_index = handbook_index
        self._recorded = recorded
        # Until some rule permits, every example would be denied, whatever the draft says.
        self._assumes_permit = not source.folder.bases and all(rule.forbids for rule in source.rules)
        assumed = parse_rules(_ASSUMED_FILE, _PERMIT)[0] if self._assumes_permit else []
        self._before = dataclasses.replace(source, rules=(*source.rules, *assumed))
        self._live = LivePolicy(self._before)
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
        return self.inspect(draft)[0]

    def inspect(self, draft: Draft) -> tuple[Checked, list[Example]]:
        """Also gives how the draft's own examples were judged, if they ran."""
        rules, problems = vet(draft)
        examples: list[Example] = []
        checked = Checked(draft.name, self.source.folder.digest, dict(draft.files), problems)
        checked.problems += conflicts(self.source, draft)
        try:
            if not checked.problems:
                examples = self._check(checked, rules)
        except PolicyError as error:
            checked.problems += error.problems
        own = {place: file for file, place in draft.places.items()}
        placed = (Problem(own.get(each.file, each.file), each.line, each.message) for each in checked.problems)
        checked.problems = list(dict.fromkeys(placed))
        return checked, examples

    def _check(self, checked: Checked, rules: list[Rule]) -> list[Example]:
        draft = checked.draft
        declared = read_declarations(draft.files.get(CONFIG, ""), self.policy, self.handbook_index)
        raise_any(vet_declared(declared.rules))
        if CONFIG in draft.files:
            with_declarations(self.source.folder.text(CONFIG), draft.files[CONFIG])
        rules = [*rules, *declared.rules]
        if not rules and not declared.added:
            raise PolicyError(Problem(CONFIG, 1, "The draft adds no rule and no declaration. Add one."))
        self._cite(checked, rules, declared)
        checked.warnings += self._cautions(draft, declared)
        with tempfile.TemporaryDirectory(prefix="stopgo-draft-") as scratch:
            copy = Path(scratch) / "policy"
            copy_with(self.source, draft, copy, declared.templates)
            if self._assumes_permit:
                (copy / _ASSUMED_FILE).write_text(_PERMIT, encoding="utf-8")
            tried = self._try(draft, copy, None)
            at_own_line = partial(_at_own_line, draft, (copy / CONFIG).read_text(encoding="utf-8"))
            raise_any(map(at_own_line, tried.errors))
            self._test(checked, rules, declared, tried)
            self._bind(checked, rules, declared, [Unbound(level, at_own_line(each)) for level, each in tried.unbound])
            if self._recorded and not checked.problems:
                self._replay(checked, rules, self._try(draft, copy, self._recorded), self._recorded)
        return [each for each in tried.examples if each.place.file == draft.places[TESTS]]

    @cached_property
    def _examples_before(self) -> Tried:
        return try_source(self._before, None, self.workspace)

    @cached_property
    def _calls_before(self) -> Tried:
        return try_source(self._before, self._recorded, self.workspace)

    def _try(self, draft: Draft, copy: Path, recorded: Recorded | None) -> Tried:
        if PYTHON not in draft.files:
            return try_folder(copy, recorded, self.workspace)
        from stopgo.authoring.draft.confined import try_confined

        return try_confined(copy, recorded, self.source.config.sandbox, self.workspace)

    def _cite(self, checked: Checked, rules: list[Rule], declared: Declared) -> None:
        forms = [declared.config.forms[name] for table, name in declared.added if table == "forms"]
        cited = review_citations(self.source, self.handbook_index, rules)
        checked.problems += cited.faults
        changed = cited.changes.keys() & cited.pinned.keys()
        # A form may give no rule, and its template must be pinned all the same.
        for cite in (cite for form in forms for cite in template_cites(form.template)):
            pin = declared.templates[cite]
            checked.pins[cite] = pin if self.source.config.handbook.quote else Pinned(pin.fingerprint)
            if cite in self.source.clauses and self.source.clauses[cite].fingerprint != pin.fingerprint:
                changed.add(cite)
        checked.pins |= cited.pinned
        for cite in checked.pins:
            checked.clauses[cite] = [
                f"{each.lead_in or ''} {each.text}".strip() for each in self.handbook_index.find(cite)
            ]
            if cite in self.source.clauses and cite in changed:
                # Pinning it would vouch for other rules too.
                message = f"`{cite}` has changed since other rules were accepted. Run `stopgo check` first."
                checked.problems.append(Problem(RULES if RULES in checked.files else CONFIG, 1, message))
        derived = [rule for rule in rules if rule.tree["annotations"].get("derived")]
        checked.warnings += [f"`{rule.id}` has @derived, so its numbers are not checked." for rule in derived]

    def _cautions(self, draft: Draft, declared: Declared) -> Iterator[str]:
        """What a person should know, and no check can settle."""
        if self._assumes_permit:
            yield f"No rule permits anything yet. The draft was tried with `{_PERMIT}`, so add that to rules/."
        if moves_python(self.source, draft):
            yield f"Accepting moves the policy's actions.py, unchanged, to {PACKAGE}."
        if declared.config.directory.inside != self.source.config.directory.inside:
            yield f"The draft sets who is inside the company: {', '.join(declared.config.directory.inside)}."
        if declared.added and self.workspace is None:
            yield "Its files, columns, channels and people are not checked without --workspace DIR."

    def _test(self, checked: Checked, rules: list[Rule], declared: Declared, tried: Tried) -> None:
        places = checked.draft.places
        before = self._examples_before
        own = [each for each in tried.examples if each.place.file == places[TESTS]]
        examples_before = {(each.place.file, each.place.line, each.name): each for each in before.examples}
        said_before = {each.message for each in before.warnings if each.file == CONFIG}
        checked.examples = len(own)
        checked.warnings += [
            each.message for each in tried.warnings if each.file in places.values() and each.message not in said_before
        ]
        for each in (each for each in tried.examples if each.place.message):
            problem = Problem(each.place.file, each.place.line, f"{each.name}: {each.place.message}")
            old = examples_before.get((problem.file, problem.line, each.name))
            if old and old.place.message:
                continue
            if old and _is_still_stopped(old.judged, each.judged):
                checked.warnings.append(f"{problem}. Update this example once the draft is accepted.")
            else:
                checked.problems.append(problem)
        checked.problems += untested(rules, declared.config, own)
        checked.problems += idle_declarations(declared, own)
        if PYTHON in places:
            checked.problems += idle_routes([each for each in tried.routes if each.place.file == places[PYTHON]], own)
            self._check_python(checked, tried)

    def _check_python(self, checked: Checked, tried: Tried) -> None:
        before = self._examples_before
        # One of the policy's actions may be a prerequisite, so a drafted route that gave it could loosen the policy.
        added = Counter(name for route in tried.routes for name in route.gives)
        added -= Counter(name for route in before.routes for name in route.gives)
        for name in sorted(added.keys() & {*self.policy.actions, "Call"}):
            if name == "Call" or not self.policy.actions[name].cls.__module__.startswith("stopgo."):
                message = f"A drafted route gives only the draft's own actions, and `{name}` is not one."
                checked.problems.append(Problem(PYTHON, 1, message))
            elif name != "Finish":
                checked.warnings.append(f"A drafted route gives `{name}`, which the policy's own rules count too.")
        if tried.services > before.services and (self.source.config.signoffs or self.source.config.holds):
            message = "A new Mail or Chat would change where the policy finds sign-offs and holds. Use `mapped`."
            checked.problems.append(Problem(PYTHON, 1, message))

    def _bind(self, checked: Checked, rules: list[Rule], declared: Declared, in_files: list[Unbound]) -> None:
        if self.systems is None:
            return
        said_before = {each.problem.message for each in self._examples_before.unbound}
        found = [each for each in in_files if each.problem.message not in said_before]
        for level, problem in (*found, *unbound_on_servers(self.systems, declared, rules)):
            if level == "error":
                checked.problems.append(problem)
            else:
                checked.warnings.append(problem.message)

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


def _is_still_stopped(old: Judged, new: Judged) -> bool:
    """Whether a call that was stopped now only has more rules against it, and no new error."""
    added = set(new.fired) - set(old.fired)
    is_sound = not any(rule.startswith("stopgo:") for rule in added)
    return old.verdict is not Verdict.PERMIT and set(old.fired) < set(new.fired) and is_sound


def _at_own_line(draft: Draft, merged: str, problem: Problem) -> Problem:
    if problem.file != CONFIG or CONFIG not in draft.files:
        return problem
    return Problem(CONFIG, line_in(draft.files[CONFIG], merged, problem.line), problem.message)
