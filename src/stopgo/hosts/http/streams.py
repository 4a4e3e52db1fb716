"""Carries messages from the gateway's threads to one HTTP response."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from stopgo.core import jsonio
from stopgo.hosts.http.messages import hung_up
from stopgo.hosts.mcp.wire import Json

QUIET_SECONDS = 15.0
"""After this long with no message a comment is sent, since hosts and proxies give up on a silent response."""
MAX_HELD_BYTES = 2 * jsonio.MAX_BYTES
_EVENTS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}


@dataclass(frozen=True)
class Item:
    """One encoded message. `error` is the code of an answer that is an error."""

    data: bytes
    is_answer: bool
    error: int | None


class Outbox:
    """The queue of one response. Any thread puts, and the event loop takes. The answer is its last message."""

    def __init__(self, *, events: bool, plain: bool) -> None:
        self.events, self.plain = events, plain
        """Whether the client takes a stream of events, and whether it takes plain JSON."""
        self.closed = False
        self._items: deque[Item] = deque()
        self._held = 0
        self._lock = threading.Lock()
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()

    def put(self, message: Json) -> bool:
        """False if the message is dropped. A client that does not read loses notifications, but never its answer."""
        item = Item(jsonio.dumps(message), "method" not in message, message.get("error", {}).get("code"))
        with self._lock:
            if self.closed or not (item.is_answer or (self.events and self._held < MAX_HELD_BYTES)):
                return False
            self._items.append(item)
            self._held += len(item.data)
            self.closed = item.is_answer
        self._wake()
        return True

    def close(self) -> None:
        with self._lock:
            self.closed = True
        self._wake()

    async def take(self, seconds: float | None) -> Item | None:
        """None once it is closed and empty. Raises TimeoutError."""
        async with asyncio.timeout(seconds):
            while True:
                self._changed.clear()
                with self._lock:
                    if self._items:
                        self._held -= len(self._items[0].data)
                        return self._items.popleft()
                    if self.closed:
                        return None
                await self._changed.wait()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(self._changed.set)


class Reply(Response):
    """Sends an outbox: as plain JSON if the answer comes first, or else as a stream. `done` runs however it ends.

    `head` gives the status and headers, from the code of the answer's error if that is known by then.
    """

    def __init__(
        self,
        outbox: Outbox,
        head: Callable[[int | None], tuple[int, dict[str, str]]],
        done: Callable[[], None],
        *,
        at_once: bool = False,
    ) -> None:
        super().__init__()
        self._outbox = outbox
        self._head = head
        self._done = done
        self._at_once = at_once and outbox.events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watcher = asyncio.create_task(hung_up(receive))
        watcher.add_done_callback(lambda _: self._outbox.close())
        try:
            await self._write(scope, receive, send)
        finally:
            watcher.cancel()
            self._outbox.close()
            self._done()

    async def _write(self, scope: Scope, receive: Receive, send: Send) -> None:
        outbox = self._outbox
        item = None
        if not self._at_once:
            with suppress(TimeoutError):
                item = await outbox.take(QUIET_SECONDS if outbox.events else None)
        status, headers = self._head(item.error if item else None)
        if item and item.is_answer and (outbox.plain or status != 200):
            await Response(item.data, status, headers, "application/json")(scope, receive, send)
            return
        if not outbox.events:
            await Response(status_code=204)(scope, receive, send)  # Cancelled, so there is no answer.
            return
        raw = [(name.lower().encode(), value.encode()) for name, value in (_EVENTS | headers).items()]
        await send({"type": "http.response.start", "status": 200, "headers": raw})
        while True:
            chunk = b"event: message\ndata: %b\n\n" % item.data if item else b":\n\n"
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            try:
                if (item := await outbox.take(QUIET_SECONDS)) is None:
                    break
            except TimeoutError:
                item = None
        await send({"type": "http.response.body", "body": b""})
