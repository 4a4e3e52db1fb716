"""sooperset/mcp-atlassian: Jira's tickets and Confluence's pages."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import Unknown
from stopgo.core.values import Call
from stopgo.facts.messages.documents import Documents
from stopgo.facts.messages.tracker import Tracker
from stopgo.facts.messages.values import Adapted, Lookup, Person, Post, Sends
from stopgo.policy.mappings.jira_fields import CANCELLED, DETAILS, with_fields
from stopgo.policy.mappings.mapping import (
    Arguments,
    ServerMapping,
    Setup,
    list_in,
    object_in,
    reads_result,
    required,
)

_FIELDS = "summary,description,status,reporter,created,project,comment"
_MAX_COMMENTS = 100
_MAX_HITS = 50
_CREATE_ARGUMENTS = ("project_key", "summary", "issue_type", "assignee", "description")
_PAGE_OPTIONS = ("content_format", "page_width", "table_layout")
_PAGES = (
    Sends(
        "confluence_create_page",
        channel="space_key",
        subject="title",
        text="content",
        files="content_file",
        ignores=_PAGE_OPTIONS,
    ),
    Sends(
        "confluence_update_page",
        channel="page_id",
        subject="title",
        text=["content", "version_comment"],
        files="content_file",
        ignores=_PAGE_OPTIONS,
    ),
    Sends("confluence_update_page_section", channel="page_id", text="new_content", ignores="content_format"),
    Sends("confluence_create_page_from_template", channel="space_key", subject="title"),
    Sends("confluence_copy_page", channel="destination_space_key", subject="new_title"),
    Sends("confluence_add_comment", channel="page_id", text="body"),
    Sends("confluence_add_inline_comment", channel="page_id", text="body"),
    Sends("confluence_reply_to_comment", channel="comment_id", text="body"),
    Sends(
        "confluence_upload_attachment",
        channel="content_id",
        text="comment",
        files=["file_path", "filename"],
        ignores="content_base64",
    ),
    Adapted(
        "confluence_upload_attachments",
        channel="content_id",
        text="comment",
        files="file_paths",
        reshape=lambda arguments: {**arguments, "file_paths": _paths(arguments.get("file_paths"))},
    ),
)


def mapping(setup: Setup) -> ServerMapping:
    fields: dict[str, Any] = {"subject": "summary", "text": ["description", "comment"], "details": DETAILS}
    tracker = Tracker(
        Adapted("jira_create_issue", channel="project_key", reshape=with_fields("additional_fields"), **fields),
        Adapted(
            "jira_update_issue",
            edits="issue_key",
            files="attachments",
            ignores="return_fields",
            reshape=_update,
            **fields,
        ),
        Adapted(
            "jira_transition_issue",
            replies_to="issue_key",
            edits="edited",
            ignores="transition_id",
            reshape=_transition,
            context=_target_status,
            **fields,
        ),
        Sends("jira_add_comment", replies_to="issue_key", text="body", ignores="visibility"),
        Adapted(
            "jira_edit_comment",
            edits="comment_id",
            text="body",
            ignores=["issue_key", "visibility"],
            reshape=lambda given: {**given, "comment_id": f"{given.get('issue_key')}/{given.get('comment_id')}"},
        ),
        Adapted("jira_add_worklog", replies_to="issue_key", text="comment", details=["time_spent", "started"]),
        Adapted(
            "jira_create_issue_link",
            replies_to=["inward_issue_key", "outward_issue_key"],
            text="comment",
            details="link_type",
            ignores="comment_visibility",
        ),
        Sends("jira_create_remote_issue_link", replies_to="issue_key", text=["title", "summary", "url"]),
        Sends("jira_move_issue", channel="target_project_key", replies_to="issue_key"),
        Sends("jira_update_proforma_form_answers", replies_to="issue_key", text="answers", ignores="form_id"),
        # It names a service desk and no project, so its `channel` is unknown.
        Adapted(
            "jira_create_customer_request",
            channel="service_desk_id",
            reshape=with_fields("request_field_values"),
            **fields,
        ),
        own=lambda lookup: required(setup.user_ids, "Jira account id"),
        read=_read,
        search=_search,
        projects=_projects,
        person=_person,
        sent_id=_created_key,
    )
    lookups = [
        "jira_get_issue",
        "jira_get_transitions",
        "jira_search",
        "jira_get_all_projects",
        "jira_get_user_profile",
    ]
    return ServerMapping([tracker, Documents(*_PAGES)], lookups, wrappers={"jira_batch_create_issues": _creations})


def _created_key(result: Any) -> str | None:
    """The key of a new ticket. A comment is known by its author."""
    return result["issue"]["key"] if "issue" in result and "created" in result["message"] else None


def _creations(arguments: Arguments) -> list[Call]:
    calls = []
    for item in list_in(arguments.get("issues"), "issues"):
        issue = object_in(item, "issues")
        named = {name: issue.pop(name) for name in _CREATE_ARGUMENTS if name in issue}
        calls.append(Call("jira_create_issue", {**named, "additional_fields": jsonio.dumps(issue).decode()}))
    return calls


def _update(arguments: Arguments) -> Arguments:
    return with_fields("fields", "additional_fields")(
        {**arguments, "attachments": _paths(arguments.get("attachments"))}
    )


def _transition(arguments: Arguments) -> Arguments:
    edited = arguments.get("issue_key") if object_in(arguments.get("fields"), "fields") else None
    return {**with_fields("fields")(arguments), "edited": edited}


def _paths(given: Any) -> list[Any]:
    """Paths come as a JSON list, or with commas between them."""
    if isinstance(given, str) and not given.lstrip().startswith("["):
        return [path.strip() for path in given.split(",")]
    return list_in(given, "attachments")


@reads_result
def _target_status(lookup: Lookup, arguments: Arguments) -> list[str]:
    """The server does not always give a transition's status. Its name then stands in."""
    offered = lookup("jira_get_transitions", issue_key=arguments["issue_key"])
    chosen = [each for each in offered if str(each["id"]) == str(arguments["transition_id"])]
    if not chosen:
        raise Unknown("the ticket has no such transition")
    return [each.get("to_status") or each["name"] for each in chosen]


@reads_result
def _posts_of(lookup: Lookup, key: str) -> list[Post]:
    """A ticket, and then its comments."""
    issue = lookup("jira_get_issue", issue_key=key, fields=_FIELDS, comment_limit=_MAX_COMMENTS, update_history=False)

    def post(name: str, author: dict[str, Any] | None, text: str | None, created: str | None) -> Post:
        user = (author.get("account_id") or author["name"]) if author else ""
        project = issue["key"].rpartition("-")[0]
        return Post(name, user, text or "", subject=issue["summary"], channel=project, at=_moment(created))

    found = [post(issue["key"], issue.get("reporter"), issue.get("description"), issue.get("created"))]
    for each in issue.get("comments", ()):
        found.append(post(f"{issue['key']}/{each['id']}", each.get("author"), each["body"], each.get("created")))
    return found


def _moment(text: str | None) -> datetime | None:
    """A ticket's time ends in the abbreviation of the server's own zone, and only UTC is unambiguous."""
    with suppress(ValueError):
        moment = datetime.fromisoformat((text or "").replace(" UTC", "+00:00"))
        return moment if moment.tzinfo else None
    return None


def _read(lookup: Lookup, key: str) -> Post | None:
    ticket, _, comment = key.partition("/")
    posts = _posts_of(lookup, ticket)
    return next((post for post in posts if post.id.partition("/")[2] == comment), None)


@reads_result
def _search(lookup: Lookup, phrase: str) -> list[Post]:
    words = " ".join(phrase.replace('"', " ").replace("\\", " ").split())
    result = lookup("jira_search", jql=f'text ~ "\\"{words}\\""', fields="status", limit=_MAX_HITS)
    if result.get("next_page_token") or result["total"] > len(result["issues"]):
        raise Unknown(f"over {_MAX_HITS} tickets match")
    found = []
    for issue in result["issues"]:
        if issue["status"]["name"].lower() not in CANCELLED:
            posts = _posts_of(lookup, issue["key"])
            if len(posts) > _MAX_COMMENTS:
                raise Unknown(f"`{issue['key']}` may have more comments than the server gives")
            found += posts
    return found


@reads_result
def _projects(lookup: Lookup) -> list[str]:
    return [project["key"] for project in lookup("jira_get_all_projects")]


@reads_result
def _person(lookup: Lookup, key: str) -> Person:
    if not key:
        return Person()
    user = lookup("jira_get_user_profile", user_identifier=key)["user"]
    return Person(user["display_name"], address=user.get("email") or "")
