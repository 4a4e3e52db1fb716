"""Totals survive a rename.

History is counted by the name of an action or tool, so a new name would start each of its ceilings at zero. The ledger
therefore keeps an outline of each policy that counts, and a name that takes another's place inherits its history.
A wrong guess can only count too much. Each is announced, and `[former_names]` in stopgo.toml overrides it.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import OPERATIONS, PolicyOutline
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import matches

log = logging.getLogger("stopgo")
FormerNames = Mapping[str, list[str]]


class Subject(Struct, frozen=True):
    """An action or tool that can be counted, and what it can be recognised by under another name."""

    is_action: bool
    tools: frozenset[str] = frozenset()
    routes: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()

    def is_reached_like(self, other: "Subject") -> bool:
        same_tool = any(matches(one, two) or matches(two, one) for one in self.tools for two in other.tools)
        return self.is_action == other.is_action and (same_tool or bool(self.routes & other.routes))


class CountedNames(Struct, frozen=True):
    """What one version of a policy can count, and the names that those had before."""

    folder: str
    subjects: dict[str, Subject]
    former: dict[str, list[str]] = {}


_known: WeakKeyDictionary[Policy, WeakKeyDictionary[Ledger, FormerNames]] = WeakKeyDictionary()


def former_names(policy: Policy, ledger: Ledger, name: str) -> list[str]:
    """The other names under which this action or tool is in the ledger."""
    if name in policy.config.former_names:
        return sorted(set(policy.config.former_names[name]) - {name})
    if ledger.db.folder is None:  # A replay judges all of its history under one policy.
        return []
    known = _known.setdefault(policy, WeakKeyDictionary())
    if ledger not in known:
        known[ledger] = _register(policy, ledger)
    return known[ledger].get(name, [])


def _register(policy: Policy, ledger: Ledger) -> FormerNames:
    """Record the policy's outline if it is new, and announce what became of each total."""
    now = CountedNames(str(policy.source.folder.path), _subjects_of(policy))
    with ledger.transaction(on_run(OPERATIONS)):
        earlier = [
            msgspec.convert(body["outline"], CountedNames) for body in ledger.chain.bodies(OPERATIONS, PolicyOutline)
        ]
        own = [outline for outline in earlier if outline.folder == now.folder]
        if not own or own[-1].subjects != now.subjects:
            gone = _gone(policy, now, own, ledger)
            found = dict(_renames(now, gone, own, earlier, ledger))
            found |= policy.config.former_names
            now = CountedNames(now.folder, now.subjects, found)
            notes = list(_notes(policy, now, own[-1] if own else None, ledger))
            ledger.chain.append(OPERATIONS, PolicyOutline(_as_json(now)), {"notes": notes})
            earlier.append(now)
            for note in notes:
                log.warning("%s", note)
    return {name: sorted(_ancestors(name, earlier) - now.subjects.keys()) for name in now.subjects}


def _subjects_of(policy: Policy) -> dict[str, Subject]:
    routes = [route for route in policy.source.declared.routes if not route.is_builtin]
    subjects = {}
    for name, kind in policy.actions.items():
        if giving := [route for route in routes if name in route.gives]:
            tools = frozenset(trigger.tool for route in giving for trigger in route.triggers)
            names = frozenset(route.name for route in giving)
            subjects[name] = Subject(True, tools, names, frozenset(kind.shape.fields))
    routed = {trigger.tool for route in routes for trigger in route.triggers}
    for tool in (routed | policy.history_subjects) - policy.actions.keys():
        if "*" not in tool:
            names = frozenset(route.name for route, _ in policy.routes_for(tool) if not route.is_builtin)
            subjects[tool] = Subject(False, routes=names, fields=frozenset(policy.input_of(tool).fields))
    return subjects


def _gone(policy: Policy, now: CountedNames, own: list[CountedNames], ledger: Ledger) -> dict[str, Subject]:
    """The names that have been counted, and that this policy no longer has."""
    counted = ledger.counters.counted_names() - now.subjects.keys()
    if own:
        return {name: subject for outline in own for name, subject in outline.subjects.items() if name in counted}
    # The folder is new to the ledger, as after a deploy, so only the recorded calls tell where a name came from.
    return {name: Subject(True, frozenset(ledger.counters.tools_of(name))) for name in counted - policy.actions.keys()}


def _renames(
    now: CountedNames, gone: Mapping[str, Subject], own: list[CountedNames], earlier: list[CountedNames], ledger: Ledger
) -> Iterator[tuple[str, list[str]]]:
    counted = ledger.counters.counted_names()
    for name, subject in now.subjects.items():
        if own and name in own[-1].subjects:
            continue
        # Two names that once stood side by side are two things.
        beside = {other for outline in earlier if name in outline.subjects for other in outline.subjects}
        candidates = {old: was for old, was in gone.items() if old not in beside}
        if not own and name in counted:  # It has a history of its own, so it is no new name, but may be one taken back.
            candidates = {old: was for old, was in candidates.items() if name in _ancestors(old, earlier)}
        reached_alike = [old for old, was in candidates.items() if was.is_reached_like(subject)]
        same_fields = [
            old for old, was in candidates.items() if (was.is_action, was.fields) == (subject.is_action, subject.fields)
        ]
        best = [old for old in reached_alike if old in same_fields] or reached_alike or same_fields
        # Of several that shared a tool, the one with the same route is the likeliest.
        if best := [old for old in best if candidates[old].routes & subject.routes] or best:
            yield name, sorted(best)


def _notes(policy: Policy, now: CountedNames, last: CountedNames | None, ledger: Ledger) -> Iterator[str]:
    for name, former in now.former.items():
        if name not in policy.config.former_names:
            yield (
                f"`{name}` has taken the place of {_listed(former)}, so its totals include those calls. "
                f'If that is wrong, add `"{name}" = []` under [former_names] in stopgo.toml.'
            )
    if last is None:
        return
    new = now.subjects.keys() - last.subjects.keys() - now.former.keys()
    carried = {old for former in now.former.values() for old in former}
    for old in sorted(ledger.counters.counted_names() & last.subjects.keys() - carried):
        if old not in now.subjects or last.subjects[old].tools - now.subjects[old].tools:
            starts = f", and {_listed(new)} starts from zero" if new else ""
            yield (
                f"Calls that counted toward `{old}` no longer do{starts}. "
                f'To carry the totals over, add `NEW_NAME = ["{old}"]` under [former_names] in stopgo.toml.'
            )


def _ancestors(name: str, outlines: list[CountedNames]) -> set[str]:
    # The latest word on a name holds, so that a wrong guess stays corrected.
    parents = {new: old for outline in outlines for new, old in outline.former.items()}
    found, waiting = set[str](), [name]
    while waiting:
        new = set(parents.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def _listed(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in sorted(names))


def _as_json(outline: CountedNames) -> object:
    return jsonio.loads(msgspec.json.encode(outline, order="deterministic"))
