"""Softeria/ms-365-mcp-server."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mapping_support import ANY_INPUT, Mapped, check_against_schemas, part, with_secret
from stopgo import Unclear, Unknown
from stopgo.policy.mappings.graph_batch import batched_calls

NAME = "Softeria/ms-365-mcp-server"


def people(*addresses):
    return [{"emailAddress": {"address": address}} for address in addresses]


def batch(*requests):
    return {"body": {"requests": [{"id": str(number), **each} for number, each in enumerate(requests)]}}


ANN = people("ann@corp.test")
EVE = people("eve@else.test")
MAIL = {
    "id": "m1",
    "from": ANN[0],
    "subject": "Order",
    "body": {"content": "PO-1 is fine"},
    "toRecipients": people("me@corp.test"),
    "ccRecipients": [],
    "bccRecipients": [],
    "replyTo": [],
    "sentDateTime": "2026-03-01T09:00:00Z",
    "isDraft": False,
}
EVENT = {
    "id": "e1",
    "subject": "Review PO-1",
    "body": {"content": "Agenda"},
    "organizer": ANN[0],
    "attendees": ANN,
    "start": {"dateTime": "2026-03-01T09:00:00.0000000", "timeZone": "UTC"},
    "isCancelled": False,
}
ANSWERS = {
    "get-current-user": {"mail": "me@corp.test"},
    "list-users": {"value": [{"displayName": "Ann Lee", "jobTitle": "Controller", "mail": "ann@corp.test"}]},
    "get-mail-message": MAIL,
    "get-shared-mailbox-message": MAIL | {"from": EVE[0]},
    "list-mail-messages": {"value": [MAIL]},
    "get-calendar-event": EVENT,
    "list-calendar-events": {"value": [EVENT, EVENT | {"isCancelled": True}]},
    "list-chats": {"value": [{"id": "c1", "members": [{"email": "Me@corp.test"}, {"email": "Ann@corp.test"}]}]},
    "list-joined-teams": {"value": [{"id": "t1", "displayName": "Sales"}]},
    "list-team-channels": {"value": [{"id": "g1", "displayName": "General", "membershipType": "standard"}]},
}
WORDS = {"contentType": "text", "content": "WORDS"}
SEND = {"body": {"Message": {"subject": "Hi", "body": WORDS, "toRecipients": ANN}}}
IN_BATCH = {"method": "POST", "url": "/me/sendMail", "body": {"message": {"body": WORDS, "toRecipients": ANN}}}
WRITES = [
    ("send-mail", SEND),
    ("create-draft-email", {"body": {"body": WORDS, "toRecipients": ANN}}),
    ("update-mail-message", {"messageId": "m1", "body": {"body": {"content": "WORDS"}}}),
    ("reply-mail-message", {"messageId": "m1", "body": {"Comment": "WORDS"}}),
    ("reply-all-mail-message", {"messageId": "m1", "body": {}, "Comment": "WORDS"}),
    ("forward-mail-message", {"messageId": "m1", "body": {"ToRecipients": ANN, "Comment": "WORDS"}}),
    ("create-calendar-event", {"body": {"subject": "WORDS", "attendees": ANN, "start": EVENT["start"]}}),
    ("cancel-calendar-event", {"eventId": "e1", "body": {"Comment": "WORDS"}}),
    ("decline-calendar-event", {"eventId": "e1", "body": {"Comment": "WORDS"}}),
    ("send-chat-message", {"chatId": "c1", "body": {"body": WORDS}}),
    ("send-chat-message", {"chatId": "c1", "body": WORDS}),
    ("send-channel-message", {"teamId": "t1", "channelId": "g1", "body": {"attachments": [{"content": "WORDS"}]}}),
    (
        "share-drive-item",
        {"driveId": "d", "driveItemId": "f", "body": {"message": "WORDS", "recipients": [{"email": "ann@corp.test"}]}},
    ),
    (
        "update-excel-range",
        {
            "driveId": "d",
            "driveItemId": "f",
            "workbookWorksheetId": "w",
            "address": "A1",
            "body": {"values": [["WORDS"]]},
        },
    ),
    ("graph-batch", batch({"method": "GET", "url": "/me/messages?$top=5&$select=id"}, IN_BATCH)),
    ("graph-batch", batch({"method": "post", "url": "chats/c1/Messages", "body": {"body": WORDS}})),
]


@pytest.fixture
def microsoft(tmp_path):
    return Mapped(tmp_path, NAME, dict(ANSWERS))


@pytest.fixture
def discovery(tmp_path):
    """The server in its discovery mode, where `execute-tool` stands for every other tool."""
    answers = {"execute-tool": lambda tool_name, parameters: ANSWERS[tool_name]}
    return Mapped(tmp_path, NAME, answers, tools={"execute-tool": ANY_INPUT})


@pytest.mark.parametrize(("tool", "arguments"), WRITES)
def test_every_way_to_send_is_judged_directly_and_through_execute_tool(microsoft, discovery, tool, arguments):
    assert microsoft.rules(tool, **arguments) == []
    assert microsoft.rules(tool, **with_secret(arguments)) == ["secret"]
    assert discovery.rules("execute-tool", tool_name=tool, parameters=arguments) == []
    assert discovery.rules("execute-tool", tool_name=tool, parameters=with_secret(arguments)) == ["secret"]


def test_only_a_wrapped_call_may_name_an_unlisted_tool(microsoft, discovery):
    assert discovery.rules("execute-tool", tool_name="list-drives") == []
    assert discovery.rules("list-drives") == ["stopgo:unknown-tool"]
    # A batch must not reach a tool that the operator has switched off.
    assert microsoft.rules("graph-batch", **batch({"method": "DELETE", "url": "/me/messages/m1"})) == [
        "stopgo:unknown-tool"
    ]


def test_a_wrapped_call_is_looked_up_in_its_own_account(discovery):
    parameters = {"messageId": "m1", "account": "other@corp.test", "body": {}}
    discovery.rules("execute-tool", tool_name="reply-mail-message", parameters=parameters)
    assert {asked["parameters"]["account"] for _, asked in discovery.asked if "parameters" in asked} == {
        "other@corp.test"
    }


@pytest.mark.parametrize(
    "change",
    [
        {"url": "/me/mailFolders/inbox/messageRules"},
        {"url": "/me/microsoft.graph.sendMail"},
        {"url": "/me/messages/../send"},
        {"url": "/me/messages/a%2F..%2Fb/send"},
        {"url": "/me/sendMail?x=1"},
        {"method": "GET", "url": "/me/messages/m1/$value"},
        {"headers": {"Content-Type": "text/plain"}},
        {"headers": {"X-HTTP-Method": "DELETE"}},
        {"body": "RnJvbTogbWU="},
        {"atomicityGroup": "1"},
    ],
)
def test_a_request_that_cannot_be_unwrapped_is_unclear(microsoft, change):
    assert microsoft.rules("graph-batch", **batch(IN_BATCH, IN_BATCH | change)) == ["stopgo:unclear"]


@given(
    st.lists(
        st.sampled_from(["me", "ME", "messages", "m1", "..", "%2e%2e", "a%2Fb", "send", "sendMail", "", "#", "{x}"])
    )
)
def test_an_unwrapped_path_says_no_more_than_its_call(segments):
    path = "/".join(segments)
    with suppress(Unclear):
        (call,) = batched_calls(batch({"method": "POST", "url": path}))
        paths = {"send-mail": "me/sendmail", "create-draft-email": "me/messages"}
        expected = paths.get(call.tool) or f"me/messages/{call.arguments['messageId']}/send"
        assert path.lower().removeprefix("/") == expected.lower()


@pytest.mark.parametrize(
    "arguments",
    [
        {"body": json.dumps({"MESSAGE": {"TORECIPIENTS": EVE}})},
        {"body": {"Message": {"toRecipients": ANN, "bccRecipients": EVE}}},
        {"Message": {"toRecipients": EVE}},
    ],
)
def test_recipients_are_found_wherever_the_server_would_find_them(microsoft, arguments):
    assert microsoft.rules("send-mail", **arguments) == ["outside"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"messageId": "m1", "message-id": "m2"},
        {"messageI": "m2", "messageId": "m1"},
        {"messageId": "m1", "body": {"ToRecipients": ANN, "Message": {"toRecipients": EVE}}},
        {"messageId": "m1", "body": {"ToRecipients": [{"emailAddress": {"name": "Eve"}}]}},
    ],
)
def test_a_call_with_two_readings_is_unclear(microsoft, arguments):
    assert microsoft.rules("forward-mail-message", **arguments) == ["stopgo:unclear"]


def test_a_draft_is_judged_whole_when_it_is_sent(microsoft):
    microsoft.answers["get-mail-message"] = MAIL | {"bccRecipients": EVE, "body": {"content": "SECRET"}}
    assert microsoft.rules("send-draft-message", messageId="m1") == ["outside", "secret"]
    assert microsoft.rules("update-mail-message", messageId="m1", body={"isRead": True}) == []


def test_a_shared_mailbox_has_its_own_mail(microsoft):
    assert microsoft.rules("reply-shared-mailbox-mail", userId="ap@corp.test", messageId="m1", body={}) == ["outside"]


def test_teams_places_are_resolved(microsoft):
    assert microsoft.message("send-chat-message", chatId="c1", body=WORDS)["recipients"] == ["ann@corp.test"]
    facts = microsoft.message("send-channel-message", teamId="t1", channelId="g1", body=WORDS)
    assert part(facts, "channel", "visibility") == ("Sales/General", "public")
    crowd = [{"email": f"{number}@corp.test"} for number in range(25)]
    microsoft.answers["list-chats"] = {"value": [{"id": "c1", "members": crowd}]}
    assert "recipients" not in microsoft.message("send-chat-message", chatId="c1", body=WORDS)


def test_mail_and_events_are_searched(microsoft):
    (post,) = microsoft.posts("mail", "PO-1", by_agent=False, authors=lambda person: person.title == "Controller")
    assert (post.author, post.at.isoformat()) == ("ann@corp.test", "2026-03-01T09:00:00+00:00")
    assert [event.at for event in microsoft.posts("event", "PO-1")] == [post.at]
    microsoft.answers["list-mail-messages"] = {"value": [MAIL], "@odata.nextLink": "more"}
    with pytest.raises(Unknown):
        microsoft.posts("mail", "PO-1")


def test_calls_and_lookups_fit_the_servers_schemas(tmp_path):
    check_against_schemas(tmp_path, NAME, ANSWERS, WRITES)


def test_the_latest_mail_is_listed_in_full(microsoft):
    (post,) = microsoft.service("mail").recent(microsoft.world, 1)
    assert post.text and "@" in post.author
