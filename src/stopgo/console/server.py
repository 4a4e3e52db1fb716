"""Running the console: the socket, the first token, notifications and uvicorn."""

import asyncio
import errno
import ipaddress
import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Protocol

import uvicorn
from starlette.routing import BaseRoute

from stopgo.console.app import create_app
from stopgo.console.origins import AllowedOrigins, host_names
from stopgo.core.errors import StopgoError
from stopgo.gate.reloading import LivePolicy
from stopgo.ledger.database import local_user
from stopgo.ledger.search.upkeep import kept_up_to_date
from stopgo.ledger.store import Ledger
from stopgo.ledger.tokens import Tokens
from stopgo.policy.config import Config
from stopgo.policy.source import read_source
from stopgo.review.notifier import Notifier

log = logging.getLogger("stopgo")


class ExtraRoutes(Protocol):
    """More routes that share the console's port and its Host check. They authenticate their own callers."""

    @property
    def routes(self) -> Sequence[BaseRoute]: ...
    def close(self) -> None: ...


class _Server(uvicorn.Server):
    """A uvicorn server that closes the extra routes when it shuts down."""

    guest: ExtraRoutes | None = None

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Close them first, since uvicorn waits for their open streams and then lets the signal end the process.
        if self.guest:
            await asyncio.to_thread(self.guest.close)
        await super().shutdown(sockets)


def run_console(
    policy: Path,
    state: Path | None = None,
    *,
    decided: Callable[[Ledger, str], object],
    port: int,
    host: str = "127.0.0.1",
    allowed_hosts: Sequence[str] = (),
    reviewer: str | None = None,
    guest: Callable[[LivePolicy, Ledger, AllowedOrigins], ExtraRoutes] | None = None,
) -> None:
    """Serves until interrupted. `reviewer` gets a new token, which is printed and replaces any earlier one."""
    others = host_names(allowed_hosts)
    source = read_source(policy)
    # The socket comes first, so that a busy port does not use up a token that nobody saw.
    with listen(host, port) as listener:
        ledger = Ledger.open(state)
        live = LivePolicy(source, ledger)
        origins = AllowedOrigins(host, lambda: live.source.config.review.console_url, others)
        app = create_app(ledger, live, origins, decided)
        notifier = Notifier(ledger, lambda: live.source)
        live.on_change = notifier.wake
        api = guest(live, ledger, origins) if guest else None
        app.router.routes += api.routes if api else []
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback and not origins.secure:
            log.warning("Tokens will cross the network unencrypted. Serve through HTTPS, and set [review] console_url.")
        welcome = _how_to_sign_in(ledger.tokens, source.config, reviewer)
        print(f"The console is at {_url(address, port)}\n{welcome}", flush=True)
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=5,
        )
        server = _Server(config)
        server.guest = api
        with closing(ledger.db), kept_up_to_date(ledger.search.index):
            notifier.wake()
            try:
                server.run([listener])
            finally:
                notifier.stop()


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65_535:
        raise StopgoError("A port is 0 to 65535.")
    listener = None
    try:
        # With its protocol named, asyncio turns off Nagle's delay on each connection.
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise StopgoError(f"Port {port} is in use. Choose another with --port; 0 takes a free one.") from None
        raise StopgoError(f"The console cannot listen on {host}, port {port}: {error}. Check --host.") from None
    return listener


def _url(address: str, port: int) -> str:
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _how_to_sign_in(tokens: Tokens, config: Config, reviewer: str | None) -> str:
    if config.sign_in and reviewer is None:
        return f"Reviewers sign in through {config.sign_in.issuer}, at {config.review.console_url}"
    named = any(group.members for group in config.reviewers.values())
    if reviewer is None and not named and local_user() not in tokens.holders("reviewer"):
        reviewer = local_user()
    if reviewer:
        return (
            f"Sign in as `{reviewer}` with this token, which is shown only once:\n{tokens.issue('reviewer', reviewer)}"
        )
    return f"Sign in with a reviewer's token. To issue one: stopgo token reviewer {'NAME' if named else local_user()}"
