"""Finds the calls that one policy lets through and another stops. `diff` asks this in both directions."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from stopgo.authoring.proofs.counterexample import Counterexample, witness_of
from stopgo.authoring.proofs.guarantees import OTHER_KEY
from stopgo.authoring.proofs.invariants import UNLISTED
from stopgo.authoring.proofs.pairing import ASKS, DENIED, STOPPED, Pair, RequestKind
from stopgo.authoring.proofs.terms import Term, Terms, Undecided
from stopgo.core.shapes import Path, Shape, spell
from stopgo.policy.compiled import Policy

_ODD_VALUES: tuple[Any, ...] = ("a", 1, True, [], ["a"], {}, None)
_MAX_PROBES = 300


@dataclass(frozen=True)
class GateAnswer:
    """What the real engine does with a request."""

    verdict: str
    rules: tuple[str, ...] = ()
    restrictions: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ChangedCall:
    """A call that the two policies treat differently, with the real engine's answer under each."""

    call: Counterexample
    by_hook: bool
    strict: GateAnswer
    lax: GateAnswer
    alone: bool = False
    """Judged by the tool's own rules only, because its routes stop any call that has no lookups and no history."""
    reads_clock: bool = False


@dataclass
class Differences:
    """Where the lax policy is looser than the strict one, and what could not be decided."""

    examples: list[ChangedCall] = field(default_factory=list)
    regrouped: list[ChangedCall] = field(default_factory=list)
    """Both defer these, and only the strict policy needs some group's approval."""
    doubts: list[str] = field(default_factory=list)


Confirm = Callable[[Counterexample, RequestKind, str], ChangedCall | str]
"""Replays a call under both policies. Gives an example if only the strict one has the restriction, or else why not."""


def differences_between(terms: Terms, strict: Policy, lax: Policy, confirm: Confirm) -> Differences:
    differences = Differences()
    for request_kind in _request_kinds(strict, lax):
        if request_kind.fingerprint(strict) == request_kind.fingerprint(lax):
            continue
        if request_kind.is_tool and not request_kind.is_judged(lax):  # The lax policy refuses the tool.
            continue
        try:
            _Search(Pair(terms, strict, lax, request_kind), confirm, differences).run()
        except (Undecided, RuntimeError) as error:
            differences.doubts.append(f"On `{request_kind.action}`, {error}.")
    differences.doubts = list(dict.fromkeys(differences.doubts))
    return differences


def _request_kinds(*policies: Policy) -> Iterator[RequestKind]:
    actions = {name for policy in policies for name in policy.actions}
    tools = {name for policy in policies for name in policy.contexts if name not in policy.actions} - {"*"}
    tools |= {f"{server}__{UNLISTED}" for policy in policies if not policy.typed for server in policy.config.servers}
    yield from (RequestKind(name, is_tool=False) for name in sorted(actions))
    for name in [*sorted(tools), UNLISTED]:
        listed = RequestKind(name, is_tool=True)
        hooked = RequestKind(name, is_tool=True, by_hook=True)
        yield listed
        if any(listed.is_judged(policy) != hooked.is_judged(policy) for policy in policies):
            yield hooked


class _Search:
    """Searches one action for calls that get past the lax policy and not past the strict one."""

    def __init__(self, pair: Pair, confirm: Confirm, differences: Differences) -> None:
        self._pair = pair
        self._confirm = confirm
        self._differences = differences
        self._terms = pair.space.terms
        self._space = pair.space
        self._shown: set[str] = set()

    def run(self) -> None:
        pair, terms = self._pair, self._terms
        found_before = len(self._differences.examples)
        if misread := pair.misread():
            self._doubt(f"the two policies give `{'`, `'.join(misread)}` different types")
        for restriction in pair.restrictions():
            self._find_examples(restriction, self._differences.examples)
        for restriction in pair.groups():
            both_defer = terms.all(pair.lax.imposes(STOPPED), terms.no(pair.strict.imposes(DENIED)))
            self._shown.clear()
            self._find_examples(restriction, self._differences.regrouped, both_defer)
        if (
            pair.request_kind.is_tool
            and pair.request_kind.is_judged(pair.strict.policy)
            and len(self._differences.examples) == found_before
        ):
            self._probe()

    def _find_examples(self, restriction: str, found: list[ChangedCall], *given: Term) -> None:
        """Find an example for each rule that imposes the restriction where the lax policy does not."""
        terms, pair = self._terms, self._pair
        causes = {name: term for name, term in pair.strict.causes(restriction).items() if name not in self._shown}
        escapes = terms.no(pair.lax.imposes(restriction))
        while model := terms.model(
            terms.any(*causes.values()), escapes, *given, self._space.valid, prefer=self._space.preferences()
        ):
            named = {name for name, term in causes.items() if model.value(term)}
            result = self._confirm(witness_of(self._space, model), pair.request_kind, restriction)
            if isinstance(result, ChangedCall):
                found.append(replace(result, reads_clock=("now",) in self._space.slots))
                self._shown |= named
            else:
                what = (
                    "who approves a call may differ" if restriction.startswith(ASKS) else "the rules differ on a call"
                )
                untranslated = [*pair.strict.untranslated, *pair.lax.untranslated]
                self._doubt(untranslated[0] if untranslated else f"{what}, but {result}")
            causes = {name: term for name, term in causes.items() if name not in named}

    def _probe(self) -> None:
        """The solver does not model a denial for a wrong type, so try some wrong values on the real engine."""
        pair, action = self._pair, self._pair.request_kind.action
        unchecked = list(pair.unchecked())
        inputs = [side.policy.input_of(action) for side in (pair.strict, pair.lax)]
        retyped = inputs[0] != inputs[1] and all(action in side.policy.tools for side in (pair.strict, pair.lax))
        if not (unchecked or retyped or pair.misread()):
            return
        if self._terms.model(self._terms.no(pair.lax.imposes(DENIED)), self._space.valid) is None:
            return  # The lax policy denies every call, whatever its types.
        for restriction in (STOPPED, DENIED):
            passes = self._terms.no(pair.lax.imposes(restriction))
            if model := self._terms.model(passes, self._space.valid, prefer=self._space.preferences()):
                call = witness_of(self._space, model)
                edits = [(path[1:], value) for path in unchecked for value in (*_ODD_VALUES, ...)]
                edits += islice(_edits(self._space.shape.fields["input"], ()), _MAX_PROBES)
                for values in (call.values, *(_edited(call.values, *edit) for edit in edits)):
                    if isinstance(
                        result := self._confirm(replace(call, values=values), pair.request_kind, restriction),
                        ChangedCall,
                    ):
                        self._differences.examples.append(result)
                        return
        for path in unchecked:
            self._doubt(f"only one policy denies a value of an odd type in `{spell(path)}`")

    def _doubt(self, text: str) -> None:
        self._differences.doubts.append(f"On `{self._pair.request_kind.action}`, {text}.")


def _edits(shape: Shape, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each place in the arguments, with a value to try there."""
    yield (*path, OTHER_KEY), 1
    for name, inner in shape.fields.items():
        items = [[choice] for choice in (inner.item and inner.item.choices) or ()]
        yield from (((*path, name), value) for value in (..., *(inner.choices or _ODD_VALUES), *items))
        if inner.kind == "record":
            yield from _edits(inner, (*path, name))


def _edited(values: dict[str, Any], path: Path, value: Any) -> dict[str, Any]:
    """A copy with one value changed. The value `...` removes the field."""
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
