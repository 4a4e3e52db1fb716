"""Business actions: classes whose fields are the facts that rules read."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, NoReturn, TypeVar, cast, dataclass_transform

from stopgo.core.errors import Unknown
from stopgo.facts.declared import declare
from stopgo.facts.windows import Across, Period, Window

T = TypeVar("T")

PRIVATE = "stopgo:private"
Private = Annotated[T, PRIVATE]
"""A fact that rules and reviewers see, and the agent does not."""

_MARK = "__stopgo_action__"


@dataclass(frozen=True)
class Running:
    """How the gate computes a fact from history: a running total, a running count or a prerequisite."""

    field: str | None
    by: tuple[str, ...]
    window: Window
    after: str | None = None
    """For a prerequisite, the action or tool that must have succeeded."""


def running_total(
    field: str,
    *,
    by: str | Sequence[str] = (),
    within: timedelta | None = None,
    per: Period | None = None,
    across: Across = "all",
) -> Any:
    """A fact that sums `field` over this action and earlier ones that agree on `by`."""
    return _running(Running(field, _names(by), Window(within, per, across)))


def running_count(
    *, by: str | Sequence[str] = (), within: timedelta | None = None, per: Period | None = None, across: Across = "all"
) -> Any:
    """A fact that counts this action and earlier ones that agree on `by`."""
    return _running(Running(None, _names(by), Window(within, per, across)))


def succeeded_before(
    earlier: type | str,
    *,
    by: str | Sequence[str] = (),
    within: timedelta | None = None,
    per: Period | None = None,
    across: Across = "run",
) -> Any:
    """A fact that is true once an action or a tool's call that agrees on `by` is known to have succeeded."""
    name = earlier if isinstance(earlier, str) else earlier.__name__
    return _running(Running(None, _names(by), Window(within, per, across), name))


@dataclass_transform(frozen_default=True)
def action(cls: type[T]) -> type[T]:
    """Make a class an action. Its name is the Cedar action, and its fields are `context`."""
    made = dataclass(frozen=True)(cls)
    setattr(made, _MARK, True)
    declare(made)
    return made


def is_action(thing: object) -> bool:
    return isinstance(thing, type) and _MARK in vars(thing)


def running_facts(cls: Any) -> dict[str, Running]:
    return {field.name: field.metadata[_MARK] for field in dataclasses.fields(cls) if _MARK in field.metadata}


def maybe(compute: Callable[[], T]) -> T:
    """Compute one fact. If that raises `Unknown`, only this fact is unknown, and the route goes on."""
    try:
        return compute()
    except Unknown as unknown:
        return cast(T, Missing(unknown))


class Missing:
    """An unknown fact. Any use of it raises `Unknown`, so it cannot pass for false, zero or empty."""

    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown

    def _raise(self, *_: object) -> NoReturn:
        raise self.unknown

    __bool__ = __contains__ = __iter__ = __getitem__ = __len__ = __getattr__ = __str__ = __format__ = _raise
    __eq__ = __ne__ = __hash__ = __lt__ = __le__ = __gt__ = __ge__ = __int__ = __float__ = __neg__ = _raise
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _raise
    __and__ = __rand__ = __or__ = __ror__ = _raise


def _running(running: Running) -> Any:
    return dataclasses.field(default=None, init=False, metadata={_MARK: running})


def _names(by: str | Sequence[str]) -> tuple[str, ...]:
    return (by,) if isinstance(by, str) else tuple(by)
