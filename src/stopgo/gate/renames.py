"""Totals survive a rename, and an edit that empties one is announced.

History is counted by the name of an action or tool, so a new name would start each of its ceilings at zero. The ledger
therefore keeps an outline of each policy that counts, and a name that takes another's place shares its history.
A wrong guess can only count too much. Each is announced, and `[former_names]` in stopgo.toml overrides it.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.counting import fields_of
from stopgo.core.shapes import Kind, Shape
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import OPERATIONS, PolicyOutline
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import matches

_WRITTEN_AS = {"string": "a string", "long": "a number", "decimal": "a number", "bool": "true or false"}
log = logging.getLogger("stopgo")


class Subject(Struct, frozen=True):
    """An action or tool that can be counted, and what it can be recognised by under another name."""

    is_action: bool
    tools: frozenset[str] = frozenset()
    routes: frozenset[str] = frozenset()
    fields: dict[str, Kind] = {}
    is_counted: bool = False

    def is_reached_like(self, other: "Subject") -> bool:
        same_tool = any(matches(one, two) or matches(two, one) for one in self.tools for two in other.tools)
        return self.is_action == other.is_action and (same_tool or bool(self.routes & other.routes))

    def has_fields_like(self, other: "Subject") -> bool:
        return self.is_action == other.is_action and self.fields.keys() == other.fields.keys()


class Outline(Struct, frozen=True):
    """What one version of a policy can count, and the names that those had before."""

    folder: str
    subjects: dict[str, Subject]
    former: dict[str, list[str]] = {}


@dataclass
class _Aliases:
    """The other names of a policy's subjects, as of one length of the ledger's chain of operations."""

    by_name: dict[str, list[str]]
    read_at: int


_aliases: WeakKeyDictionary[Policy, WeakKeyDictionary[Ledger, _Aliases]] = WeakKeyDictionary()


def former_names(policy: Policy, ledger: Ledger, name: str) -> list[str]:
    """The other names under which this action or tool is in the ledger. After a rollback, one may be newer."""
    if ledger.db.folder is None:  # A replay judges all of its history under one policy, so nothing is guessed.
        return sorted(set(policy.config.former_names.get(name, ())) - {name})
    known = _aliases.setdefault(policy, WeakKeyDictionary())
    if ledger not in known:
        _register(policy, ledger)
        known[ledger] = _read_aliases(policy, ledger)
    return known[ledger].by_name.get(name, [])


def prefetch(policy: Policy, ledger: Ledger) -> None:
    """Queue the read for `have_changed`. Call this in the same transaction."""
    if ledger in _aliases.get(policy, ()):
        ledger.runs.prefetch_operations()


def have_changed(policy: Policy, ledger: Ledger) -> bool:
    """Whether another version of the policy has since renamed something, as in a rolling deploy."""
    before = _aliases[policy].get(ledger) if policy in _aliases else None
    if before is None or before.read_at == ledger.runs.operations():
        return False
    after = _aliases[policy][ledger] = _read_aliases(policy, ledger)
    return after.by_name != before.by_name


def _read_aliases(policy: Policy, ledger: Ledger) -> _Aliases:
    length = ledger.runs.operations()
    outlines = _outlines_in(ledger)
    subjects = _subjects_of(policy)
    parents = _parents_in(outlines)
    children: dict[str, list[str]] = {}
    for new, former in parents.items():
        for old in former:
            children.setdefault(old, []).append(new)
    by_name = {}
    for name in subjects.keys() | policy.config.former_names.keys():
        later = _reachable(name, children) - subjects.keys()
        earlier = policy.config.former_names.get(name, _reachable(name, parents) - subjects.keys())
        by_name[name] = sorted({*earlier, *later} - {name})
    return _Aliases(by_name, length)


def _register(policy: Policy, ledger: Ledger) -> None:
    """Record the policy's outline if it is new, and log what happens to each total."""
    now = Outline(str(policy.source.folder.path), _subjects_of(policy))
    stated = policy.config.former_names
    with ledger.transaction(on_run(OPERATIONS)):
        earlier = _outlines_in(ledger)
        own = [outline for outline in earlier if outline.folder == now.folder]
        parents = _parents_in(earlier)
        if own and own[-1].subjects == now.subjects and all(parents.get(name) == stated[name] for name in stated):
            return
        guessed = dict(_guesses(now, _gone(policy, now, own, ledger), own, earlier, ledger))
        now = Outline(now.folder, now.subjects, {**guessed, **stated})
        notes = [
            *_notes_on_guesses(guessed.keys() - stated.keys(), now),
            *_notes_on_new_totals(now, earlier, ledger),
            *(_notes_on_lost_tools(policy, now, own[-1], ledger) if own else ()),
            *_notes_on_fields(now, ledger),
        ]
        ledger.chain.append(OPERATIONS, PolicyOutline(_as_json(now)), {"notes": notes})
    for note in notes:
        log.warning("%s", note)


def _outlines_in(ledger: Ledger) -> list[Outline]:
    return [msgspec.convert(body["outline"], Outline) for body in ledger.chain.bodies(OPERATIONS, PolicyOutline)]


def _subjects_of(policy: Policy) -> dict[str, Subject]:
    routes = [route for route in policy.source.declared.routes if not route.is_builtin]
    asked = {running.after or name for name, kind in policy.actions.items() for running in kind.running.values()}
    asked |= policy.history_subjects
    subjects = {}
    for name, kind in policy.actions.items():
        is_counted = kind.is_declared and (name in asked or "*" in asked)
        candidates = policy.source.declared.routes if is_counted else routes
        if giving := [route for route in candidates if name in route.gives]:
            tools = frozenset(trigger.tool for route in giving for trigger in route.triggers)
            names = frozenset(route.name for route in giving)
            subjects[name] = Subject(True, tools, names, _kinds_in(kind.shape), name in asked or "*" in asked)
    routed = {trigger.tool for route in routes for trigger in route.triggers}
    for tool in (routed | policy.history_subjects) - policy.actions.keys():
        if "*" not in tool:
            names = frozenset(route.name for route, _ in policy.routes_for(tool) if not route.is_builtin)
            subjects[tool] = Subject(False, frozenset(), names, _kinds_in(policy.input_of(tool)), tool in asked)
    return subjects


def _kinds_in(shape: Shape) -> dict[str, Kind]:
    return {name: field.kind for name, field in shape.fields.items()}


def _gone(policy: Policy, now: Outline, own: list[Outline], ledger: Ledger) -> dict[str, Subject]:
    """The names that have been counted, and that this policy no longer has."""
    counted = ledger.counters.counted_names() - now.subjects.keys()
    if own:
        return {name: subject for outline in own for name, subject in outline.subjects.items() if name in counted}
    # The folder is new to the ledger, as after a deploy, so only the recorded calls tell where a name came from.
    return {name: Subject(True, frozenset(ledger.counters.tools_of(name))) for name in counted - policy.actions.keys()}


def _guesses(
    now: Outline, gone: Mapping[str, Subject], own: list[Outline], earlier: list[Outline], ledger: Ledger
) -> Iterator[tuple[str, list[str]]]:
    """Each new name, with the names that it seems to replace."""
    counted = ledger.counters.counted_names()
    for name, subject in now.subjects.items():
        # A name with a history of its own is not new. After a rollback, it is linked already.
        if name in (own[-1].subjects if own else counted):
            continue
        # Two names that were once in the same policy are not a rename.
        beside = {other for outline in earlier if name in outline.subjects for other in outline.subjects}
        candidates = {old: was for old, was in gone.items() if old not in beside}
        reached_alike = [old for old, was in candidates.items() if was.is_reached_like(subject)]
        same_fields = [old for old, was in candidates.items() if was.has_fields_like(subject)]
        best = [old for old in reached_alike if old in same_fields] or reached_alike or same_fields
        # Of several that shared a tool, the one with the same route is the likeliest.
        same_route = [old for old in best if candidates[old].routes & subject.routes]
        if best:
            yield name, sorted(same_route or best)


def _notes_on_guesses(names: Iterable[str], now: Outline) -> Iterator[str]:
    for name in sorted(names):
        yield (
            f"`{name}` has taken the place of {_listed(now.former[name])}, so its totals include those calls. "
            f'If that is wrong, add `"{name}" = []` under [former_names] in stopgo.toml.'
        )


def _notes_on_new_totals(now: Outline, earlier: list[Outline], ledger: Ledger) -> Iterator[str]:
    """A total with no history may be an old one under a name that could not be matched."""
    counted = ledger.counters.counted_names()
    seen = {name for outline in earlier for name, subject in outline.subjects.items() if subject.is_counted}
    for name, subject in sorted(now.subjects.items()):
        is_new = subject.is_counted and name not in {*counted, *seen, *now.former}
        if is_new and counted and not ledger.counters.has_history(name):
            yield (
                f"`{name}` starts from zero. The ledger has totals for {_listed(counted)}. If it takes the place "
                f'of one, add `"{name}" = ["OLD_NAME"]` under [former_names] in stopgo.toml.'
            )


def _notes_on_lost_tools(policy: Policy, now: Outline, last: Outline, ledger: Ledger) -> Iterator[str]:
    carried = {old for former in now.former.values() for old in former}
    for old in sorted(ledger.counters.counted_names() & last.subjects.keys() - carried):
        kept = now.subjects[old].tools if old in now.subjects else frozenset()
        # A tool that no longer exists makes no calls.
        if lost := [tool for tool in last.subjects[old].tools - kept if "*" in tool or policy.knows(tool)]:
            yield (
                f"Calls of {_listed(lost)} no longer count toward `{old}`. "
                f'To carry its totals over, add `NEW_NAME = ["{old}"]` under [former_names] in stopgo.toml.'
            )


def _notes_on_fields(now: Outline, ledger: Ledger) -> Iterator[str]:
    """Earlier calls keep their facts as they were recorded, under the old names and with the old types."""
    remedy = "To avoid that, undo the edit until the window of those calls has passed."
    for name, subject in sorted(now.subjects.items()):
        for old in sorted({name, *now.former.get(name, ())}):
            last = ledger.counters.last_counted(old)
            was = fields_of(last) if last else {}
            series = ledger.counters.series_of(old)
            keys = {key for each in series for key in each.by} & was.keys()
            summed = {each.field for each in series if each.field} & was.keys()
            for key in sorted(keys & subject.fields.keys()):
                before, after = _written_as(was[key]), _WRITTEN_AS.get(subject.fields[key])
                if before and after and before != after:
                    yield (
                        f"`{name}.{key}` was {before} and is now {after}. "
                        f"Totals by `{key}` start from zero for each value that is now written differently. {remedy}"
                    )
            for key in sorted(keys - subject.fields.keys()):
                yield (
                    f"`{name}` no longer has `{key}`, which totals were kept by. Earlier calls that lack a total's key "
                    f"count toward every value of it. {remedy}"
                )
            for field in sorted(summed - subject.fields.keys()):
                yield (
                    f"`{name}` no longer has `{field}`, which was summed. A total of a field that earlier calls lack "
                    f"is unknown, so its rules stop calls. {remedy}"
                )


def _written_as(value: object) -> str | None:
    if jsonio.is_number(value):
        return _WRITTEN_AS["long"]
    return {str: _WRITTEN_AS["string"], bool: _WRITTEN_AS["bool"]}.get(type(value))


def _parents_in(outlines: list[Outline]) -> dict[str, list[str]]:
    # The newest outline wins, so that a wrong guess stays corrected.
    return {new: old for outline in outlines for new, old in outline.former.items()}


def _reachable(name: str, links: Mapping[str, list[str]]) -> set[str]:
    found: set[str] = set()
    waiting = [name]
    while waiting:
        new = set(links.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def _listed(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in sorted(names))


def _as_json(outline: Outline) -> object:
    return jsonio.loads(msgspec.json.encode(outline, order="deterministic"))
