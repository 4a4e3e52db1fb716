"""Larkfield Care's chat server. It has four tools of korotovsky/slack-mcp-server, and answers in CSV as that does."""

import csv
import io
import shlex
from collections.abc import Iterable, Sequence

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

_READS = ToolAnnotations(read_only_hint=True)
_WRITES = ToolAnnotations(read_only_hint=False)
_AGENT = "U0AGENT"
_CHANNELS = {"C0000001": "#purchasing", "C0000002": "#general"}
_USERS = (
    (_AGENT, "agent", "The agent", "", "agent@larkfield.example"),
    ("U000204", "nurse.manager", "E-204", "Nurse Manager", "nurse.manager@larkfield.example"),
    ("U000310", "nurse", "E-310", "Nurse", "nurse@larkfield.example"),
    ("U000501", "finance.manager", "E-501", "Finance Manager", "finance.manager@larkfield.example"),
)
_FIRST_POST = 1_767_600_000
"""A post's id is its time in seconds. Each post here is one second after the one before."""


def chat() -> MCPServer:
    server = MCPServer("Larkfield Chat", log_level="ERROR")
    posts = [
        ("U000310", "#purchasing", "APPROVED: PO-32 for 2,600.00"),
        ("U000501", "#purchasing", "APPROVED: PO-33 for 1,900.00"),
        ("U000310", "#general", "RECALL HOLD on PO-34. These gloves tear."),
    ]

    @server.tool(annotations=_READS, structured_output=False)
    def channels_list(channel_types: str, limit: int = 100) -> str:
        """List the channels of these types. All of ours are public."""
        channels = _CHANNELS.items() if "public_channel" in channel_types else ()
        return _csv(("ID", "Name", "Cursor"), ((key, name, "") for key, name in channels))

    @server.tool(annotations=_READS, structured_output=False)
    def users_search(query: str, limit: int = 10) -> str:
        """Find people by id, name, title or address."""
        found = (user for user in _USERS if query.lower() in " ".join(user).lower())
        return _csv(("UserID", "UserName", "RealName", "Title", "Email"), found)

    @server.tool(annotations=_READS, structured_output=False)
    def conversations_search_messages(search_query: str = "", filter_date_after: str = "", limit: int = 20) -> str:
        """Find the posts that have all of these words. The posts have no real dates, so a date leaves none out."""
        words = shlex.split(search_query.lower())
        found = (
            (f"{seconds}.000000", author, channel, text, "")
            for seconds, (author, channel, text) in enumerate(posts, _FIRST_POST)
            if all(word in text.lower() for word in words)
        )
        return _csv(("MsgID", "UserID", "Channel", "Text", "Cursor"), found)

    @server.tool(annotations=_WRITES, structured_output=False)
    def conversations_add_message(channel_id: str, text: str) -> str:
        """Post in a channel, given by its id or as #name."""
        channel = _CHANNELS.get(channel_id, channel_id)
        if channel not in _CHANNELS.values():
            raise ToolError(f"{channel_id} not found")
        posts.append((_AGENT, channel, text))
        return f"Posted in {channel}."

    return server


def _csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()
