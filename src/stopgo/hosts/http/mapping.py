"""Maps an AuthZEN request to a tool call. A request that could be read in two ways is refused."""

from collections.abc import Container

from stopgo.core import jsonio
from stopgo.core.values import Call
from stopgo.hosts.http.messages import Problem, optional_at, text_at
from stopgo.hosts.mcp.wire import Json
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import METHODS

_REQUIRED = ("subject.type", "subject.id", "action.name", "resource.type", "resource.id")
_PROPERTIES = ("action.properties", "resource.properties")
_MCP_PREFIXES = ("tools/", "resources/", "prompts/", "completion/", "logging/", "tasks/", "subscriptions/", "server/")


def call_in(request: Json, policy: Policy) -> tuple[Call, str | None]:
    """The call, and why it cannot be permitted, if it cannot."""
    _, _, action, kind, resource = (text_at(request, path) for path in _REQUIRED)
    if action == "tools/call" and kind != "tool":
        raise Problem(400, "With `tools/call`, `resource.type` must be `tool`.")
    if action != "tools/call" and kind == "tool" and resource != action:
        raise Problem(400, "`action.name` and `resource.id` name different tools. Make the first `tools/call`.")
    tool = resource if kind == "tool" else action
    is_method = tool in METHODS or (kind != "tool" and (tool == "initialize" or tool.startswith(_MCP_PREFIXES)))
    context = policy.contexts.get(tool)
    # With no list of tools, the rules still tell which names matter.
    names = (context.fields.get("input") if context else None) or policy.input_of(tool)
    return Call(tool, _arguments(request, names.fields)), "only tool calls are evaluated" if is_method else None


def _arguments(request: Json, parameters: Container[str]) -> Json:
    places = [f"{holder}.arguments" for holder in ("context", *_PROPERTIES)]
    whole = {place: found for place in places if (found := optional_at(request, place, dict)) is not None}
    if len({jsonio.canonical(found) for found in whole.values()}) > 1:
        raise Problem(400, f"The arguments differ between `{'` and `'.join(whole)}`.")
    arguments: Json = dict(next(iter(whole.values()), {}))
    for place in _PROPERTIES:
        for name, value in (optional_at(request, place, dict) or {}).items():
            if name == "arguments":
                continue
            if not whole:
                arguments.setdefault(name, value)
            if name in arguments:
                differs = jsonio.canonical(arguments[name]) != jsonio.canonical(value)
            else:
                differs = name in parameters  # Any other describes the action or the resource.
            if differs:
                raise Problem(400, f"`{place}.{name[:80]}` conflicts with the arguments given elsewhere.")
    return arguments
