"""Keeps the broker's refusals until the agent or the user can be told."""

import threading

_MOST_KEPT = 20


class Refusals:
    """The latest refusals and failures that nobody has been told of, each once."""

    def __init__(self) -> None:
        self._texts: dict[str, None] = {}
        self._lock = threading.Lock()

    def add(self, text: str) -> None:
        with self._lock:
            self._texts[text] = None
            if len(self._texts) > _MOST_KEPT:
                del self._texts[next(iter(self._texts))]

    def take(self) -> str:
        with self._lock:
            texts, self._texts = self._texts, {}
        return "\n".join(texts)
