"""An index of actions by their fields, so that a duty is not compared with every action of the run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from stopgo.core import jsonio
from stopgo.core.counting import fields_of
from stopgo.core.values import Action
from stopgo.parsers.tokens import index_terms, search_terms


class Candidates:
    """Narrows the actions to those that may hold some values. `agrees` still decides."""

    def __init__(self, actions: Sequence[Action], names: Sequence[str]) -> None:
        self._all = range(len(actions))
        self._places: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for place, action in enumerate(actions):
            for name in set(names):
                for term in _held(fields_of(action).get(name)):
                    self._places[name, term].append(place)

    def holding(self, values: Mapping[str, Any]) -> Sequence[int]:
        """The positions of the actions that may hold the values, in order."""
        return min((self._narrowed(name, value) for name, value in values.items()), key=len, default=self._all)

    def _narrowed(self, name: str, value: Any) -> Sequence[int]:
        if isinstance(value, list):
            return min((self._narrowed(name, item) for item in value), key=len, default=self._all)
        terms = search_terms(value) if isinstance(value, str) or jsonio.is_number(value) else ()
        places = min((self._places.get((name, term), []) for term in terms), key=len, default=self._all)
        number = jsonio.numeral(value) if isinstance(value, str) else None
        # The text "5.0" is also the number 5.
        return places if number is None else sorted({*places, *self._narrowed(name, number)})


def _held(value: Any) -> set[str]:
    if isinstance(value, list):
        return set().union(*map(_held, value))
    if isinstance(value, str):
        return index_terms(value) | _held(jsonio.numeral(value))
    return search_terms(value) if jsonio.is_number(value) else set()
