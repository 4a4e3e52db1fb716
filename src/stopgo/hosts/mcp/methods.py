"""The methods that an agent may use. Any other gets an error, and reaches no server."""

from collections.abc import Callable

from stopgo.gate.engine import Engine
from stopgo.gate.request import RunContext
from stopgo.hosts.mcp import report_tool
from stopgo.hosts.mcp.calls import GatewayCalls
from stopgo.hosts.mcp.connection import PendingRequest
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import JUDGED_METHODS
from stopgo.hosts.mcp.wire import Json, RpcError

_LISTS = {
    "resources/list": ("resources", "resources", "resources/read"),
    "resources/templates/list": ("resources", "resourceTemplates", "resources/read"),
    "prompts/list": ("prompts", "prompts", "prompts/get"),
}
"""Each list's capability, its key, and the action without which the list is of no use."""
_TASKS = ("tasks/get", "tasks/result", "tasks/update", "tasks/cancel", "tasks/list")
CACHEABLE = ("tools/list", "resources/read", *_LISTS)

Method = Callable[[str, Json, PendingRequest], Json]


class Methods:
    """Maps each MCP method that the gateway supports to its handler."""

    def __init__(
        self, engine: Engine, run_context: RunContext, servers: Servers, calls: GatewayCalls, listen: Method
    ) -> None:
        self._engine = engine
        self._servers = servers
        self._run_context = run_context
        self._calls = calls
        self.by_name: dict[str, Method] = {
            **dict.fromkeys(JUDGED_METHODS, calls.call),
            **dict.fromkeys(_TASKS, calls.task),
            **dict.fromkeys(_LISTS, self._list),
            "tools/call": self._call_tool,
            "tools/list": self._list_tools,
            "logging/setLevel": self._set_level,
            "resources/unsubscribe": self._unsubscribe,
            "subscriptions/listen": listen,
        }

    def _list_tools(self, method: str, params: Json, pending: PendingRequest) -> Json:
        self._servers.refresh_all()
        tools = self._servers.tools()
        definitions = self._servers.definitions()
        offered = (
            name for name, tool in tools.items() if self._engine.is_offered(self._run_context, name, tool.server)
        )
        shown = {name: definitions[name] for name in offered if name in definitions}
        policy = self._engine.policy.current()
        own = report_tool.names(policy)
        if report_tool.NAME in own:
            shown[report_tool.NAME] = report_tool.definition(policy, shown.keys() - set(own))
        if report_tool.DUTIES in own:
            shown[report_tool.DUTIES] = report_tool.DUTIES_DEFINITION
        return {"tools": list(shown.values())}

    def _call_tool(self, method: str, params: Json, pending: PendingRequest) -> Json:
        name = params.get("name")
        if name == report_tool.NAME and report_tool.is_offered(self._engine.policy.current()):
            return report_tool.call(self._engine, self._run_context, params.get("arguments"))
        if name == report_tool.DUTIES and name in report_tool.names(self._engine.policy.current()):
            return report_tool.call_duties(self._engine, self._run_context)
        return self._calls.call(method, params, pending)

    def _list(self, method: str, params: Json, pending: PendingRequest) -> Json:
        capability, key, action = _LISTS[method]
        items = []
        for upstream in self._servers.having(capability):
            if not self._engine.is_offered(self._run_context, action, upstream.name):
                continue
            try:
                self._servers.refresh(upstream)
                listed = upstream.list_all(method, key, pending)
            except (RpcError, ServerError):
                if len(self._servers.all) == 1:
                    raise
                continue
            for item in listed:
                renamed = {"name": self._servers.public_name(upstream, str(item.get("name")))}
                items.append(item | renamed if key == "prompts" else item)
        return {key: items}

    def _set_level(self, method: str, params: Json, pending: PendingRequest) -> Json:
        for upstream in self._servers.having("logging"):
            upstream.request(method, {"level": params.get("level")}, pending)
        return {}

    def _unsubscribe(self, method: str, params: Json, pending: PendingRequest) -> Json:
        uri = str(params.get("uri"))
        return self._servers.owner_of(uri).request(method, {"uri": uri}, pending)
