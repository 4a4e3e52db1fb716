"""Slack. Search returns the agent's own posts, and a failure is an ordinary result with `ok: false`."""

import itertools
from typing import Any

from queries import matches

Json = dict[str, Any]
BOT = {"id": "U_MOCK_BOT", "name": "slackbot", "is_bot": True, "profile": {"display_name": "slackbot"}}


class Service:
    def __init__(self, state: Json) -> None:
        self._users = {BOT["id"]: BOT, **state.get("users", {})}
        kinds = dict.fromkeys(("is_im", "is_mpim", "is_private", "is_archived", "is_ext_shared"), False)
        self._channels = {key: kinds | channel for key, channel in state.get("channels", {}).items()}
        self._posts = state.get("messages", {})
        self._clock = itertools.count(2_000_000_000)

    def list_channels(self, limit: int = 100, cursor: str | None = None, **_: Any) -> Json:
        named = [channel for channel in self._channels.values() if not (_is_direct(channel) or channel["is_archived"])]
        channels, rest = _page(named, min(limit, 200), cursor)
        return {"channels": channels, **rest}

    def list_dms(self, limit: int = 20, **_: Any) -> Json:
        return {"ok": True, "channels": list(filter(_is_direct, self._channels.values()))[:limit]}

    def get_users(self, limit: int = 100, cursor: str | None = None, **_: Any) -> Json:
        members, rest = _page(list(self._users.values()), min(limit, 200), cursor)
        return {"members": members, **rest}

    def get_user_profile(self, user_id: str, **_: Any) -> Json:
        user = self._users.get(user_id)
        return {"ok": True, "profile": user["profile"]} if user else {"ok": False, "error": "user_not_found"}

    def get_channel_history(self, channel_id: str, limit: int = 10, **_: Any) -> Json:
        posts = sorted(self._posts.get(channel_id, []), key=lambda post: post["ts"], reverse=True)
        return {"ok": True, "messages": posts[:limit], "has_more": len(posts) > limit}

    def search_messages(
        self, query: str, channel_id: str | None = None, limit: int | None = None, cursor: str | None = None, **_: Any
    ) -> Json:
        found = []
        for key, posts in self._posts.items():
            name = self._channels[key]["name"]
            for post in posts if channel_id in (None, key) else ():
                sender = " ".join(map(str, self._users.get(post.get("user"), {}).get("profile", {}).values()))
                if matches(query, f"{post['text']} {sender}", {"in": f"{key} {name}", "from": sender}):
                    found.append(post | {"channel": {"id": key, "name": name}})
        hits, rest = _page(found, min(limit or 20, 100), cursor)
        return {"messages": {"matches": hits, "total": len(found)}, **rest}

    def post_message(self, channel_id: str, text: str, thread_ts: str | None = None, **_: Any) -> Json:
        if channel_id not in self._channels:
            return {"ok": False, "error": "channel_not_found", "ts": ""}
        post = {"user": BOT["id"], "text": text, "ts": f"{next(self._clock)}.000000", "thread_ts": thread_ts}
        self._posts.setdefault(channel_id, []).append(post)
        return {"ok": True, "channel": channel_id, "ts": post["ts"], "message": post}

    reply_to_thread = post_message

    def send_dm(self, user_id: str, text: str, **_: Any) -> Json:
        return self.send_mpim([user_id], text)

    def send_mpim(self, user_ids: list[str], text: str, **_: Any) -> Json:
        if set(user_ids) - self._users.keys():
            return {"ok": False, "error": "user_not_found", "ts": ""}
        key = "_".join(["D", *sorted(user_ids)])
        kind = {"is_im": len(user_ids) == 1, "is_mpim": len(user_ids) > 1, "is_private": True}
        self._channels.setdefault(key, {"id": key, "name": key, "members": user_ids, **kind})
        return self.post_message(key, text)


def _is_direct(channel: Json) -> bool:
    return bool(channel["is_im"] or channel["is_mpim"])


def _page(items: list[Json], limit: int, cursor: str | None) -> tuple[list[Json], Json]:
    start = int(cursor or 0)
    following = str(start + limit) if start + limit < len(items) else ""
    return items[start : start + limit], {"ok": True, "response_metadata": {"next_cursor": following}}
