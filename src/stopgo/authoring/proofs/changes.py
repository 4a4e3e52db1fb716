"""What one policy lets through that another stops. Asked both ways, that says how a policy has changed."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from stopgo.authoring.proofs.counterexample import Counterexample, witness_of
from stopgo.authoring.proofs.guarantees import OTHER_KEY
from stopgo.authoring.proofs.invariants import UNLISTED
from stopgo.authoring.proofs.pairing import ASKS, DENIED, STOPPED, Pair, Way
from stopgo.authoring.proofs.terms import Term, Terms, Undecided
from stopgo.core.shapes import Path, Shape, spell
from stopgo.policy.compiled import Policy

_ODD_VALUES: tuple[Any, ...] = ("a", 1, True, [], ["a"], {}, None)
_MAX_PROBES = 300


@dataclass(frozen=True)
class Answer:
    """What the real engine does with a request."""

    verdict: str
    rules: tuple[str, ...] = ()
    holds: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Example:
    call: Counterexample
    by_hook: bool
    strict: Answer
    lax: Answer
    alone: bool = False
    """Judged by the tool's own rules, since its routes stop a call that has no lookups and no history."""
    reads_clock: bool = False


@dataclass
class Gaps:
    examples: list[Example] = field(default_factory=list)
    regrouped: list[Example] = field(default_factory=list)
    """Both defer these, and only the strict policy needs some group's approval."""
    doubts: list[str] = field(default_factory=list)


Confirm = Callable[[Counterexample, Way, str], Example | str]
"""Replays a call under both policies. Gives an example if only the strict one has the hold, and else says why not."""


def gaps_between(terms: Terms, strict: Policy, lax: Policy, confirm: Confirm) -> Gaps:
    gaps = Gaps()
    for way in _ways(strict, lax):
        if way.says(strict) == way.says(lax) or (way.is_tool and not way.is_judged(lax)):
            continue
        try:
            _Search(Pair(terms, strict, lax, way), confirm, gaps).run()
        except (Undecided, RuntimeError) as error:
            gaps.doubts.append(f"On `{way.action}`, {error}.")
    gaps.doubts = list(dict.fromkeys(gaps.doubts))
    return gaps


def _ways(*policies: Policy) -> Iterator[Way]:
    actions = {name for policy in policies for name in policy.actions}
    tools = {name for policy in policies for name in policy.contexts if name not in policy.actions} - {"*"}
    tools |= {f"{server}__{UNLISTED}" for policy in policies if not policy.typed for server in policy.config.servers}
    yield from (Way(name, is_tool=False) for name in sorted(actions))
    for name in [*sorted(tools), UNLISTED]:
        listed, hooked = Way(name, is_tool=True), Way(name, is_tool=True, by_hook=True)
        yield listed
        if any(listed.is_judged(policy) != hooked.is_judged(policy) for policy in policies):
            yield hooked


class _Search:
    def __init__(self, pair: Pair, confirm: Confirm, gaps: Gaps) -> None:
        self._pair, self._confirm, self._gaps = pair, confirm, gaps
        self._terms, self._space = pair.space.terms, pair.space
        self._shown: set[str] = set()

    def run(self) -> None:
        pair, terms, before = self._pair, self._terms, len(self._gaps.examples)
        if misread := pair.misread():
            self._doubt(f"the two policies give `{'`, `'.join(misread)}` different types")
        for hold in pair.holds():
            self._cover(hold, self._gaps.examples)
        for hold in pair.groups():
            both_defer = terms.all(pair.lax.holds(STOPPED), terms.no(pair.strict.holds(DENIED)))
            self._shown.clear()
            self._cover(hold, self._gaps.regrouped, both_defer)
        if pair.way.is_tool and pair.way.is_judged(pair.strict.policy) and len(self._gaps.examples) == before:
            self._probe()

    def _cover(self, hold: str, found: list[Example], *given: Term) -> None:
        """An example for each rule that brings the hold about where the lax policy does not."""
        terms, pair = self._terms, self._pair
        causes = {name: term for name, term in pair.strict.causes(hold).items() if name not in self._shown}
        escapes = terms.no(pair.lax.holds(hold))
        while model := terms.model(
            terms.any(*causes.values()), escapes, *given, self._space.valid, prefer=self._space.wishes()
        ):
            named = {name for name, term in causes.items() if model.value(term)}
            result = self._confirm(witness_of(self._space, model), pair.way, hold)
            if isinstance(result, Example):
                found.append(replace(result, reads_clock=("now",) in self._space.slots))
                self._shown |= named
            else:
                what = "who approves a call may differ" if hold.startswith(ASKS) else "the rules differ on a call"
                self._doubt([*pair.strict.untranslated, *pair.lax.untranslated, f"{what}, but {result}"][0])
            causes = {name: term for name, term in causes.items() if name not in named}

    def _probe(self) -> None:
        """Calls that only the strict policy's types refuse lie outside the space, so some are tried."""
        pair, action = self._pair, self._pair.way.action
        unchecked, inputs = list(pair.unchecked()), [side.policy.input_of(action) for side in (pair.strict, pair.lax)]
        retyped = inputs[0] != inputs[1] and all(action in side.policy.tools for side in (pair.strict, pair.lax))
        if not (unchecked or retyped or pair.misread()):
            return
        for hold in (STOPPED, DENIED):
            passes = self._terms.no(pair.lax.holds(hold))
            if model := self._terms.model(passes, self._space.valid, prefer=self._space.wishes()):
                call = witness_of(self._space, model)
                edits = [(path[1:], value) for path in unchecked for value in (*_ODD_VALUES, ...)]
                edits += islice(_edits(self._space.shape.fields["input"], ()), _MAX_PROBES)
                for values in (call.values, *(_edited(call.values, *edit) for edit in edits)):
                    if isinstance(result := self._confirm(replace(call, values=values), pair.way, hold), Example):
                        self._gaps.examples.append(result)
                        return
        for path in unchecked:
            self._doubt(f"only one policy denies a value of an odd type in `{spell(path)}`")

    def _doubt(self, text: str) -> None:
        self._gaps.doubts.append(f"On `{self._pair.way.action}`, {text}.")


def _edits(shape: Shape, path: Path) -> Iterator[tuple[Path, Any]]:
    yield (*path, OTHER_KEY), 1
    for name, inner in shape.fields.items():
        items = [[choice] for choice in (inner.item and inner.item.choices) or ()]
        yield from (((*path, name), value) for value in (..., *(inner.choices or _ODD_VALUES), *items))
        if inner.kind == "record":
            yield from _edits(inner, (*path, name))


def _edited(values: dict[str, Any], path: Path, value: Any) -> dict[str, Any]:
    """With `...`, the field is left out."""
    holder = result = deepcopy(values)
    for name in path[:-1]:
        if not isinstance(holder.get(name), dict):
            holder[name] = {}
        holder = holder[name]
    if path and value is ...:
        holder.pop(path[-1], None)
    elif path:
        holder[path[-1]] = value
    return result
