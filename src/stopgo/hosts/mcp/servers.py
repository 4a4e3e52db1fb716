"""The servers behind the gateway, under one set of names."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

from stopgo.core.errors import StopgoError, Unknown
from stopgo.core.values import Call, Result
from stopgo.hosts.mcp import wire
from stopgo.hosts.mcp.connection import Silent
from stopgo.hosts.mcp.secrets import Secrets, without_own_secrets
from stopgo.hosts.mcp.stdio import Launch
from stopgo.hosts.mcp.transport import Receiver, ServerError, Transport
from stopgo.hosts.mcp.upstream import ClientInfo, Upstream
from stopgo.hosts.mcp.wire import Json, RpcError
from stopgo.ledger.state import without_password
from stopgo.policy.config import Config, Server
from stopgo.policy.tools import DEFAULT_SERVER, METHODS, Tool, matches, name_warning, tool_from

DEFAULT_TIMEOUT = 55.0
"""Seconds of silence. Below the 60 after which most hosts give up, so that the agent learns why."""
RETRY_SECONDS = 300.0
"""How long a list of tools leaves a silent server out. A call to one of its tools always tries it."""
BASIC_ENVIRONMENT = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
_EVERY_CAPABILITY: Json = {"roots": {}, "sampling": {}, "elicitation": {"form": {}, "url": {}}}
log = logging.getLogger("stopgo")


class Servers:
    """Starts the servers, tracks which are down, and maps public names to their tools and resources."""

    def __init__(self, config: Config, upstreams: Sequence[Upstream], *, prefixed: bool) -> None:
        self.all = tuple(upstreams)
        self.on_tools: Callable[[dict[str, Tool], list[str]], None] = lambda tools, down: None
        self.on_fault: Callable[[str], None] = lambda text: None
        self.is_accepted: Callable[[str], bool] = lambda tool: True
        self.ask: Callable[[str, Upstream, Json, float], Json] = partial(_ask, config)
        """Makes a lookup's call."""
        self._prefixed = prefixed
        self._owners: dict[str, Upstream] = {}
        self._published: list[dict[str, Json]] = []
        self._publishing = threading.Lock()
        self._faults: dict[str, tuple[ServerError, float]] = {}
        """For each server that is down: why, and when it was last tried."""
        self._too_long: set[str] = set()

    @classmethod
    def of(
        cls,
        config: Config,
        folder: Path,
        command: Sequence[str] = (),
        timeout: float | None = None,
        *,
        quiet: bool = False,
        state: Path | None = None,
    ) -> Self:
        """One stdio command with its names unchanged, or else the configured servers. See `Launch.is_quiet`.

        `state` is the folder that holds the logins, if it may not be that of STOPGO_STATE.
        """
        secrets = Secrets()
        if command:
            secrets.notice(os.environ)
            connect = Launch(command, without_own_secrets(os.environ), None, {}, quiet)
            return cls(config, [Upstream(DEFAULT_SERVER, connect, secrets, timeout or DEFAULT_TIMEOUT)], prefixed=False)
        if not config.servers:
            raise StopgoError("There is no server. Add [servers.NAME] to stopgo.toml, or give a command after `--`.")
        upstreams = [
            Upstream(
                name,
                _connector(name, server, folder, state, secrets, quiet),
                secrets,
                server.timeout or timeout or DEFAULT_TIMEOUT,
                server.start_timeout,
            )
            for name, server in config.servers.items()
        ]
        return cls(config, upstreams, prefixed=True)

    def initialize(self, client_info: ClientInfo, *, any_version: bool = True) -> None:
        """A server that fails is left out. Without `any_version` the caller is probing, so any failure is raised."""
        self._faults.clear()
        if any_version:
            self._each(partial(self._attempt, job=lambda upstream: upstream.initialize(client_info)))
        else:
            self._each(lambda upstream: upstream.initialize(client_info, any_version=False))

    def survey(self, *, need_all: bool = True) -> dict[str, Json]:
        """Start the servers, read their tools, and stop them. Some list a tool only to a capable client."""
        try:
            self.initialize(ClientInfo(capabilities=_EVERY_CAPABILITY))
            self.refresh_all(retry=False)
            self.require(every=need_all)
            return self.definitions()
        finally:
            self.close()

    def refresh_all(self, *, retry: bool = True) -> None:
        """A server that is down keeps its last list, and the others go on."""

        def refresh(upstream: Upstream) -> None:
            error, tried = self._faults.get(upstream.name, (None, 0.0))
            # Waiting for a silent server again would hold up every list.
            is_due = not isinstance(error, Silent) or time.monotonic() - tried > RETRY_SECONDS
            if error is None or (retry and is_due):
                self._attempt(upstream, lambda each: each.refresh(force=True))

        self._each(refresh)
        self._publish_tools()

    def require(self, *, every: bool) -> None:
        """Raise unless one server is up, or `every` one."""
        errors = [error for error, _ in self._faults.values()]
        if errors and (every or len(errors) == len(self.all)):
            raise ServerError(" ".join(map(str, errors)), sent=False)

    def faults(self) -> list[str]:
        return [str(error) for error, _ in self._faults.values()]

    def down(self) -> dict[str, str]:
        """The cause, by the name of each server that is down."""
        return {name: str(error) for name, (error, _) in self._faults.items()}

    def unlisted(self) -> list[str]:
        """The servers that have never listed their tools."""
        return [upstream.name for upstream in self.all if not upstream.has_listed]

    def refresh(self, upstream: Upstream) -> None:
        upstream.refresh()
        self._faults.pop(upstream.name, None)
        self._publish_tools()

    def find_tool(self, name: str) -> tuple[Upstream, str] | None:
        """The server of a tool and its name there, with its definition checked afresh if it may be stale."""
        found = self.split(name)
        if found:
            self.refresh(found[0])
        return found if found and found[1] in found[0].tools and name not in METHODS else None

    def split(self, name: str) -> tuple[Upstream, str] | None:
        if not self._prefixed:
            return self.all[0], name
        server, _, own = name.partition("__")
        return next(((upstream, own) for upstream in self.all if upstream.name == server), None)

    def public_name(self, upstream: Upstream, name: str) -> str:
        return f"{upstream.name}__{name}" if self._prefixed else name

    def definitions(self) -> dict[str, Json]:
        named = ((self.public_name(each, name), tool) for each in self.all for name, tool in each.tools.items())
        return {name: {**tool, "name": name} for name, tool in named if name not in METHODS}

    def tools(self) -> dict[str, Tool]:
        return {
            self.public_name(upstream, name): tool_from(definition, upstream.name)
            for upstream in self.all
            for name, definition in upstream.tools.items()
            if self.public_name(upstream, name) not in METHODS
        }

    def look_up(self, call: Call, seconds: float) -> Result:
        found = self.find_tool(call.tool)
        if found is None or not self.is_accepted(call.tool):
            raise Unknown("no server offers it as it was accepted")
        result = self.ask(call.tool, found[0], {"name": found[1], "arguments": call.arguments}, seconds)
        if result.get("resultType", "complete") != "complete" or "content" not in result:
            raise Unknown("the server gave no finished result")
        return wire.tool_result(result)

    def having(self, capability: str) -> list[Upstream]:
        return [each for each in self.all if capability in each.capabilities or len(self.all) == 1]

    def owner_of(self, uri: str) -> Upstream:
        """The server of a resource: the only one that has any, or the one that lists it or its template."""
        candidates = self.having("resources")
        if len(candidates) == 1:
            return candidates[0]
        if uri not in self._owners:
            self._owners = dict(_addresses(reversed(candidates)))
        starts = [
            start for start in self._owners if uri == start or (start.endswith("{") and uri.startswith(start[:-1]))
        ]
        if not starts:
            raise RpcError(wire.INVALID_PARAMS, "No server lists that resource.")
        return self._owners[max(starts, key=lambda start: (start == uri, len(start)))]

    def close(self) -> None:
        self._each(Upstream.close)

    def _publish_tools(self) -> None:
        """Pass on each new list of tools, before any call is judged against the old one."""
        with self._publishing:
            lists = [upstream.tools for upstream in self.all]
            if list(map(id, lists)) != list(map(id, self._published)):
                tools = self.tools()
                # A server that lists nothing may still be starting. The rules on its tools must not stop the others.
                empty = [each.name for each in self.all if not each.tools and len(self.all) > 1]
                self.on_tools(tools, sorted({*self.unlisted(), *empty}))
                self._published = lists
                for name in sorted(tools.keys() - self._too_long):
                    if self._prefixed and (warning := name_warning(name)):
                        self._too_long.add(name)
                        log.warning("%s", warning)

    def _attempt(self, upstream: Upstream, job: Callable[[Upstream], None]) -> None:
        try:
            job(upstream)
        except ServerError as error:
            is_news = upstream.name not in self._faults
            self._faults[upstream.name] = (error, time.monotonic())
            if is_news and (len(self.all) > 1 or upstream.has_listed):
                log.warning("%s Its tools cannot be called until it is back.", error)
                self.on_fault(str(error))
        else:
            self._faults.pop(upstream.name, None)

    def _each(self, job: Callable[[Upstream], None]) -> None:
        if len(self.all) == 1:
            job(self.all[0])
            return
        with ThreadPoolExecutor(len(self.all)) as pool:
            list(pool.map(job, self.all))


def _ask(config: Config, tool: str, upstream: Upstream, params: Json, seconds: float) -> Json:
    if any(settings.staged and matches(pattern, tool) for pattern, settings in config.tools.items()):
        raise Unknown("a staged tool answers lookups only in the gateway")
    return upstream.look_up(params, seconds)


def _addresses(upstreams: Iterable[Upstream]) -> Iterable[tuple[str, Upstream]]:
    for upstream in upstreams:
        try:
            for resource in upstream.list_all("resources/list", "resources"):
                yield str(resource.get("uri")), upstream
            for template in upstream.list_all("resources/templates/list", "resourceTemplates"):
                yield "".join(str(template.get("uriTemplate")).partition("{")[:2]), upstream
        except (RpcError, ServerError):
            continue


def _connector(
    name: str, server: Server, folder: Path, state: Path | None, secrets: Secrets, quiet: bool
) -> Launch | Callable[[Receiver], Transport]:
    expand = partial(secrets.expand, where=f"Server `{name}`")
    if server.url:
        from stopgo.hosts.mcp.remote import remote_connector

        return remote_connector(name, server, folder, state, secrets)
    # Few variables are inherited, so that one server does not get another's secrets.
    basic = {key: os.environ[key] for key in BASIC_ENVIRONMENT if key in os.environ}
    own = {key: os.environ[key] for key in server.pass_env if key in os.environ}
    if "STOPGO_STATE" in own:
        own |= without_password({"STOPGO_STATE": own["STOPGO_STATE"]})
    own |= {key: expand(value) for key, value in server.env.items()}
    secrets.notice(own)
    if server.builtin:
        return Launch(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("shell_server.py"))], basic | own, None, own
        )
    command = [expand(part, secret=False) for part in server.command or ()]
    return Launch(command, basic | own, folder / server.cwd, own, quiet)
