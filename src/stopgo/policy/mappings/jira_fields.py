"""Jira's fields and rich text, which every Jira server takes in the same form."""

from collections.abc import Callable
from typing import Any

from stopgo.policy.mappings.mapping import Arguments, object_in

DETAILS = (
    *("issue_type", "issuetype", "assignee", "reporter", "priority", "labels", "components", "parent"),
    *("status", "resolution", "duedate", "fixVersions", "versions"),
)
"""The fields that are not prose."""
CANCELLED = ("cancelled", "canceled")
_INLINE = ("text", "mention", "emoji", "inlineCard", "status", "date")


def with_fields(*names: str) -> Callable[[Arguments], Arguments]:
    """Reshape a call so that the fields inside these arguments stand beside its other arguments."""

    def reshape(arguments: Arguments) -> Arguments:
        flat = {name: value for name, value in arguments.items() if name not in names}
        for name in names:
            for key, value in object_in(arguments.get(name), name).items():
                value = plain_text(value) if isinstance(value, dict) and value.get("type") == "doc" else value
                if key.lower() == "project":  # It overrides the call's own project on some servers.
                    key, value = "project_key", value.get("key", value) if isinstance(value, dict) else value
                # Servers differ on which of two values wins, so keep both.
                flat[key] = [flat[key], value] if flat.get(key) else value
        return flat

    return reshape


def plain_text(node: Any) -> str:
    """The text of Atlassian's document format, with the targets of its links."""
    if not isinstance(node, dict):
        return "" if node is None else str(node)
    children = node.get("content") or []
    inline = any(isinstance(child, dict) and child.get("type") in _INLINE for child in children)
    text = str(node.get("text") or "") + ("" if inline else "\n").join(map(plain_text, children))
    if node.get("type") == "hardBreak":
        return "\n"
    attributes = [each.get("attrs") or {} for each in (node, *(node.get("marks") or ()))]
    extras = [str(each[key]) for each in attributes for key in ("text", "title", "alt", "url", "href") if key in each]
    return text + "".join(f" {extra} " for extra in extras)
