"""The routes from sending tools to `Message`, and from a message to a policy's own actions."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Protocol, TypeVar

from stopgo.core.values import Call
from stopgo.facts.declared import declare
from stopgo.facts.messages.values import Message, Sends
from stopgo.facts.routes import route
from stopgo.facts.world import World

F = TypeVar("F", bound=Callable[..., Any])


class Sender(Protocol):
    """What the routes need from a service."""

    @property
    def tools(self) -> Collection[str]: ...

    def sends(self, call: Call) -> bool: ...

    def message(self, call: Call, world: World) -> Message: ...


def declare_sending(sender: Sender, sends: Sends, also: Iterable[str]) -> None:
    def message(call: Call, world: World, **_: Any) -> Message:
        return sender.message(call, world)

    # Make the mapped names parameters, so that they are checked at load. A misspelt `bcc` would read as empty.
    renames: Mapping[str, Any] = {f"mapped_{index}": name for index, name in enumerate([*sends.arguments, *also])}
    _set_parameters(message, "call", "world", *renames)
    declare(Message)
    route(sends.tool, **renames)(message)


def on_message(*services: Sender) -> Callable[[F], F]:
    """Run a route for each message that these services send. It may take `message`, `world` and `call`."""
    if not services or not all(hasattr(service, "tools") for service in services):
        raise TypeError("@on_message needs a Mail or a Chat: @on_message(mail, chat)")
    senders = {tool: service for service in services for tool in service.tools}

    def attach(function: F) -> F:
        wanted = inspect.signature(function).parameters
        if inspect.iscoroutinefunction(function) or wanted.keys() - {"message", "world", "call"}:
            raise TypeError(f"`{function.__name__}` must be a plain `def` that takes `message`, `world` or `call`.")

        @functools.wraps(function, updated=())
        def routed(call: Call, world: World) -> Any:
            if not senders[call.tool].sends(call):
                return None
            given = {"message": senders[call.tool].message(call, world), "world": world, "call": call}
            return function(**{name: given[name] for name in wanted})

        _set_parameters(routed, "call", "world")
        for tool in senders:
            route(tool)(routed)
        return function

    return attach


def _set_parameters(function: Any, *names: str) -> None:
    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    function.__signature__ = inspect.Signature(parameters)
