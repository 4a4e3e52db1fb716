"""A plain Python function as a tool: its schema, and its arguments as they are judged."""

import copy
import inspect
from collections.abc import Callable, Collection
from typing import Any, get_type_hints

from msgspec.structs import replace

from stopgo.core.annotations import schema_of
from stopgo.core.errors import StopgoError
from stopgo.core.jsonio import BadJson
from stopgo.core.plain import plain
from stopgo.core.values import Call, Result
from stopgo.policy.success import result_from_text
from stopgo.policy.tools import FUNCTION_MARK, Tool, tool_from


class Function:
    """Describes a Python function as a tool, and turns its arguments into a call."""

    def __init__(self, function: Callable[..., Any], name: str | None, ignore: Collection[str]) -> None:
        self.name = name or function.__name__
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise StopgoError(f"`{self.name}` is a generator, so it would run after its outcome. Return a list.")
        self._signature = inspect.signature(function)
        names = list(self._signature.parameters)
        if unknown := set(ignore) - set(names):
            raise StopgoError(f"`{self.name}` has no parameter `{min(unknown)}` to ignore.")
        self._ignored = {*ignore, *({"self", "cls"} & set(names[:1]))}
        self.tool = self._describe(function)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call, inspect.BoundArguments]:
        """The call to judge, and the arguments to run with: a copy that nobody can change in between."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        judged: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            if name in self._ignored:
                continue
            try:
                plain(value)
            except BadJson:
                return Call(self.name, {name: value}), bound  # The gate denies it, and says why.
            bound.arguments[name] = value = copy.deepcopy(value)
            spread = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            judged = {**value, **judged} if spread else {**judged, name: value}
        return Call(self.name, judged), bound

    def _describe(self, function: Callable[..., Any]) -> Tool:
        try:
            hints = get_type_hints(function)
        except NameError as error:
            raise StopgoError(
                f"The annotations of `{self.name}` cannot be read: {error}. Import it at the top."
            ) from None
        properties = {}
        required = []
        is_open = False
        for name, parameter in self._signature.parameters.items():
            schema = schema_of(hints.get(name, Any))
            if name in self._ignored:
                continue
            if parameter.kind is parameter.VAR_KEYWORD:
                is_open = True
            elif parameter.kind is parameter.VAR_POSITIONAL:
                properties[name] = {"type": "array", "items": schema}
            else:
                properties[name] = schema | _default_of(parameter)
                if parameter.default is parameter.empty:
                    required.append(name)
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": is_open}
        tool = tool_from({"inputSchema": schema})
        return replace(tool, schema={**tool.schema, FUNCTION_MARK: True})


def _default_of(parameter: inspect.Parameter) -> dict[str, Any]:
    try:
        return {} if parameter.default is parameter.empty else {"default": plain(parameter.default)}
    except BadJson:
        return {}


def result_from(value: Any) -> Result:
    """What a function returned, as the ledger can hold it."""
    if isinstance(value, str):
        return result_from_text(value)
    try:
        return Result(plain(value))
    except BadJson:
        return Result(f"<{type(value).__name__}>")
