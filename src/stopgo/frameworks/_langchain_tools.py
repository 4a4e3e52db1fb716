"""Validates a LangChain tool call once, so that the values that are judged are the objects that the tool gets."""

import copy
import functools
from typing import Any

from langchain_core.tools import BaseTool, Tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode, _get_all_injected_args

from stopgo.core.errors import StopgoError
from stopgo.core.values import Call
from stopgo.frameworks._arguments import aliased, judged, problem_in
from stopgo.frameworks._packages import private

PACKAGE = "langchain"
_PINNED = ("_run", "_arun", "_parse_input", "_to_args_and_kwargs")


def schema_of(tool: BaseTool) -> dict[str, Any]:
    schema = tool.args_schema if isinstance(tool.args_schema, dict) else None
    return schema or dict(convert_to_openai_tool(tool)["function"].get("parameters", {}))


class Prepared:
    """A tool call whose arguments are validated, ready to be judged and then run."""

    def __init__(self, request: ToolCallRequest, properties: Any) -> None:
        self._request = request
        self._sent = copy.deepcopy(request.tool_call["args"])
        self._values: Any = copy.deepcopy(self._sent)
        self._injected: set[str] = set()
        self.call = Call(request.tool.name if request.tool else request.tool_call["name"])
        self.parse_error: str | None = None
        self.started = False
        # Check that LangChain still has these methods. If it did not, replacing them in `pinned` would do nothing.
        for name in _PINNED if request.tool else ():
            private(PACKAGE, request.tool, name)
        try:
            self.call = Call(self.call.tool, judged(self._validate(request.tool, properties)))
        except Exception as error:
            self.parse_error = problem_in(error)

    def pinned(self) -> ToolCallRequest:
        """The request to hand on. Its tool runs once, on what was judged, whatever middleware comes next."""
        tool, values = self._request.tool, self._values
        if tool is None:
            return self._request.override(tool_call={**self._request.tool_call, "args": values})
        pinned = tool.model_copy()

        def to_arguments(given: dict[str, Any], call_id: str | None) -> Any:
            if self.started or self._own(given) != self._own(self._sent):
                raise StopgoError("A middleware changed or repeated a call after it was judged. List Guard last.")
            self.started = True
            return type(tool)._to_args_and_kwargs(pinned, given, call_id)

        # `_run` stays bound to the original, which may keep state.
        parts = {"_run": tool._run, "_arun": tool._arun, "_parse_input": lambda *_: values}
        vars(pinned).update(parts, _to_args_and_kwargs=to_arguments)
        return self._request.override(tool=pinned)

    def _validate(self, tool: BaseTool | None, properties: Any) -> Any:
        if tool is None:
            return self._values
        self._injected = {*_get_all_injected_args(tool).all_injected_keys, *tool._injected_args_keys}
        call = _injector()._inject_tool_args(
            {**self._request.tool_call, "args": self._values}, self._request.runtime, tool
        )
        self._values = tool._parse_input(dict(call["args"]), call["id"])
        own = self._own(self._values)
        if isinstance(tool, Tool) and tool.args_schema is None:  # It takes its one argument under any name.
            return dict(zip(properties, own.values(), strict=True))
        fields = getattr(tool.args_schema, "model_fields", {})
        return aliased(own, {name: field for name, field in fields.items() if name not in properties})

    def _own(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if name not in self._injected}


@functools.cache
def _injector() -> ToolNode:
    return ToolNode([])
