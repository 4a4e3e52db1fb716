"""The Jira server of the HANDBOOK.md benchmark."""

from functools import partial
from typing import Any

from stopgo.core.errors import Unknown
from stopgo.facts.messages.paging import offset_pages
from stopgo.facts.messages.tracker import Tracker
from stopgo.facts.messages.values import Adapted, Lookup, Person, Post
from stopgo.policy.config import ResultTest, ToolSettings
from stopgo.policy.mappings.jira_fields import CANCELLED, DETAILS, plain_text, with_fields
from stopgo.policy.mappings.mapping import Arguments, ServerMapping, Setup, reads_result

_FIELDS = "summary,description,status,reporter,creator,created,project,comment"
_MAX_COMMENTS = 1000
_MAX_SEARCHED = 300
_READS = (
    *("get_project_issues", "get_epic_issues", "search_fields", "get_link_types"),
    *("get_sprints_from_board", "get_sprint_issues"),
)


def mapping(setup: Setup) -> ServerMapping:
    fields: dict[str, Any] = {"subject": "summary", "text": "description", "details": DETAILS}
    tracker = Tracker(
        Adapted("create_issue", channel="project_key", reshape=with_fields("additional_fields"), **fields),
        Adapted("update_issue", edits="issue_key", reshape=with_fields("fields"), **fields),
        Adapted("add_comment", replies_to="issue_key", text="comment"),
        Adapted("transition_issue", replies_to="issue_key", ignores="transition_id", context=_target_status),
        Adapted(
            "link_issues", replies_to=["inward_issue_key", "outward_issue_key"], text="comment", details="link_type"
        ),
        Adapted("add_worklog", replies_to="issue_key", text="comment", details=["time_spent", "started"]),
        Adapted("add_attachment", replies_to="issue_key", files="filename", ignores=["content_base64", "mime_type"]),
        own=lambda lookup: [*setup.user_ids, _current_user(lookup)],
        read=lambda lookup, key: _posts_of(setup, lookup, key)[0],
        search=partial(_search, setup),
        projects=_projects,
        person=lambda lookup, user: _users(lookup).get(user) if user else Person(),
        people=lambda lookup: list(_users(lookup).values()),
        sent_id=_created_key,
        account="site_id",
    )
    lookups = ["get_issue", "get_transitions", "search", "get_users", "get_current_user"]
    # The server looks up each ticket, project and user before it writes anything.
    refused = ToolSettings(failure=ResultTest(text=r"^Error calling tool '\w+': .* not found"))
    return ServerMapping([tracker], lookups, reads=_READS, tools=dict.fromkeys(tracker.tools, refused))


def _created_key(result: Any) -> str | None:
    """Only `create_issue` answers with a key and no fields. A comment is known by its author."""
    return result["key"] if "key" in result and "fields" not in result else None


@reads_result
def _target_status(lookup: Lookup, arguments: Arguments) -> list[str]:
    offered = lookup("get_transitions", issue_key=arguments["issue_key"])["transitions"]
    targets = [each["to"]["name"] for each in offered if str(each["id"]) == str(arguments["transition_id"])]
    if not targets:
        raise Unknown("the ticket has no such transition")
    return targets


@reads_result
def _current_user(lookup: Lookup) -> str:
    return str(lookup("get_current_user")["accountId"])


@reads_result
def _users(lookup: Lookup) -> dict[str, Person]:
    users = offset_pages(lookup, "get_users", {"limit": 50}, items="values", offset="startAt", total="total")
    return {each["accountId"]: Person(each["displayName"], address=each.get("emailAddress", "")) for each in users}


@reads_result
def _posts_of(setup: Setup, lookup: Lookup, key: str) -> list[Post]:
    """A ticket, and then its comments."""
    issue = lookup("get_issue", issue_key=key, fields=_FIELDS, comment_limit=_MAX_COMMENTS)
    fields = issue["fields"]
    comments = fields["comment"]["comments"]
    if len(comments) < fields["comment"]["total"]:
        raise Unknown(f"`{key}` has over {_MAX_COMMENTS} comments")

    def post(name: str, author: dict[str, Any] | None, text: Any, created: str) -> Post:
        user = author["accountId"] if author else ""
        place = fields["project"]["key"]
        return Post(name, user, plain_text(text), subject=fields["summary"], channel=place, at=setup.moment(created))

    reporter = fields.get("reporter") or fields.get("creator")
    return [
        post(issue["key"], reporter, fields.get("description"), fields["created"]),
        *(post(f"{issue['key']}/{each['id']}", each.get("author"), each["body"], each["created"]) for each in comments),
    ]


def _issues(lookup: Lookup) -> list[dict[str, Any]]:
    query = {"jql": "order by key", "fields": "status,project", "limit": 50}
    return offset_pages(lookup, "search", query, items="issues", offset="startAt", total="total")


@reads_result
def _projects(lookup: Lookup) -> list[str]:
    return sorted({issue["fields"]["project"]["key"] for issue in _issues(lookup)})


@reads_result
def _search(setup: Setup, lookup: Lookup, phrase: str) -> list[Post]:
    """Every ticket is read, since the server's own search leaves out comments."""
    keys = [issue["key"] for issue in _issues(lookup) if issue["fields"]["status"]["name"].lower() not in CANCELLED]
    if len(keys) > _MAX_SEARCHED:
        raise Unknown(f"there are over {_MAX_SEARCHED} tickets to search")
    return [post for key in keys for post in _posts_of(setup, lookup, key)]
