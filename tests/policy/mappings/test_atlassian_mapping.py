"""sooperset/mcp-atlassian."""

import json

import pytest

from mapping_support import Mapped, check_against_schemas, part, with_secret
from stopgo import Unknown

ISSUE = {
    "key": "AP-1",
    "summary": "Pay PO-1",
    "status": {"name": "Open"},
    "reporter": {"account_id": "ann"},
    "created": "2026-03-01 09:00:00 CST",
    "comments": [{"id": "7", "body": "Fine", "author": {"name": "bob"}, "created": "2026-03-02T09:00:00.000+0100"}],
}
ANSWERS = {
    "jira_get_issue": ISSUE,
    "jira_search": {"total": -1, "issues": [ISSUE]},
    "jira_get_transitions": [{"id": 5, "name": "Close", "to_status": "Done"}, {"id": 6, "name": "Reopen"}],
    "jira_get_user_profile": {"user": {"display_name": "Ann Lee", "email": None}},
}
NEW = {"project_key": "AP", "summary": "Pay", "issue_type": "Task"}
WRITES = [
    ("jira_create_issue", {**NEW, "description": "WORDS"}),
    ("jira_create_issue", {**NEW, "additional_fields": '{"customfield_1": "WORDS"}'}),
    ("jira_batch_create_issues", {"issues": json.dumps([NEW, {**NEW, "environment": "WORDS"}])}),
    ("jira_update_issue", {"issue_key": "AP-1", "fields": '{"description": "WORDS"}'}),
    (
        "jira_update_issue",
        {"issue_key": "AP-1", "fields": '{"summary": "a"}', "additional_fields": '{"summary": "WORDS"}'},
    ),
    ("jira_transition_issue", {"issue_key": "AP-1", "transition_id": "5", "comment": "WORDS"}),
    ("jira_transition_issue", {"issue_key": "AP-1", "transition_id": "5", "fields": '{"description": "WORDS"}'}),
    ("jira_add_comment", {"issue_key": "AP-1", "body": "WORDS"}),
    ("jira_edit_comment", {"issue_key": "AP-1", "comment_id": "7", "body": "WORDS"}),
    ("jira_add_worklog", {"issue_key": "AP-1", "time_spent": "1h", "comment": "WORDS"}),
    ("jira_create_remote_issue_link", {"issue_key": "AP-1", "url": "https://corp.test", "title": "WORDS"}),
    ("confluence_create_page", {"space_key": "OPS", "title": "Plan", "content": "WORDS"}),
    ("confluence_add_comment", {"page_id": "9", "body": "WORDS"}),
]


@pytest.fixture
def jira(tmp_path):
    return Mapped(tmp_path, "sooperset/mcp-atlassian", dict(ANSWERS))


@pytest.mark.parametrize(("tool", "arguments"), WRITES)
def test_every_way_in_for_text_is_judged(jira, tool, arguments):
    assert jira.rules(tool, **arguments) == []
    assert jira.rules(tool, **with_secret(arguments)) == ["secret"]


def test_a_project_among_the_fields_counts_too(jira):
    facts = jira.message("jira_create_issue", **NEW, additional_fields='{"project": {"key": "HR"}}')
    assert facts["recipients"] == ["#AP", "#HR"]
    assert "recipients" not in jira.message("jira_create_issue", **NEW, additional_fields='{"project": {"id": "10"}}')


def test_a_moved_ticket_is_in_its_new_project(jira):
    assert jira.message("jira_add_comment", issue_key="OLD-4", body="hi")["channel"] == "AP"


@pytest.mark.parametrize(("transition", "status"), [("5", "Done"), ("6", "Reopen")])
def test_a_transition_has_its_status_or_else_its_name(jira, transition, status):
    facts = jira.message("jira_transition_issue", issue_key="AP-1", transition_id=transition)
    assert part(facts, "body", "text") == ("", f"{status}\nAP-1\nPay PO-1")


@pytest.mark.parametrize("given", ['["a.pdf", "b.pdf"]', "a.pdf, b.pdf"])
def test_attachments_are_files(jira, given):
    assert jira.message("jira_update_issue", issue_key="AP-1", fields="{}", attachments=given)["files"] == [
        "a.pdf",
        "b.pdf",
    ]


def test_search_gives_tickets_and_comments(jira):
    ticket, comment = jira.posts("ticket", "PO-1", by_agent=False, authors=lambda person: person.name == "Ann Lee")
    assert (ticket.author, ticket.at) == ("ann", None)
    assert (comment.id, comment.author, comment.at.isoformat()) == ("AP-1/7", "bob", "2026-03-02T09:00:00+01:00")


@pytest.mark.parametrize("more", [{"total": 51}, {"next_page_token": "t"}])
def test_a_part_of_the_hits_is_unknown(jira, more):
    jira.answers["jira_search"] = ANSWERS["jira_search"] | more
    with pytest.raises(Unknown):
        jira.posts("ticket", "PO-1")


def test_calls_and_lookups_fit_the_servers_schemas(tmp_path):
    check_against_schemas(tmp_path, "sooperset/mcp-atlassian", ANSWERS, WRITES)
