"""`/mcp`: the gateway over Streamable HTTP, for the legacy protocol versions and for the modern, sessionless one."""

import os
import secrets
import threading
from dataclasses import replace
from functools import partial

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response

from stopgo.hosts.http.backends import Backends
from stopgo.hosts.http.callers import Caller
from stopgo.hosts.http.channel import Channel, Exchange
from stopgo.hosts.http.messages import Problem, json_response, read_body
from stopgo.hosts.http.pool import Pool
from stopgo.hosts.http.runs import RunResolver
from stopgo.hosts.http.streams import Outbox, Reply
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.handshake import client_info_in
from stopgo.hosts.mcp.headers import check_routing
from stopgo.hosts.mcp.wire import Json, RpcError

HOST = "mcp-http"
_SESSION, _VERSION = "mcp-session-id", "mcp-protocol-version"
_LEGACY_ONLY = (
    "initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe", "tasks/list",
    "tasks/result",
)  # fmt: skip
_STATUS = {wire.NO_METHOD: 404, wire.HEADER_MISMATCH: 400, wire.MISSING_CAPABILITY: 400, wire.UNSUPPORTED_VERSION: 400}
"""The HTTP status for each error of a modern request. Any other error is sent with 200."""


class Gateway:
    """Serves `/mcp`: finds or opens the channel of each request, and streams its answer."""

    def __init__(self, backends: Backends, runs: RunResolver, host_timeout: float) -> None:
        self._backends = backends
        self._runs = runs
        self._host_timeout = host_timeout
        self.pool: Pool[Channel] = Pool()
        """Keyed by token, roles and session id, so that no other token can use an id. Modern requests have no id."""

    async def handle(self, request: Request, caller: Caller) -> Response:
        if not self._backends.exist:
            raise Problem(404, "There is no server. Add [servers.NAME] to stopgo.toml, or give a command after `--`.")
        headers = request.headers
        mcp_headers = [name for name in headers.keys() if name.startswith("mcp-")]  # noqa: SIM118
        if len(set(mcp_headers)) < len(mcp_headers):
            return _refusal(None, RpcError(wire.HEADER_MISMATCH, "An MCP header is given twice."))
        if request.method == "POST":
            body = await read_body(request)
            outbox = _outbox(headers)
            return await caller.work(partial(self._post, caller, headers, body, outbox))
        if request.method == "HEAD" or _is_modern(headers) or _SESSION not in headers:
            raise Problem(405, "Without a session, only POST is allowed.", {"Allow": "POST"})
        if request.method == "GET":
            return self._listen(caller, headers)
        channel = self._session(caller, headers)
        await caller.work(partial(self._end, channel))
        return Response()

    def _listen(self, caller: Caller, headers: Headers) -> Response:
        outbox = _outbox(headers)
        if not outbox.events:
            raise Problem(406, "Accept text/event-stream.")
        channel = self._session(caller, headers)
        channel.listen(outbox)
        return Reply(outbox, lambda _: (200, {}), partial(self.pool.release, channel), at_once=True)

    def _post(self, caller: Caller, headers: Headers, body: bytes, outbox: Outbox) -> Response:
        try:
            message = wire.parse(body)
        except wire.BadMessage as bad:
            return self._refuse_unreadable(caller, headers, bad)
        params = wire.object_at(message, "params")
        if _is_modern(headers) or wire.VERSION_KEY in wire.object_at(params, "_meta"):
            return self._modern(caller, headers, message, outbox)
        if "method" not in message or "id" not in message:
            channel = self._session(caller, headers)
            try:
                channel.session.take(message)
            finally:
                self.pool.release(channel)
            return Response(status_code=202)
        exchange = Exchange(message["id"], outbox)
        if message["method"] == "initialize" and _SESSION not in headers:
            return self._initialize(caller, exchange, params)
        if message["method"] == "server/discover":
            return _refusal(exchange.id, RpcError(wire.INVALID_PARAMS, f"`_meta` needs `{wire.VERSION_KEY}`."))
        channel = self._session(caller, headers)
        self._start(channel, exchange, message["method"], params)
        # In the legacy versions a broken stream does not cancel: the call runs on, and its outcome is recorded.
        return Reply(outbox, lambda _: (200, {}), partial(self.pool.release, channel), at_once=True)

    def _initialize(self, caller: Caller, exchange: Exchange, params: Json) -> Response:
        session_id = secrets.token_urlsafe(24)
        channel = self._open(caller, session_id)
        self._start(channel, exchange, "initialize", params)

        def head(error: int | None) -> tuple[int, dict[str, str]]:
            return 200, {_SESSION: session_id} if error is None else {}

        return Reply(exchange.outbox, head, partial(self._leave, channel))

    def _modern(self, caller: Caller, headers: Headers, message: Json, outbox: Outbox) -> Response:
        if "method" not in message:
            return _refusal(
                None, RpcError(wire.INVALID_REQUEST, "This protocol version has no responses from a client.")
            )
        if "id" not in message:
            return Response(status_code=202)  # Even a cancellation is ignored, since its id could be another client's.
        method, params = message["method"], wire.object_at(message, "params")
        try:
            if not {wire.VERSION_KEY, wire.CAPABILITIES_KEY} <= wire.object_at(params, "_meta").keys():
                raise RpcError(
                    wire.INVALID_PARAMS, f"`_meta` needs `{wire.VERSION_KEY}` and `{wire.CAPABILITIES_KEY}`."
                )
            if method in _LEGACY_ONLY:
                raise RpcError(wire.NO_METHOD, "Method not found")
            check_routing(headers, method, params)
            client_info_in(method, params)
        except RpcError as error:
            return _refusal(message["id"], error)
        exchange = Exchange(message["id"], outbox)
        channel = self._open(caller, None)
        exchange.headers = headers
        self._start(channel, exchange, method, params)

        def done() -> None:
            exchange.cancel()  # Nothing happens if it has had its answer.
            self._leave(channel)

        return Reply(outbox, lambda error: (_STATUS.get(error or 0, 200), {}), done)

    def _refuse_unreadable(self, caller: Caller, headers: Headers, bad: wire.BadMessage) -> Response:
        answer = None
        if channel := self.pool.find((caller.token, caller.roles, headers.get(_SESSION))):
            try:
                answer = channel.session.refuse_unread(bad)
            finally:
                self.pool.release(channel)
        if answer and "result" in answer:
            return json_response(answer)
        return _refusal(None if bad.is_response else bad.id, bad)

    def _open(self, caller: Caller, session_id: str | None) -> Channel:
        def create() -> Channel:
            self._backends.prepare()
            run_context = replace(
                self._runs.of_agent(caller),
                host=HOST,
                cwd=os.getcwd(),
                home=os.path.expanduser("~"),
                local=True,
                host_timeout=self._host_timeout,
            )
            return Channel(run_context, caller.token, self._backends, self._end, modern=session_id is None)

        return self.pool.open((caller.token, caller.roles, session_id), create)

    def _session(self, caller: Caller, headers: Headers) -> Channel:
        if _SESSION not in headers:
            raise Problem(400, "Send the Mcp-Session-Id that `initialize` gave.")
        if not (channel := self.pool.find((caller.token, caller.roles, headers[_SESSION]))):
            raise Problem(404, "There is no such session. Send `initialize` again.")
        return channel

    def _start(self, channel: Channel, exchange: Exchange, method: str, params: Json) -> None:
        try:
            channel.start(exchange, method, params)
        except BaseException:
            self.pool.release(channel)
            raise

    def _leave(self, channel: Channel) -> None:
        """A handshake that failed, such as a modern host's probe of a legacy server, leaves no server running."""
        self.pool.release(channel)

        def is_unused(each: Channel) -> bool:
            return each is channel and not each.users and not each.session.is_open

        if is_unused(channel):
            threading.Thread(target=self.pool.remove, args=(is_unused,), daemon=True).start()

    def _end(self, channel: Channel) -> None:
        self.pool.remove(lambda each: each is channel)


def _is_modern(headers: Headers) -> bool:
    return _VERSION in headers and headers[_VERSION] not in wire.LEGACY_VERSIONS


def _outbox(headers: Headers) -> Outbox:
    kinds = {kind.partition(";")[0].strip().lower() for kind in ",".join(headers.getlist("accept")).split(",")}
    events = bool(kinds & {"text/event-stream", "text/*", "*/*", ""})
    plain = bool(kinds & {"application/json", "application/*", "*/*", ""})
    if not events and not plain:
        raise Problem(406, "Accept application/json and text/event-stream.")
    return Outbox(events=events, plain=plain)


def _refusal(request_id: wire.Id | None, error: RpcError) -> Response:
    return json_response(wire.response(request_id, error), _STATUS.get(error.body["code"], 400))
