"""A past message, sent again through each ready mapping, is read as the same message."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from mapping_support import Mapped
from stopgo.authoring.backtest.composing import Composer, Outbound
from stopgo.authoring.placeholders import required_arguments
from stopgo.core.jsonschema import shape_of
from stopgo.facts.messages.values import Channel
from support import schema

MAIL = ["handbook/mail", "taylorwilsdon/google_workspace_mcp", "Softeria/ms-365-mcp-server"]
CHAT = ["handbook/slack", "korotovsky/slack-mcp-server", *MAIL[1:]]


def sent_again(tmp_path, monkeypatch, name, medium, message):
    server = Mapped(tmp_path, name, {"get_groups": {"groups": []}})
    service = server.service(medium)
    monkeypatch.setattr(service, "_own", ["me@corp.test"])
    monkeypatch.setattr(service, "_channels", lambda lookup: [Channel("C1", "sales", "public")], raising=False)
    call = Composer(SimpleNamespace(policy=server.policy, world=lambda: server.world), service, None).call(message)
    return server.message(call.tool.removeprefix("s__"), **call.arguments)


@pytest.mark.parametrize("name", MAIL)
def test_a_mail(tmp_path, monkeypatch, name):
    message = Outbound(["ann@corp.test", "bob@corp.test"], "Order", "It <has> left.", cc=["cy@corp.test"])
    facts = sent_again(tmp_path, monkeypatch, name, "mail", message)
    assert (sorted(facts["to"]), facts["cc"]) == (message.to, message.cc)
    assert (facts["subject"], facts["body"]) == ("Order", "It <has> left.")


@pytest.mark.parametrize("name", CHAT)
def test_a_post(tmp_path, monkeypatch, name):
    facts = sent_again(tmp_path, monkeypatch, name, "chat", Outbound(["#sales"], "", "It has left."))
    assert (facts["channel"], facts["body"]) == ("sales", "It has left.")


def test_a_ticket_or_an_event_gets_the_other_arguments_that_its_tool_requires():
    start = {"type": "object", "properties": {"dateTime": {"type": "string"}, "timeZone": {"type": "string"}}}
    given = schema(["start", "kind", "count"], start=start, kind={"enum": ["Bug"]}, count="integer", note="string")
    found = required_arguments(shape_of(given), datetime(2026, 1, 5, tzinfo=UTC))
    assert found == {"start": {"dateTime": "2026-01-05T00:00:00+00:00"}, "kind": "Bug", "count": 1}
