"""Reads the properties of whole runs from `invariants/*.toml`."""

import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct

from stopgo.authoring.proofs.invariants import files_in
from stopgo.core.errors import did_you_mean
from stopgo.core.shapes import Shape
from stopgo.facts.windows import Across, Period, Window
from stopgo.policy.compiled import Policy
from stopgo.policy.problems import raise_any
from stopgo.policy.toml import TomlFile

MAX_CALLS = 12


class Property(Struct, frozen=True):
    """One `[[sequence]]`: a ceiling (`at_most`) or a prerequisite (`only_after`) that every sequence must keep."""

    name: str
    action: str
    by: list[str] = []
    calls: Annotated[int, Meta(ge=1, le=MAX_CALLS)] = 4
    per: Period | None = None
    within: str | None = None
    across: Across = "all"
    total: str | None = None
    at_most: Decimal | None = None
    negative: Literal["counts", "ignored"] = "counts"
    only_after: str | None = None

    def __post_init__(self) -> None:
        if (self.at_most is None) == (self.only_after is None) or (self.only_after and self.total):
            raise ValueError("give `at_most`, with `total` for a sum, or else `only_after`")
        if self.at_most is not None and not (self.at_most.is_finite() and 0 <= self.at_most < 10**14):
            raise ValueError("`at_most` must be a number from 0 up")
        _ = self.window  # Raises if `within` cannot be read.

    @property
    def window(self) -> Window:
        found = re.fullmatch(r"(\d{1,6})([mhd])", self.within or "")
        if self.within is not None and not found:
            raise ValueError('`within` is a whole number and m, h or d, such as "24h"')
        length = found and timedelta(minutes=int(found[1]) * {"m": 1, "h": 60, "d": 1440}[found[2]])
        return Window(length, self.per, self.across)


class _File(Struct, frozen=True):
    """One TOML file in invariants/."""

    sequence: list[Property]


def read_properties(policy: Policy) -> list[Property]:
    properties = []
    for name, text in files_in(policy.source, ".toml"):
        toml = TomlFile(name, text)
        found = toml.read(_File).sequence
        raise_any(toml.problem(("sequence", n), text) for n, each in enumerate(found) for text in _check(policy, each))
        properties += found
    return properties


def fields_of(policy: Policy, action: str) -> dict[str, Shape]:
    if action in policy.actions:
        return policy.actions[action].shape.fields
    return policy.context_of(action).fields["input"].fields


def _check(policy: Policy, each: Property) -> Iterator[str]:
    for action in filter(None, (each.action, each.only_after)):
        if action not in policy.actions and action not in policy.tools:
            yield f"There is no tool or action `{action}`.{did_you_mean(action, policy.contexts)}"
            continue
        fields = fields_of(policy, action)
        for name in (name for name in (*each.by, *filter(None, [each.total])) if name not in fields):
            yield f"`{action}` has no `{name}`.{did_you_mean(name, fields)}"
        if each.total in fields and fields[each.total].kind not in ("long", "decimal"):
            yield f"`{each.total}` is not a number."
