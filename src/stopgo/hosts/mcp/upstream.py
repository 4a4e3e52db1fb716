"""One MCP server: its handshake in any protocol version, its tools, and its restart after it dies."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

from stopgo.core.permit import Permit
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.connection import Connection, PendingRequest, Silent
from stopgo.hosts.mcp.headers import mirrored
from stopgo.hosts.mcp.secrets import Secrets
from stopgo.hosts.mcp.stdio import Launch, Spawn, StdioTransport
from stopgo.hosts.mcp.transport import Receiver, ServerError, Transport
from stopgo.hosts.mcp.wire import Json, RpcError

START_SECONDS = 30.0
PROBE_SECONDS = 8.0
TOOLS_MAX_AGE = 30.0
"""A server need not announce that its tools have changed."""
MAX_PAGES = 200
JUDGED_METHODS = ("tools/call", "resources/read", "resources/subscribe", "prompts/get", "completion/complete")
log = logging.getLogger("stopgo")


def own_info() -> Json:
    return {"name": "stopgo", "version": _own_version()}


@cache
def _own_version() -> str:
    from importlib.metadata import version  # Slow to import, and each call reads the disk.

    return version("stopgo")


@dataclass(frozen=True)
class ClientInfo:
    """How the agent's side introduced itself."""

    version: str = wire.LEGACY_VERSIONS[-1]
    capabilities: Json = field(default_factory=dict)
    client: Json = field(default_factory=own_info)

    @property
    def modern(self) -> bool:
        return self.version == wire.MODERN_VERSION


Listener = Callable[["Upstream", Connection, Json, PendingRequest | None], None]


class Upstream:
    """The gateway's client for one server. It forwards a judged request only with a permit."""

    def __init__(
        self,
        name: str,
        way: Launch | Callable[[Receiver], Transport],
        secrets: Secrets,
        timeout: float,
        start_timeout: float | None = None,
    ) -> None:
        self.name = name
        self.timeout = timeout
        self.start_timeout = start_timeout or START_SECONDS
        self.launch = way if isinstance(way, Launch) else None
        connect = partial(StdioTransport, way.spawn, secrets, is_quiet=way.is_quiet) if isinstance(way, Launch) else way
        self.listener: Listener = _decline
        self.version = ""
        self.introduction: Json = {}
        """Its answer to `initialize` or `server/discover`."""
        self.tools: dict[str, Json] = {}
        self.has_listed = False
        self._connect = connect
        self._secrets = secrets
        self._connection: Connection | None = None
        self._client_info = ClientInfo()
        self._listed_at = -math.inf
        self._lock = threading.RLock()
        self._closed = False
        self._starting = threading.Lock()

    @property
    def modern(self) -> bool:
        return self.version == wire.MODERN_VERSION

    @property
    def capabilities(self) -> Json:
        return wire.object_at(self.introduction, "capabilities")

    def started_by(self, spawn: Spawn) -> "Upstream":
        """Another copy of this server. Its progress reaches the agent, and its requests do not."""
        copy = Upstream(
            self.name, partial(StdioTransport, spawn, self._secrets), self._secrets, self.timeout, self.start_timeout
        )

        def on_message(
            upstream: Upstream, connection: Connection, message: Json, pending: PendingRequest | None
        ) -> None:
            listener = self.listener if message["method"] == "notifications/progress" else _decline
            listener(upstream, connection, message, pending)

        copy.listener = on_message
        return copy

    def initialize(self, client_info: ClientInfo, *, any_version: bool = True) -> None:
        """Try the agent's kind of handshake, legacy or modern, and then the other kind."""
        with self._lock:
            if self.version:
                self._disconnect()
            self._client_info = client_info
            self._listed_at = -math.inf
            first, second = (
                (self._discover, self._initialize) if client_info.modern else (self._initialize, self._discover)
            )
            try:
                first(client_info)
            except (RpcError, ServerError) as error:
                died = self._connection is None or self._connection.gone or isinstance(error, Silent)
                if not any_version or (died and not client_info.modern):
                    raise self._failure(error) from None
                try:
                    # Requests cannot be relayed between legacy and modern versions, so offer no capabilities.
                    second(ClientInfo(client=client_info.client))
                except (RpcError, ServerError):
                    raise self._failure(error) from None

    def refresh(self, *, force: bool = False) -> None:
        """Start the server again if it has gone, and list its tools if they may have changed."""
        with self._lock:
            if self._connection is None or self._connection.gone or not self.version:
                self.initialize(self._client_info)
            if not force and time.monotonic() - self._listed_at < TOOLS_MAX_AGE:
                return
            self._listed_at = time.monotonic()  # Before asking: a change announced meanwhile undoes it.
            try:
                listed = [tool for tool in self._list_tools() if isinstance(tool.get("name"), str)]
            except (RpcError, ServerError) as error:
                if "tools" in self.capabilities or isinstance(error, ServerError):
                    self._listed_at = -math.inf
                    raise self._failure(error) from None
                listed = []
            # Of two definitions under one name, nobody can say which would run.
            counts = Counter(tool["name"] for tool in listed)
            self.tools = {tool["name"]: tool for tool in listed if counts[tool["name"]] == 1}
            if "tools" in self.capabilities and not self.tools and not self.has_listed:
                log.warning("Server `%s` lists no tools.", self.name)
            self.has_listed = True
            for name in counts.keys() - self.tools.keys():
                log.warning("Server `%s` lists `%s` more than once, so that tool is left out.", self.name, name[:200])

    def _list_tools(self) -> list[Json]:
        try:
            return self.list_all("tools/list", "tools")
        except ServerError as error:
            if error.sent or self._connection is None or not self._connection.gone:
                raise
        # The server has forgotten the session. Unlike a call, a list is safe to ask for twice.
        self.initialize(self._client_info)
        return self.list_all("tools/list", "tools")

    def list_all(self, method: str, key: str, pending: PendingRequest | None = None) -> list[Json]:
        items: list[Json] = []
        params: Json = {}
        for _ in range(MAX_PAGES):
            # An empty cursor is a cursor. Servers that mean the end by it then refuse it, or start again.
            is_in_doubt = params.get("cursor") == ""
            try:
                result = self.request(method, params, pending, min(self.timeout, self.start_timeout))
            except RpcError as error:
                if is_in_doubt and error.body["code"] == wire.INVALID_PARAMS:
                    return items
                raise
            page = wire.list_at(result, key)
            if is_in_doubt and page == items[: len(page)] and (page or result.get("nextCursor") == ""):
                return items
            items += page
            if result.get("nextCursor") is None:
                return items
            params = {"cursor": result["nextCursor"]}
        raise ServerError(f"Server `{self.name}` has over {MAX_PAGES} pages of {key}.")

    def forward(self, permit: Permit, method: str, params: Json, pending: PendingRequest) -> Json:
        """Send the agent's request. A tool gets exactly the arguments that were judged."""
        call = permit.decision.call
        is_its_tool = call.tool in (params.get("name"), f"{self.name}__{params.get('name')}")
        if method == "tools/call" and not (is_its_tool and params.get("arguments", {}) == call.arguments):
            raise ServerError("The call is not the one that was permitted.", sent=False)
        return self._send(method, params, pending, None)

    def look_up(self, params: Json, seconds: float) -> Json:
        """Call a tool for the gate itself. The policy has declared it as a lookup."""
        return self._send("tools/call", params, None, seconds)

    def request(
        self, method: str, params: Json, pending: PendingRequest | None = None, seconds: float | None = None
    ) -> Json:
        """Send a request that needs no verdict, such as for a list."""
        if method in JUDGED_METHODS:
            raise ServerError(f"`{method}` needs a permit.", sent=False)
        return self._send(method, params, pending, seconds)

    def _send(self, method: str, params: Json, pending: PendingRequest | None, seconds: float | None) -> Json:
        connection = self._connection
        if connection is None or not self.version:
            raise ServerError(f"Server `{self.name}` is not running.", sent=False)
        params = self._in_its_version(method, params)
        return connection.request(method, params, self.headers(method, params), seconds or self.timeout, pending)

    def notify(self, method: str, params: Json | None = None) -> None:
        if self._connection:
            with suppress(ServerError):
                self._connection.send(wire.request(None, method, params), self.headers(method, params or {}))

    def headers(self, method: str | None = None, params: Json | None = None) -> dict[str, str]:
        headers = {"MCP-Protocol-Version": self.version}
        if self.modern and method and params is not None:
            tool = self.tools.get(params["name"], {}) if method == "tools/call" else {}
            headers |= mirrored(method, params, tool.get("inputSchema"))
        return headers

    def close(self) -> None:
        """Close permanently: a request that is still under way must not start the server again."""
        with self._starting:
            self._closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection, self.version = self._connection, None, ""
        if connection:
            connection.close()

    def _connected(self) -> Connection:
        with self._starting:
            if self._closed:
                raise ServerError(f"Server `{self.name}` was shut down.", sent=False)
            if self._connection is None or self._connection.gone:
                self._disconnect()
                self._connection = Connection(self.name, self._connect, self._secrets, self._on_message)
            return self._connection

    def _initialize(self, client_info: ClientInfo) -> None:
        connection = self._connected()
        params = {
            "protocolVersion": client_info.version,
            "capabilities": client_info.capabilities,
            "clientInfo": client_info.client,
        }
        result = connection.request("initialize", params, {}, self.start_timeout)
        if result.get("protocolVersion") not in wire.LEGACY_VERSIONS:
            raise RpcError(
                wire.UNSUPPORTED_VERSION, f"it speaks MCP {result.get('protocolVersion')}, and stopgo does not"
            )
        self.version = result["protocolVersion"]
        self.introduction = result
        self.notify("notifications/initialized")
        connection.transport.listen(self.headers())

    def _discover(self, client_info: ClientInfo) -> None:
        params = {"_meta": _envelope(replace(client_info, version=wire.MODERN_VERSION))}
        headers = {"MCP-Protocol-Version": wire.MODERN_VERSION, "Mcp-Method": "server/discover"}
        result = self._connected().request("server/discover", params, headers, PROBE_SECONDS)
        versions = result.get("supportedVersions")
        if not isinstance(versions, list) or wire.MODERN_VERSION not in versions:
            raise RpcError(wire.UNSUPPORTED_VERSION, f"it does not speak MCP {wire.MODERN_VERSION}")
        self.version = wire.MODERN_VERSION
        self.introduction = result
        if wire.object_at(self.capabilities, "tools").get("listChanged"):
            threading.Thread(target=self._watch_tools, daemon=True).start()

    def _watch_tools(self) -> None:
        with suppress(RpcError, ServerError):
            self.request("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, seconds=math.inf)

    def _in_its_version(self, method: str, params: Json) -> Json:
        meta = wire.object_at(params, "_meta")
        if self.modern and wire.VERSION_KEY not in meta:
            # A list can depend on what the host can do. A lookup has nobody to answer a question.
            as_host = self._client_info.modern and method.endswith("/list")
            client_info = (
                self._client_info if as_host else ClientInfo(wire.MODERN_VERSION, client=self._client_info.client)
            )
            return {**params, "_meta": meta | _envelope(client_info)}
        if not self.modern and wire.VERSION_KEY in meta:
            envelope = (wire.VERSION_KEY, wire.CAPABILITIES_KEY, wire.CLIENT_KEY)
            return {**params, "_meta": {key: value for key, value in meta.items() if key not in envelope}}
        return params

    def _on_message(self, connection: Connection, message: Json, pending: PendingRequest | None) -> None:
        if message["method"] == "notifications/tools/list_changed":
            self._listed_at = -math.inf
        try:
            self.listener(self, connection, message, pending)
        except Exception:  # The reader must go on, or every later answer would be lost.
            log.exception("A message from server `%s` was dropped.", self.name)

    def _failure(self, error: Exception) -> ServerError:
        text = f"Server `{self.name}` answered with an error: {error}" if isinstance(error, RpcError) else str(error)
        kind = Silent if isinstance(error, Silent) else ServerError
        return kind(text, sent=False)


def _envelope(client_info: ClientInfo) -> Json:
    return {
        wire.VERSION_KEY: client_info.version,
        wire.CAPABILITIES_KEY: client_info.capabilities,
        wire.CLIENT_KEY: client_info.client,
    }


def _decline(upstream: Upstream, connection: Connection, message: Json, pending: PendingRequest | None) -> None:
    """With no agent on the other side, a server has no roots, and its other questions get an error."""
    if "id" in message:
        answers: dict[str, Json] = {"ping": {}, "roots/list": {"roots": []}}
        answer = answers.get(message["method"], RpcError(wire.NO_METHOD, "No agent is connected."))
        with suppress(ServerError):
            connection.send(wire.response(message["id"], answer), upstream.headers())
