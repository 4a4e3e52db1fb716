"""The HTTP API's routes, and what they share: the Origin check, error responses, and shutdown."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from anyio import CapacityLimiter, to_thread
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from stopgo.core.errors import StopgoError
from stopgo.core.scope import Scopes
from stopgo.gate.engine import Engine
from stopgo.gate.telemetry import TELEMETRY, traced_from
from stopgo.hosts.http import metrics
from stopgo.hosts.http.backends import Backends
from stopgo.hosts.http.callers import RESOURCE_METADATA, Caller, Callers
from stopgo.hosts.http.evaluations import Evaluations
from stopgo.hosts.http.gateway import Gateway
from stopgo.hosts.http.health import Health
from stopgo.hosts.http.jwts import Jwts
from stopgo.hosts.http.laptops import Laptops
from stopgo.hosts.http.messages import Problem, hung_up, json_response, object_from, read_body
from stopgo.hosts.http.reports import ask_duties, report_finish, report_message, report_outcome
from stopgo.hosts.http.runs import RunResolver
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.wire import Json

SWEEP_SECONDS = 2.0
_EVALUATION, _EVALUATIONS = "/access/v1/evaluation", "/access/v1/evaluations"
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_Handler = Callable[[Request], Awaitable[Response]]
_Evaluate = Callable[[Json, Caller, str | None, threading.Event], Json]
log = logging.getLogger("stopgo")


class OriginCheck(Protocol):
    """What the API needs from the web server that carries it. That server checks the Host header itself."""

    @property
    def public(self) -> str: ...
    def allows_origin(self, origin: str, host: str) -> bool: ...


@dataclass(frozen=True)
class Options:
    """The operator's flags for `stopgo serve`."""

    command: Sequence[str] = ()
    run: str | None = None
    task: Json | None = None
    timeout: float | None = None
    host_timeout: float = 60
    scopes: Scopes = ()


class Api:
    """The HTTP API of one policy. `routes` are for the console's server to mount."""

    def __init__(self, engine: Engine, origins: OriginCheck, options: Options) -> None:
        """Raises StopgoError if the options cannot be used."""
        self._engine, self._origins = engine, origins
        backends = Backends(engine, options.command, options.timeout)
        if options.command:
            backends.prepare()
        self._tokens = engine.ledger.tokens
        self._runs = RunResolver(engine, options.run, options.task, options.scopes)
        self._jwts = Jwts(engine.policy)
        self._callers = Callers(self._tokens, self._jwts, lambda: origins.public)
        self._gateway = Gateway(backends, self._runs, options.host_timeout)
        self._evaluations = Evaluations(engine, self._runs, backends, options.host_timeout)
        self._metrics = metrics.Metrics(engine)
        self._health = Health(engine.ledger.db, backends)
        self._health_thread = CapacityLimiter(1)
        self._closed = threading.Event()
        self._earlier_on_change = engine.policy.on_change
        engine.policy.on_change = self._policy_changed
        handlers: list[tuple[str, str, _Handler]] = [
            ("/mcp", "GET POST DELETE", self._mcp),
            (_EVALUATION, "POST", partial(self._evaluate, self._evaluations.one)),
            (_EVALUATIONS, "POST", partial(self._evaluate, self._evaluations.many)),
            ("/.well-known/authzen-configuration", "GET", self._configuration),
            (f"{RESOURCE_METADATA}/mcp", "GET", self._resource),
            ("/v1/outcomes", "POST", self._outcome),
            ("/v1/messages", "POST", self._message),
            ("/v1/reports", "POST", self._report),
            ("/v1/duties", "POST", self._duties),
            ("/healthz", "GET", self._healthz),
            ("/livez", "GET", self._livez),
            ("/metrics", "GET", self._scrape),
            *Laptops(engine, self._callers, backends, self._evaluations.lookups).handlers,
        ]
        self.routes = [Route(path, partial(self._serve, to), methods=methods.split()) for path, methods, to in handlers]
        # Any other method would get the console's page, which tells a program nothing.
        self.routes += [
            Route(path, partial(self._serve, partial(_wrong_method, methods)), methods=_METHODS)
            for path, methods, _ in handlers
        ]
        threading.Thread(target=self._sweep, daemon=True).start()

    def close(self) -> None:
        """End the sessions and their streams, and stop the servers."""
        self._closed.set()
        self._gateway.pool.close()
        self._evaluations.lookups.pool.close()
        self._engine.notifier.stop()
        TELEMETRY.flush()

    async def _serve(self, handler: _Handler, request: Request) -> Response:
        try:
            host = request.headers.get("host", "")
            if not all(self._origins.allows_origin(origin, host) for origin in request.headers.getlist("origin")):
                raise Problem(403, "A page of another site may not use this server.")
            response = await handler(request)
        except Exception as error:
            problem = _problem_from(error)
            body = problem.body
            if request.url.path == "/mcp":
                code = wire.INTERNAL_ERROR if problem.status >= 500 else wire.INVALID_REQUEST
                body = wire.response(None, wire.RpcError(code, str(problem)))
            response = json_response(body, problem.status, problem.headers)
        if "x-request-id" in request.headers:
            response.headers["X-Request-ID"] = request.headers["x-request-id"]
        return response

    async def _mcp(self, request: Request) -> Response:
        return await self._gateway.handle(request, await self._callers.identify(request, "agent"))

    async def _evaluate(self, evaluate: _Evaluate, request: Request) -> Response:
        caller = await self._callers.identify(request, "agent", "host")
        body = await read_body(request)
        disconnected = threading.Event()

        def job() -> Response:
            if disconnected.is_set():
                raise ClientDisconnect
            ref = request.headers.get("x-request-id", "")[:200] or None
            with traced_from(request.headers):
                return json_response(evaluate(object_from(body), caller, ref, disconnected))

        # A caller that has gone must not use up an approval that comes while it waits.
        watcher = asyncio.create_task(hung_up(request.receive))
        watcher.add_done_callback(lambda _: disconnected.set())
        try:
            return await caller.work(job)
        finally:
            watcher.cancel()

    async def _configuration(self, request: Request) -> Response:
        host = request.headers.get("host", "").lower()
        public = self._origins.public
        base = public if public.partition("://")[2] == host else f"http://{host}"
        endpoints = {
            "access_evaluation_endpoint": base + _EVALUATION,
            "access_evaluations_endpoint": base + _EVALUATIONS,
        }
        return json_response({"policy_decision_point": base, **endpoints})

    async def _resource(self, request: Request) -> Response:
        """Tells an MCP client where to get a JWT, as RFC 9728 has it."""
        if (jwt := self._jwts.settings) is None:
            raise Problem(404, "This server takes no JWTs. Use a token from `stopgo token agent NAME`.")
        return json_response({"resource": f"{self._origins.public}/mcp", "authorization_servers": [jwt.issuer]})

    async def _outcome(self, request: Request) -> Response:
        caller = await self._callers.identify(request, "host")
        body = await read_body(request)
        return json_response(await caller.work(lambda: report_outcome(self._engine, object_from(body))))

    async def _message(self, request: Request) -> Response:
        caller = await self._callers.identify(request, "host")
        body = await read_body(request)
        return json_response(
            await caller.work(lambda: report_message(self._engine, self._runs, object_from(body), caller))
        )

    async def _report(self, request: Request) -> Response:
        caller = await self._callers.identify(request, "host")
        body = await read_body(request)
        return json_response(
            await caller.work(lambda: report_finish(self._engine, self._evaluations, object_from(body), caller))
        )

    async def _duties(self, request: Request) -> Response:
        caller = await self._callers.identify(request, "host")
        body = await read_body(request)
        return json_response(
            await caller.work(lambda: ask_duties(self._engine, self._evaluations, object_from(body), caller))
        )

    async def _healthz(self, request: Request) -> Response:
        parts = await to_thread.run_sync(self._health.parts, limiter=self._health_thread)
        states = {name: "ok" if works else "unusable" for name, works in parts.items()}
        return json_response(states, 200 if all(parts.values()) else 503)

    async def _livez(self, request: Request) -> Response:
        """It checks nothing else, since a restart does not mend a database."""
        return json_response({"server": "ok"})

    async def _scrape(self, request: Request) -> Response:
        caller = await self._callers.identify(request, "host")
        return Response(await caller.work(self._metrics.text), media_type=metrics.CONTENT_TYPE)

    def _policy_changed(self) -> None:
        self._earlier_on_change()
        for channel in self._gateway.pool.all():
            channel.session.tools_changed()

    def _sweep(self) -> None:
        while not self._closed.wait(SWEEP_SECONDS):
            try:
                self._close_stale()
            except Exception as error:
                log.debug("Sessions could not be swept: %r", error)

    def _close_stale(self) -> None:
        pool = self._gateway.pool
        pool.expire(time.monotonic())
        self._evaluations.lookups.pool.expire(time.monotonic())
        # A stream that is already open would otherwise outlive its token.
        in_use = {each.token for each in pool.all()} - self._jwts.current_keys()
        ended = {token for token in in_use if not self._tokens.holder("agent", token)}
        pool.remove(lambda channel: channel.token in ended)


async def _wrong_method(methods: str, request: Request) -> Response:
    allowed = ", ".join(methods.split())
    raise Problem(405, f"This path takes {allowed}, not {request.method}.", {"Allow": allowed})


def _problem_from(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, ClientDisconnect):
        return Problem(400, "The request was broken off.")
    # The cause may name files and rules, so it goes to the operator alone.
    if isinstance(error, StopgoError):
        log.error("%s", error)
        return Problem(503, "The ledger, the policy or a server cannot be used. The output of `stopgo serve` says why.")
    log.error("A request failed.", exc_info=error)
    return Problem(500, "stopgo failed. Its log says why.")
