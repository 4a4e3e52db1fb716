"""The broker's unix socket, with a thread for each connection."""

import logging
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from stopgo.core.errors import StopgoError
from stopgo.sandbox.broker.dial import Resolver, system_resolver
from stopgo.sandbox.broker.exchange import Exchange
from stopgo.sandbox.broker.grants import Decide, Grants
from stopgo.sandbox.broker.wire import Sockets

_STOP_SECONDS = 5.0
_PAUSE_SECONDS = 0.05
log = logging.getLogger("stopgo")


class Broker:
    """The proxy server, as a context manager.

    On exit it cuts every connection and waits until outcomes are recorded.
    """

    def __init__(
        self,
        path: Path,
        grants: Grants,
        decide: Decide,
        resolve: Resolver = system_resolver,
        told: Callable[[str], object] = str,
    ) -> None:
        """`told` is called with the text of each answer that the broker gives in a server's place."""
        self._told = told
        self._path = path
        self._grants = grants
        self._decide = decide
        self._resolve = resolve
        self._live: dict[threading.Thread, Sockets] = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._accepting = threading.Thread(target=self._accept, name="stopgo-broker", daemon=True)

    def __enter__(self) -> Self:
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            self._listener.bind(str(self._path))
            os.chmod(self._path, 0o600)  # Done before listening, since whoever connects can use the credentials.
            self._listener.listen(socket.SOMAXCONN)
        except OSError as error:
            self._listener.close()
            raise StopgoError(f"The broker cannot listen at {self._path}: {error}.") from None
        self._listener.setblocking(False)
        self._wake, self._woken = socket.socketpair()
        self._accepting.start()
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._wake.close()
        self._accepting.join()
        self._woken.close()
        self._listener.close()
        self._path.unlink(missing_ok=True)
        with self._changed:
            for sockets in self._live.values():
                sockets.cut()
            self._changed.wait_for(lambda: not self._live, _STOP_SECONDS)

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            while selector.select() and self._has_room():
                try:
                    self._start(self._listener.accept()[0])
                except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                    time.sleep(_PAUSE_SECONDS)

    def _has_room(self) -> bool:
        """Waits until a connection may be accepted.

        False if the broker is stopping. Others wait in the socket's queue.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or len(self._live) < self._grants.limits.connections)
            return not self._stopping

    def _start(self, connection: socket.socket) -> None:
        sockets = Sockets()
        thread = threading.Thread(target=self._serve, args=(sockets.add(connection), sockets), daemon=True)
        with self._changed:
            thread.start()
            self._live[thread] = sockets

    def _serve(self, connection: socket.socket, sockets: Sockets) -> None:
        try:
            Exchange(connection, sockets, self._grants, self._decide, self._resolve, self._told).run()
        except Exception:
            log.exception("The broker dropped a request.")
        finally:
            sockets.close()
            with self._changed:
                del self._live[threading.current_thread()]
                self._changed.notify_all()
