"""The methods that an agent may use. Any other gets an error, and reaches no server."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress

from stopgo.core.values import Call, Outcome, Result
from stopgo.gate.engine import Engine
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.calls import Calls
from stopgo.hosts.mcp.connection import Flight
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import Upstream
from stopgo.hosts.mcp.wire import Json, RpcError

_LISTS = {
    "resources/list": ("resources", "resources", "resources/read"),
    "resources/templates/list": ("resources", "resourceTemplates", "resources/read"),
    "prompts/list": ("prompts", "prompts", "prompts/get"),
}
"""Each list's capability, its key, and the action without which the list is of no use."""
_JUDGED = ("tools/call", "resources/read", "resources/subscribe", "prompts/get", "completion/complete")
_TASKS = ("tasks/get", "tasks/result", "tasks/update", "tasks/cancel", "tasks/list")
CACHEABLE = ("tools/list", "resources/read", *_LISTS)

Method = Callable[[str, Json, Flight], Json]


class Methods:
    def __init__(self, engine: Engine, principal: str, servers: Servers, calls: Calls) -> None:
        self._engine, self._principal, self._servers, self._calls = engine, principal, servers, calls
        self.by_name: dict[str, Method] = {
            **dict.fromkeys(_JUDGED, calls.call),
            **dict.fromkeys(_TASKS, calls.task),
            **dict.fromkeys(_LISTS, self._list),
            "tools/list": self._list_tools,
            "logging/setLevel": self._set_level,
            "resources/unsubscribe": self._unsubscribe,
            "subscriptions/listen": self._listen,
        }

    def _list_tools(self, method: str, params: Json, flight: Flight) -> Json:
        self._servers.refresh_all()
        tools, definitions = self._servers.tools(), self._servers.definitions()
        offered = (name for name, tool in tools.items() if self._engine.is_offered(self._principal, name, tool.server))
        return {"tools": [definitions[name] for name in offered if name in definitions]}

    def _list(self, method: str, params: Json, flight: Flight) -> Json:
        capability, key, action = _LISTS[method]
        items = []
        for upstream in self._servers.having(capability):
            if not self._engine.is_offered(self._principal, action, upstream.name):
                continue
            try:
                self._servers.refresh(upstream)
                listed = upstream.list_all(method, key, flight)
            except (RpcError, ServerError):
                if len(self._servers.all) == 1:
                    raise
                continue
            for item in listed:
                renamed = {"name": self._servers.public_name(upstream, str(item.get("name")))}
                items.append(item | renamed if key == "prompts" else item)
        return {key: items}

    def _set_level(self, method: str, params: Json, flight: Flight) -> Json:
        for upstream in self._servers.having("logging"):
            upstream.request(method, {"level": params.get("level")}, flight)
        return {}

    def _unsubscribe(self, method: str, params: Json, flight: Flight) -> Json:
        uri = str(params.get("uri"))
        return self._servers.owner_of(uri).request(method, {"uri": uri}, flight)

    def _listen(self, method: str, params: Json, flight: Flight) -> Json:
        wanted = wire.object_at(params, "notifications")
        uris = wanted.get("resourceSubscriptions") or []
        if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
            raise RpcError(wire.INVALID_PARAMS, "`resourceSubscriptions` must be a list of strings.")
        owners = {uri: self._servers.owner_of(uri) for uri in uris}
        for uri, owner in owners.items():
            decision = self._calls.decide(Call("resources/subscribe", {"uri": uri}), owner.name, flight)
            decision.enforce()
            self._calls.finish(decision, Result("Passed to the server."), Outcome.UNKNOWN)
        lists = {
            key: True for key in ("toolsListChanged", "promptsListChanged", "resourcesListChanged") if wanted.get(key)
        }

        def listen(upstream: Upstream) -> Json:
            own = [uri for uri, owner in owners.items() if owner is upstream]
            notifications = lists | ({"resourceSubscriptions": own} if own else {})
            return upstream.request(
                method, {"notifications": notifications, "_meta": params.get("_meta", {})}, flight, math.inf
            )

        def listen_aside(upstream: Upstream) -> None:
            with suppress(RpcError, ServerError):
                listen(upstream)

        for other in self._servers.all[1:]:
            threading.Thread(target=listen_aside, args=(other,), daemon=True).start()
        result = listen(self._servers.all[0])
        return {**result, "_meta": {wire.SUBSCRIPTION_KEY: flight.id}}
