"""Wraps cvc5 in the few operations that the translation needs. Constants are folded, to keep formulas small."""

from collections.abc import Iterable, Sequence
from typing import Any

from stopgo.core.errors import StopgoError

try:
    import cvc5
except ImportError:
    raise StopgoError('Proofs need the solver. In the checkout, run: pip install ".[proofs]"') from None

Term = Any
Sort = Any
_LAST_CHARACTER = 0x2FFFF
_MOST_TO_TRIM = 20


class Undecided(Exception):
    """The question cannot be translated, or the solver gave up. This must never be taken for a proof."""


class Model:
    """The values that the solver found for the variables."""

    def __init__(self, solver: Any) -> None:
        self._solver = solver

    def value(self, term: Term) -> Any:
        return _python(self._solver.getValue(term))

    def fixed(self, term: Term) -> Term:
        """The fact that the term has the value which it has here."""
        return term.eqTerm(self._solver.getValue(term))


class Terms:
    """Builds terms, and puts questions to the solver. Each question may take `seconds`."""

    def __init__(self, seconds: float = 10.0) -> None:
        self.manager = cvc5.TermManager()
        self.true, self.false = self.manager.mkTrue(), self.manager.mkFalse()
        self.booleans, self.integers = self.manager.getBooleanSort(), self.manager.getIntegerSort()
        self.strings = self.manager.getStringSort()
        self._seconds = seconds

    def __call__(self, kind: str, *parts: Term) -> Term:
        return self.manager.mkTerm(getattr(cvc5.Kind, kind), *parts)

    def variable(self, sort: Sort, name: str = "v") -> Term:
        return self.manager.mkConst(sort, name.encode("ascii", "replace").decode())

    def constant(self, value: bool | int | str) -> Term:
        if isinstance(value, bool):
            return self.true if value else self.false
        if isinstance(value, int):
            return self.manager.mkInteger(str(value))
        if any(ord(character) > _LAST_CHARACTER for character in value):
            raise Undecided("a string holds a character that the solver does not have")
        return self.manager.mkString("".join(f"\\u{{{ord(character):x}}}" for character in value), True)

    def all(self, *parts: Term) -> Term:
        return self._joined("AND", parts, self.true, self.false)

    def any(self, *parts: Term) -> Term:
        return self._joined("OR", parts, self.false, self.true)

    def no(self, part: Term) -> Term:
        if part == self.true:
            return self.false
        return self.true if part == self.false else self("NOT", part)

    def implies(self, one: Term, other: Term) -> Term:
        return self.any(self.no(one), other)

    def equal(self, one: Term, other: Term) -> Term:
        if one.isStringValue() and other.isStringValue():
            return self.constant(bool(one == other))
        return self.true if one == other else self("EQUAL", one, other)

    def choose(self, test: Term, then: Term, otherwise: Term) -> Term:
        if test == self.true or then == otherwise:
            return then
        return otherwise if test == self.false else self("ITE", test, then, otherwise)

    def between(self, low: int, term: Term, high: int) -> Term:
        return self.all(self("LEQ", self.constant(low), term), self("LEQ", term, self.constant(high)))

    def sum(self, parts: Sequence[Term]) -> Term:
        return self("ADD", self.constant(0), self.constant(0), *parts)

    def set_of(self, sort: Sort, items: Iterable[Term] = ()) -> Term:
        result = self.manager.mkEmptySet(self.manager.mkSetSort(sort))
        for item in items:
            result = self("SET_UNION", result, self("SET_SINGLETON", item))
        return result

    def model(self, *facts: Term, prefer: Sequence[Term] = ()) -> Model | None:
        """Values that make all the facts true, or None if there are none. Each of `prefer` is kept if it can be."""
        if self.all(*facts) == self.false:
            return None
        solver = self._solver(facts)
        if not self._is_satisfiable(solver):
            return None
        kept: list[Term] = []
        for preference in prefer:
            if solver.checkSatAssuming(*kept, preference).isSat():
                kept.append(preference)
        if prefer and not self._is_satisfiable(solver, *kept):
            raise Undecided("the solver gave two answers")
        return Model(solver)

    def needed(self, facts: Sequence[Term], named: dict[str, Term]) -> list[str]:
        """A small unsatisfiable core: some of the `named` facts that together contradict `facts`."""
        solver = self._solver(facts, "produce-unsat-assumptions")
        marks = {self.variable(self.booleans): name for name in named}
        for mark, name in marks.items():
            solver.assertFormula(self.implies(mark, named[name]))
        if self._is_satisfiable(solver, *marks):
            raise Undecided("the solver gave two answers")
        kept = sorted(solver.getUnsatAssumptions() if marks else [], key=marks.__getitem__)
        for mark in kept[:_MOST_TO_TRIM]:
            others = [each for each in kept if each != mark]
            if (solver.checkSatAssuming(*others) if others else solver.checkSat()).isUnsat():
                kept = others
        return [marks[mark] for mark in kept]

    def _solver(self, facts: Iterable[Term], *options: str) -> Any:
        solver = cvc5.Solver(self.manager)
        for option in ("produce-models", "incremental", *options):
            solver.setOption(option, "true")
        solver.setOption("tlimit-per", str(max(1, int(self._seconds * 1000))))
        solver.setLogic("ALL")
        for fact in facts:
            solver.assertFormula(fact)
        return solver

    def _is_satisfiable(self, solver: Any, *assumed: Term) -> bool:
        try:
            result = solver.checkSatAssuming(*assumed) if assumed else solver.checkSat()
        except RuntimeError as error:
            raise Undecided(f"the solver failed: {error}") from None
        if result.isSat() or result.isUnsat():
            return bool(result.isSat())
        timed_out = result.getUnknownExplanation() == cvc5.UnknownExplanation.TIMEOUT
        raise Undecided(f"the solver had no answer in {self._seconds:g} s" if timed_out else "the solver gave up")

    def _joined(self, kind: str, parts: Sequence[Term], neutral: Term, deciding: Term) -> Term:
        kept = list(dict.fromkeys(part for part in parts if part != neutral))
        if deciding in kept:
            return deciding
        if not kept:
            return neutral
        return kept[0] if len(kept) == 1 else self(kind, *kept)


def _python(value: Term) -> Any:
    if value.isBooleanValue():
        return value.getBooleanValue()
    if value.isIntegerValue():
        return value.getIntegerValue()
    if value.isStringValue():
        return value.getStringValue()
    if value.isSetValue():
        return [_python(item) for item in sorted(value.getSetValue(), key=str)]
    if value.isTupleValue():
        return tuple(map(_python, value.getTupleValue()))
    raise Undecided("the solver's example cannot be read")
