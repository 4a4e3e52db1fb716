"""`subscriptions/listen`: one stream to the agent, made of one to each server."""

import math
import threading
from functools import partial

from stopgo.core.values import Call, Outcome, Result
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.callbacks import Send
from stopgo.hosts.mcp.calls import GatewayCalls
from stopgo.hosts.mcp.connection import PendingRequest
from stopgo.hosts.mcp.servers import Servers
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import START_SECONDS, Upstream
from stopgo.hosts.mcp.wire import Json, RpcError

MAX_HELD = 1000
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_TOOLS = "toolsListChanged"
_URIS = "resourceSubscriptions"
_LISTS = (_TOOLS, "promptsListChanged", "resourcesListChanged")


class Subscriptions:
    """Judges the agent's subscriptions, and merges the servers' streams for each."""

    def __init__(self, servers: Servers, calls: GatewayCalls, send: Send) -> None:
        self._servers = servers
        self._calls = calls
        self._send = send
        self._streams: set[_Stream] = set()

    def listen(self, method: str, params: Json, pending: PendingRequest) -> Json:
        """Ends when any server ends its part, so that the agent knows to subscribe again."""
        wanted = wire.object_at(params, "notifications")
        owners = self._permit(wanted.get(_URIS) or [], pending)
        lists: Json = {key: True for key in _LISTS if wanted.get(key)}
        # An edit of the policy can change the tools, whatever the servers offer.
        stream = _Stream(pending, self._send, set(self._servers.all), {_TOOLS: True} if _TOOLS in lists else {})
        parts = {each: PendingRequest(pending.id, partial(stream.heard, each)) for each in self._servers.all}
        self._streams.add(stream)
        try:
            for upstream, part in parts.items():
                own = [uri for uri, owner in owners.items() if owner is upstream]
                asked = {"notifications": lists | ({_URIS: own} if own else {}), "_meta": params.get("_meta", {})}
                threading.Thread(target=self._join, args=(stream, upstream, asked, part), daemon=True).start()
            stream.wait()
        finally:
            self._streams.discard(stream)
            for part in parts.values():
                part.cancel()
        return {"_meta": {wire.SUBSCRIPTION_KEY: pending.id}}

    def tools_changed(self) -> None:
        for stream in list(self._streams):
            if _TOOLS in stream.agreed:
                stream.heard(None, "notifications/tools/list_changed", {})

    def _permit(self, uris: object, pending: PendingRequest) -> dict[str, Upstream]:
        if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
            raise RpcError(wire.INVALID_PARAMS, f"`{_URIS}` must be a list of strings.")
        owners = {uri: self._servers.owner_of(uri) for uri in uris}
        for uri, owner in owners.items():
            permit = self._calls.authorize(Call("resources/subscribe", {"uri": uri}), owner.name, pending).require()
            self._calls.finish(permit.decision, Result("Passed to the server."), Outcome.UNKNOWN)
        return owners

    def _join(self, stream: "_Stream", upstream: Upstream, params: Json, part: PendingRequest) -> None:
        try:
            self._servers.refresh(upstream)
            upstream.request("subscriptions/listen", params, part, math.inf)
        except (RpcError, ServerError) as error:
            if isinstance(error, RpcError) and error.body["code"] == wire.NO_METHOD:
                stream.heard(upstream, _ACKNOWLEDGED, {})  # It has nothing to tell.
                return
            stream.error = stream.error or error
        stream.ended.set()


class _Stream:
    """One subscription. The agent gets one acknowledgement, for all the servers, and nothing before it."""

    def __init__(self, pending: PendingRequest, send: Send, awaited: set[Upstream], agreed: Json) -> None:
        self.agreed = agreed
        self.ended = threading.Event()
        self.error: Exception | None = None
        self._pending = pending
        self._send = send
        self._awaited = awaited
        self._held: list[tuple[str, Json]] = []
        self._lock = threading.Lock()
        pending.wakers.append(self.ended.set)

    def wait(self) -> None:
        if self._pending.cancelled.is_set():
            return
        if not self.ended.wait(START_SECONDS) and (late := list(self._awaited)):
            raise ServerError(f"Server `{late[0].name}` did not acknowledge the subscription.")
        self.ended.wait()
        if self.error:
            raise self.error

    def heard(self, upstream: Upstream | None, method: str, params: Json) -> None:
        with self._lock:
            if method != _ACKNOWLEDGED:
                if len(self._held) < MAX_HELD:
                    self._held.append((method, params))
            elif upstream is not None and upstream in self._awaited:
                self._awaited.remove(upstream)
                self._agree(wire.object_at(params, "notifications"))
                if not self._awaited:
                    self._held.insert(0, (method, {"notifications": self.agreed}))
            while self._held and not self._awaited:
                method, params = self._held.pop(0)
                meta = wire.object_at(params, "_meta") | {wire.SUBSCRIPTION_KEY: self._pending.id}
                self._send(wire.request(None, method, {**params, "_meta": meta}), self._pending)

    def _agree(self, offered: Json) -> None:
        self.agreed |= {key: True for key in _LISTS if offered.get(key)}
        if isinstance(offered.get(_URIS), list):
            self.agreed[_URIS] = self.agreed.get(_URIS, []) + offered[_URIS]
