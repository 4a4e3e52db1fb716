"""The four mappings for the HANDBOOK.md benchmark's servers."""

import json
from datetime import UTC, datetime

import pytest

from mapping_support import Mapped, part
from stopgo import Outcome, Unknown
from stopgo.facts.world import PastCall
from stopgo.gate.finish_run import account_for
from stopgo.messages import Person

LAST_PAGE = {"ok": True, "response_metadata": {"next_cursor": ""}}
MAILS = {
    "1": {"from": "ann@corp.test", "to": "Me@corp.test", "cc": None, "body_text": "PO-1 is fine", "folder": "INBOX"},
    "2": {"from": "me@corp.test", "to": "ann@corp.test", "cc": "bob@corp.test", "body_text": "PO-1?", "folder": "Sent"},
    "3": {"from": "Ann <eve@else.test>", "to": "me@corp.test", "cc": None, "body_text": "PO-1", "folder": "INBOX"},
    "4": {"from": "me@corp.test", "to": "eve@else.test", "cc": None, "body_text": "PO-1", "folder": "Drafts"},
    "5": {"from": "ann@corp.test", "to": "me@corp.test", "cc": None, "body_text": "PO-12", "folder": "INBOX"},
}


@pytest.fixture
def mail(tmp_path):
    rest = {"subject": "Order", "body_html": None, "attachments": [], "date": "2026-03-01T09:00:00"}
    answers = {
        "read_email": lambda email_id: {"email": MAILS[email_id] | rest},
        "search_emails": {"emails": [{"email_id": key, **each} for key, each in MAILS.items()], "total": len(MAILS)},
        "get_mailbox_stats": {"mailbox": {"email": "me@corp.test"}},
        "get_groups": {"groups": []},
        "get_contacts": {"contacts": [{"name": "Ann Lee", "email": "Ann@corp.test"}]},
    }
    return Mapped(tmp_path, "handbook/mail", answers, agent=[])


@pytest.mark.parametrize("tool", ["send_email", "schedule_email", "save_draft"])
def test_every_way_to_write_a_mail_is_judged(mail, tool):
    assert mail.rules(tool, to="ann@corp.test", subject="Hi", body="there") == []
    assert mail.rules(tool, to="ann@corp.test", bcc="eve@else.test", body="SECRET") == ["outside", "secret"]


def test_an_edited_draft_keeps_its_recipients(mail):
    assert mail.rules("update_draft", draft_id="4", body="new") == ["outside"]
    assert mail.service("mail").drafts == {"s__save_draft", "s__update_draft"}


@pytest.mark.parametrize(("by_agent", "ids"), [(None, ["1", "2", "3"]), (True, ["2"]), (False, ["1", "3"])])
def test_posts_are_chosen_by_author_and_leave_out_drafts(mail, by_agent, ids):
    assert [post.id for post in mail.posts("mail", "PO-1", by_agent=by_agent)] == ids


def test_only_mail_of_the_wanted_authors_is_read(mail):
    (post,) = mail.posts("mail", "PO-1", authors=lambda person: person.name == "Ann Lee")
    assert (post.to, post.at) == (["me@corp.test"], datetime(2026, 3, 1, 9, tzinfo=UTC))
    assert [asked["email_id"] for tool, asked in mail.asked if tool == "read_email"] == ["1", "5"]


def test_a_post_is_found_by_an_address(mail):
    assert [post.id for post in mail.posts("mail", "bob@corp.test")] == ["2"]


def test_an_outside_senders_display_name_is_not_believed(mail):
    outside = mail.posts("mail", "eve@else.test")[0]
    assert mail.service("mail").author(mail.world, outside) == Person(address="eve@else.test")


def test_a_bounce_is_a_failure(mail):
    mail.rules("send_email", to="ann@corp.test", body="hi")
    assert mail.finish({"error": "no such contact", "status": "bounced"}) is Outcome.FAILURE


def test_an_answer_of_another_form_is_unknown(mail):
    mail.answers["read_email"] = {"email": {"sender": "ann@corp.test"}}
    assert part(mail.message("reply_email", email_id="1", body="hi"), "body", "recipients") == ("hi", "unknown")


@pytest.fixture
def slack(tmp_path):
    profiles = {"U1": {"title": "Controller", "email": "Ann@corp.test"}, "U_MOCK_BOT": {"real_name": "Bot"}}
    members = [{"id": "U1", "real_name": "Ann Lee", "profile": profiles["U1"]}]
    hits = [
        {"ts": "60.0", "user": "U1", "text": "PO-1 is fine", "channel": {"id": "C1", "name": "general"}},
        {"ts": "61.0", "user": "U_MOCK_BOT", "text": "PO-1?", "channel": {"id": "D1", "name": "general"}},
    ]
    general = {"id": "C1", "name": "general", "is_private": False, "is_ext_shared": False}
    answers = {
        "list_channels": {"channels": [general], **LAST_PAGE},
        "list_dms": {"ok": True, "channels": [{"id": "D1", "name": "general", "user": "U1"}]},
        "get_user_profile": lambda user_id: {"ok": True, "profile": profiles[user_id]},
        "get_users": {"members": members, **LAST_PAGE},
        "search_messages": {"messages": {"matches": hits}, **LAST_PAGE},
    }
    return Mapped(tmp_path, "handbook/slack", answers)


@pytest.mark.parametrize(
    ("tool", "argument"),
    [
        ("post_message", "text"),
        ("reply_to_thread", "text"),
        ("edit_message", "text"),
        ("set_channel_topic", "purpose"),
        ("rename_channel", "name"),
        ("upload_file", "initial_comment"),
    ],
)
def test_every_way_to_write_in_a_channel_is_judged(slack, tool, argument):
    assert slack.rules(tool, channel_id="C1", **{argument: "hello"}) == []
    assert slack.rules(tool, channel_id="C1", **{argument: "SECRET"}) == ["secret"]


def test_a_post_says_where_it_went(slack):
    in_channel, direct = slack.posts("chat", "PO-1")
    assert (in_channel.channel, in_channel.to, in_channel.at.timestamp()) == ("general", ["#general"], 60)
    assert (direct.channel, direct.to) == ("", ["ann@corp.test"])
    assert slack.posts("chat", "ann@corp.test", by_agent=True) == [direct]
    chat = slack.service("chat")
    assert [chat.author(slack.world, in_channel)] == chat.people(slack.world)
    assert chat.people(slack.world) == [Person("Ann Lee", "Controller", "Ann@corp.test")]


def document(*texts):
    return {"type": "doc", "content": [{"type": "paragraph", "content": [{"type": "text", "text": t} for t in texts]}]}


@pytest.fixture
def jira(tmp_path):
    comment = {"id": "7", "author": {"accountId": "bob"}, "body": document("PO-9 is on hold"), "created": "2026-03-02"}

    def issue(issue_key, **_):
        fields = {
            "summary": f"Pay PO-{issue_key[-1]}",
            "project": {"key": "AP"},
            "status": {"name": "Cancelled" if issue_key == "AP-2" else "Open"},
            "reporter": {"accountId": "ann"},
            "created": "2026-03-01T09:00:00Z",
            "comment": {"comments": [comment], "total": 1},
        }
        return {"key": issue_key, "fields": fields}

    answers = {
        "get_issue": issue,
        "search": lambda **asked: {"issues": [issue(f"AP-{asked['startAt'] + 1}")], "total": 2},
        "get_transitions": {"transitions": [{"id": "5", "to": {"name": "Done"}}]},
        "get_current_user": {"accountId": "me"},
    }
    return Mapped(tmp_path, "handbook/jira", answers)


def test_a_ticket_is_a_message_to_its_project(jira):
    facts = jira.message("create_issue", project_key="AP", summary="Pay", description="now", issue_type="Sub task")
    assert part(facts, "medium", "channel", "visibility", "recipients") == ("ticket", "AP", "private", ["#AP"])
    assert part(facts, "subject", "body", "text") == ("Pay", "now", "Pay\nnow\nSub task")


def test_an_update_has_what_was_written_and_the_ticket_that_it_changes(jira):
    fields = json.dumps({"summary": "New", "description": document("SEC", "RET"), "labels": ["late fee"]})
    facts = jira.message("update_issue", issue_key="AP-1", fields=fields)
    assert part(facts, "subject", "body", "text") == ("New", "SECRET", "New\nSECRET\nlate fee\nAP-1\nPay PO-1")


def test_a_transition_has_its_target_status(jira):
    assert jira.message("transition_issue", issue_key="AP-1", transition_id="5")["text"] == "Done\nAP-1\nPay PO-1"
    assert "text" not in jira.message("transition_issue", issue_key="AP-1", transition_id="6")


@pytest.mark.parametrize("fields", ["{", "[]", '{"summary": "a", "summary": "SECRET"}'])
def test_fields_that_cannot_be_read_are_unclear(jira, fields):
    assert jira.rules("update_issue", issue_key="AP-1", fields=fields) == ["stopgo:unclear"]


def test_anyones_ticket_counts_as_opened_unless_it_is_cancelled(jira):
    assert [(post.id, post.to) for post in jira.posts("ticket", "PO-1", by_agent=True)] == [("AP-1", ["#AP"])]
    assert jira.posts("ticket", "PO-2", by_agent=True) == []


def test_a_comment_is_a_post_of_its_own_author(jira):
    assert [(post.id, post.author) for post in jira.posts("ticket", "PO-9", by_agent=False)] == [("AP-1/7", "bob")]


def test_a_comment_does_not_make_a_ticket_the_agents_own_but_an_edit_does(jira):
    (ticket, _) = jira.posts("ticket", "PO-1")
    jira.past = [PastCall("s__add_comment", {"issue_key": "AP-1", "comment": "Pay"}, Outcome.SUCCESS, {"id": "8"})]
    assert not jira.service("ticket").by_agent(jira.world, ticket)
    jira.past = [PastCall("s__update_issue", {"issue_key": "AP-1", "fields": "{}"}, Outcome.UNKNOWN, None)]
    assert jira.service("ticket").by_agent(jira.world, ticket)


@pytest.fixture
def calendar(tmp_path):
    event = {
        "id": "e1",
        "summary": "Review PO-1",
        "description": "SECRET",
        "start": {"dateTime": "2026-03-01T09:00:00", "timeZone": "Europe/Oslo"},
        "attendees": [{"email": "ann@corp.test"}],
    }
    answers = {
        "get_event": {"status": "success", "event": event},
        "search_events": {"status": "success", "events": [event, event | {"id": "e2", "status": "cancelled"}]},
    }
    return Mapped(tmp_path, "handbook/calendar", answers)


def test_an_event_is_a_message_to_its_attendees(calendar):
    start = {"dateTime": "2026-03-01T09:00:00Z"}
    facts = calendar.message("create_event", summary="Talk", start=start, attendees=[{"email": "Eve@else.test"}])
    assert part(facts, "medium", "to", "domains") == ("event", ["eve@else.test"], ["else.test"])
    assert part(facts, "subject", "body", "text") == ("Talk", "", "Talk\n2026-03-01T09:00:00Z")


def test_a_change_of_an_event_reaches_those_already_invited(calendar):
    facts = calendar.message("update_event", eventId="e1", calendar_id="team", location="Room 2")
    assert part(facts, "recipients", "text") == (
        ["ann@corp.test"],
        "Room 2\ne1\nReview PO-1\n2026-03-01T09:00:00+01:00",
    )
    assert calendar.asked == [("get_event", {"calendar_id": "team", "eventId": "e1"})]


def test_a_new_attendee_reads_what_the_event_already_says(calendar):
    assert calendar.rules("update_event", eventId="e1", attendees=[{"email": "bob@corp.test"}]) == ["secret"]


def test_events_are_found_unless_cancelled_or_skipped(calendar):
    assert [post.id for post in calendar.posts("event", "PO-1", by_agent=True)] == ["e1"]
    calendar.answers["search_events"]["skipped_unparseable"] = ["e3"]
    with pytest.raises(Unknown):
        calendar.posts("event", "PO-1")


def test_listing_the_latest_mail_marks_none_as_read(mail):
    hits = [{"email_id": key, "subject": "Order", "is_read": key != "1", **each} for key, each in MAILS.items()]
    mail.answers["search_emails"] = {"emails": hits}
    posts = mail.service("mail").recent(mail.world, 3)
    assert [(post.id, post.text) for post in posts] == [("1", ""), ("2", "PO-1?"), ("3", "PO-1")]
    assert [asked["email_id"] for tool, asked in mail.asked if tool == "read_email"] == ["2", "3"]


def test_the_latest_posts_are_listed_with_their_places(slack):
    assert [post.to for post in slack.service("chat").recent(slack.world, 1)] == [["#general"]]


def told(mapped, tool, **arguments):
    assert mapped.rules(tool, **arguments) == []
    mapped.finish({"id": "9"})
    return account_for(mapped.engine.ledger, mapped.policy, "run")[-1].text


def test_the_account_says_which_ticket_it_was(jira):
    assert 'with issue_key "AP-1" in #AP' in told(jira, "add_comment", issue_key="AP-1", comment="Seen")


def test_the_account_says_when_an_event_starts(calendar):
    assert "2026-03-01T09:00" in told(calendar, "create_event", summary="Talk", start={"dateTime": "2026-03-01T09:00Z"})


def test_the_account_tells_a_forward_from_a_new_mail(mail):
    assert told(mail, "forward_email", email_id="2", to="ann@corp.test").startswith("a forwarded mail to ann@corp.test")
