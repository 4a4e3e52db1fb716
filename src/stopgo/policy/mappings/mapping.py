"""What a ready mapping consists of, and the helpers that all of them use."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any, ParamSpec, TypeVar

from stopgo.core import jsonio
from stopgo.core.errors import Unclear, Unknown
from stopgo.core.values import Call
from stopgo.facts.messages.service import Service
from stopgo.policy.config import ToolSettings

P = ParamSpec("P")
T = TypeVar("T")
Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Setup:
    """What a mapping is told about the policy that uses it."""

    agent: Sequence[str]
    """The agent's own addresses and user ids."""
    zone: tzinfo
    """The time zone of a time that has none."""

    @property
    def addresses(self) -> list[str]:
        return [name for name in self.agent if "@" in name]

    @property
    def user_ids(self) -> list[str]:
        return [name for name in self.agent if "@" not in name]

    def moment(self, text: str) -> datetime:
        parsed = datetime.fromisoformat(text)
        return parsed if parsed.tzinfo else parsed.replace(tzinfo=self.zone)


@dataclass(frozen=True)
class ServerMapping:
    """One server's services and settings. Tools are named as the server names them, with no prefix."""

    services: Sequence[Service]
    lookups: Sequence[str]
    """The tools that the services call for facts."""
    side_effects: Sequence[str] = ()
    """Those of `lookups` that change something."""
    reads: Sequence[str] = ()
    """Other tools that only read, where the server does not say so."""
    tools: Mapping[str, ToolSettings] = field(default_factory=dict)
    wrappers: Mapping[str, Callable[[Arguments], list[Call]]] = field(default_factory=dict)
    """For a tool that carries other calls, the function that gives them."""
    dispatcher: str | None = None
    """A wrapper that runs tools which the server then does not list."""
    default_account: Mapping[str, str] = field(default_factory=dict)
    """The arguments that every lookup needs to pick the agent's account."""


def reads_result(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that reads a server's answer: an answer of another form is `Unknown`."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise Unknown("the server's answer has a form that its mapping does not know") from error

    return checked


def required(names: Iterable[str], what: str) -> list[str]:
    """The agent's own accounts. With none, everything that it wrote would pass for someone else's."""
    if not (found := list(names)):
        raise Unknown(f"the agent's {what} is not under `agent` in [directory]")
    return found


def decoded(value: Any, name: str) -> Any:
    """An argument that a server takes either as JSON text or as the value itself."""
    if not isinstance(value, str):
        return value
    try:
        return jsonio.loads(value) if value.strip() else None
    except jsonio.BadJson:
        raise Unclear(f"`{name}` is not valid JSON.") from None


def object_in(value: Any, name: str) -> dict[str, Any]:
    found = decoded(value, name)
    if not isinstance(found, dict | None):
        raise Unclear(f"`{name}` must be an object.")
    return dict(found or {})


def list_in(value: Any, name: str) -> list[Any]:
    found = decoded(value, name)
    if not isinstance(found, list | None):
        raise Unclear(f"`{name}` must be a list.")
    return list(found or ())


def any_of(*names: str) -> Callable[[Arguments], bool]:
    """A test of whether a call gives one of these arguments."""
    return lambda arguments: any(arguments.get(name) for name in names)


def quoted_words(phrase: str) -> str:
    """A query for posts with all the words. Each is quoted, so that none is read as an operator."""
    return " ".join(f'"{word}"' for word in phrase.replace('"', " ").replace("\\", " ").split())
