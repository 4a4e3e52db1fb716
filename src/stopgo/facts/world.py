"""All that a route can learn from outside. Each read is recorded with its source and time."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

from stopgo.core.counting import Tally
from stopgo.core.errors import Unknown
from stopgo.core.plain import plain
from stopgo.core.values import Action, Outcome
from stopgo.facts.files import Files
from stopgo.facts.place import Place
from stopgo.facts.windows import Across, Period, Window

if TYPE_CHECKING:
    from stopgo.facts.origin.sightings import Origin

T = TypeVar("T")


@dataclass(frozen=True)
class PastCall:
    """An earlier call of this run that was let through. One still in flight has an unknown outcome."""

    tool: str
    arguments: dict[str, Any]
    outcome: Outcome
    result: Any


class Sources(Protocol):
    """What a `World` reads through. The gate implements it. Each method raises `Unknown` when it has no answer."""

    principal: str
    task: dict[str, Any]

    @property
    def place(self) -> Place: ...
    def lookup(self, tool: str, arguments: dict[str, Any]) -> Any: ...
    def now(self) -> datetime: ...
    def tally(self, action: str, field: str | None, key: dict[str, Any], window: Window) -> Tally: ...
    def calls(self, tool: str | None) -> list[PastCall]: ...
    def actions(self, name: str) -> list[Any]: ...
    def recorded(self) -> list[tuple[str, Action]]: ...
    def user_messages(self) -> list[str]: ...
    def files(self) -> Files: ...
    def origin(self, value: str | int | Decimal) -> "Origin": ...
    def has_read(self) -> set[str]: ...
    def carries(self, text: str) -> set[str]: ...
    def was_sent_to(self, value: str) -> bool: ...
    def detect(self, text: str) -> set[str]: ...


class World:
    """A route's access to everything outside the call: lookups, the clock, files, history and provenance."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.history = History(sources)

    def lookup(self, tool: str, /, **arguments: Any) -> Any:
        """Call a tool that is declared under `[lookups]`. Gives JSON parsed, text as it is, None if not found."""
        return self._sources.lookup(tool, plain(arguments))

    @property
    def now(self) -> datetime:
        """The time of the call, in the policy's time zone."""
        return self._sources.now()

    @property
    def today(self) -> date:
        return self.now.date()

    @property
    def files(self) -> Files:
        """The workspace. Unknown in a replay."""
        return self._sources.files()

    def origin(self, value: str | int | Decimal, /) -> "Origin":
        """Who gave the value: `user`, a `trusted` field, `untrusted` text, or `nowhere`."""
        if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
            raise TypeError(f"origin() takes one str, int or Decimal, not a {type(value).__name__}.")
        return self._sources.origin(value)

    @property
    def has_read(self) -> set[str]:
        """The labels of what the run has read so far: `trusted`, `untrusted` and `confidential`."""
        return self._sources.has_read()

    def carries(self, text: str, /) -> set[str]:
        """Which of `untrusted` and `confidential` label a source whose passages or identifiers are in the text."""
        return self._sources.carries(text)

    def detect(self, text: str, /) -> set[str]:
        """The kinds that the text holds, of `secret`, `card`, `iban`, `national_id` and those under `[patterns]`."""
        if not isinstance(text, str):
            raise TypeError(f"detect() takes a str, not a {type(text).__name__}.")
        return self._sources.detect(text)

    def _recorded(self) -> list[tuple[str, Action]]:
        return self._sources.recorded()

    def _was_sent_to(self, value: str) -> bool:
        return self._sources.was_sent_to(value)

    @property
    def place(self) -> Place:
        return self._sources.place

    @property
    def principal(self) -> str:
        return self._sources.principal

    @property
    def task(self) -> Mapping[str, Any]:
        """The values that the operator gave this run."""
        return _Task(plain(self._sources.task))


class History:
    """Earlier calls. `action` is an action class or a tool's name, and `where` gives values to agree on."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def count(
        self,
        action: type | str,
        /,
        *,
        where: Mapping[str, Any] | None = None,
        within: timedelta | None = None,
        per: Period | None = None,
        across: Across = "all",
    ) -> int:
        """How many succeeded, are in flight, or ended unknown."""
        return self._tally(action, None, where, Window(within, per, across)).count

    def total(
        self,
        action: type | str,
        field: str,
        /,
        *,
        where: Mapping[str, Any] | None = None,
        within: timedelta | None = None,
        per: Period | None = None,
        across: Across = "all",
    ) -> Decimal:
        """The sum of `field` over the calls that `count` counts. A negative amount counts as zero."""
        total = self._tally(action, field, where, Window(within, per, across)).total
        if total is None:
            raise Unknown(f"an earlier call's `{field}` is not known")
        return total

    def succeeded(
        self,
        action: type | str,
        /,
        *,
        where: Mapping[str, Any] | None = None,
        within: timedelta | None = None,
        per: Period | None = None,
        across: Across = "run",
    ) -> bool:
        """Whether one is known to have succeeded. For prerequisites."""
        return self._tally(action, None, where, Window(within, per, across)).successes > 0

    def calls(self, tool: str | None = None) -> list[PastCall]:
        """This run's earlier calls, oldest first."""
        return self._sources.calls(tool)

    def actions(self, action: type[T], /) -> list[T]:
        """This run's earlier actions of one class that succeeded, with their facts as they were then."""
        return self._sources.actions(action.__name__)

    @property
    def user_messages(self) -> list[str]:
        """What the user has said in this run. Unknown on a host that does not show it."""
        return self._sources.user_messages()

    def _tally(self, action: type | str, field: str | None, where: Mapping[str, Any] | None, window: Window) -> Tally:
        name = action if isinstance(action, str) else action.__name__
        return self._sources.tally(name, field, plain(where or {}), window)


class _Task(dict[str, Any]):
    """The task's values. Reading one that was not given raises `Unknown`."""

    def __missing__(self, name: str) -> NoReturn:
        raise Unknown(f"the run's task has no `{name}`")
