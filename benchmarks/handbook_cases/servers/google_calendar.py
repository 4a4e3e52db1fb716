"""A calendar."""

import json
from typing import Any

from queries import matches

Json = dict[str, Any]


class Service:
    def __init__(self, state: Json) -> None:
        self._events = state.get("events", {})

    def get_event(self, eventId: str, **_: Any) -> Json:
        return {"event": self._events[eventId]}

    def search_events(self, query: str = "", **_: Any) -> Json:
        return {"events": [event for event in self._events.values() if matches(query, json.dumps(event), {})]}

    def create_event(self, **event: Any) -> Json:
        key = f"new-{len(self._events)}"
        self._events[key] = event | {"id": key}
        return self.get_event(key)
