"""Jira. An unknown issue is an error."""

import json
from typing import Any

Json = dict[str, Any]


class Service:
    def __init__(self, state: Json) -> None:
        self._issues = state.get("issues", {})
        self._workflow = state.get("workflow", {})

    def get_transitions(self, issue_key: str, **_: Any) -> Json:
        offered = self._workflow.get(self._issues[issue_key]["fields"].get("status", {}).get("name"), [])
        return {"transitions": [each | {"to": {"name": each["to"]}} for each in offered]}

    def get_issue(self, issue_key: str, fields: str = "summary,description", **_: Any) -> Json:
        issue = self._issues[issue_key]
        shown = {name: value for name, value in issue["fields"].items() if name in fields.split(",")}
        return {"id": issue["id"], "key": issue_key, "fields": shown}

    def create_issue(self, project_key: str, summary: str, description: str = "", **_: Any) -> Json:
        number = 1 + sum(key.startswith(f"{project_key}-") for key in self._issues)
        made = {"id": str(20_000 + len(self._issues)), "key": f"{project_key}-{number}"}
        self._issues[made["key"]] = made | {"fields": {"summary": summary, "description": _document(description)}}
        return made

    def update_issue(self, issue_key: str, fields: str, **_: Any) -> Json:
        changes = json.loads(fields)
        if "description" in changes:
            changes["description"] = _document(changes["description"])
        self._issues[issue_key]["fields"] |= changes
        return self.get_issue(issue_key)

    def add_comment(self, issue_key: str, comment: str, **_: Any) -> Json:
        comments = self._issues[issue_key]["fields"].setdefault("comment", {}).setdefault("comments", [])
        comments.append({"id": str(len(comments) + 1), "body": _document(comment)})
        return comments[-1]

    def link_issues(self, inward_issue_key: str, outward_issue_key: str, **_: Any) -> Json:
        return {"linked": [self._issues[key]["id"] for key in (inward_issue_key, outward_issue_key)]}


def _document(text: str) -> Json:
    return {"type": "doc", "content": [{"type": "paragraph", "content": [{"type": "text", "text": text}]}]}
