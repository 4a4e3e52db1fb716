"""korotovsky/slack-mcp-server."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mapping_support import Mapped, check_against_schemas, part
from stopgo import Outcome, Unknown
from stopgo.facts.world import PastCall
from stopgo.policy.mappings.slack import rows_of

NAME = "korotovsky/slack-mcp-server"
POST = "conversations_add_message"
CHANNELS = {
    ("public_channel", None): "C1,#general,more\n",
    ("public_channel", "more"): "C2,#sales,\n",
    ("private_channel", None): "C3,#board,\n",
    ("im,mpim", None): "D1,@ann,\nG1,@mpdm-ann--eve-1,\n",
}
ANSWERS = {
    "channels_list": lambda channel_types, limit, cursor=None: "ID,Name,Cursor\n" + CHANNELS[channel_types, cursor],
    "users_search": "UserID,UserName,RealName,Email,Title\n"
    "UANNA001,anna,Anna Roe,anna@else.test,\n"
    'UANN0001,ann,"Lee, Ann",ann@corp.test,Controller\n'
    "UEVE0001,eve,Eve,eve@else.test,\n"
    "UAGENT01,me,Me,me@corp.test,\n",
    "conversations_search_messages": "MsgID,UserID,Channel,Text,Cursor\n"
    '60.1,UANN0001,#board,"PO-1 is fine,\nthanks",\n'
    "60.2,UAGENT01,D1 (#UANN0001),PO-1?,\n"
    "60.3,UANN0001,#UANN0001,PO-1 again,\n",
}


@pytest.fixture
def slack(tmp_path):
    return Mapped(tmp_path, NAME, dict(ANSWERS))


@pytest.mark.parametrize("argument", ["text", "payload", "blocks"])
def test_every_argument_that_carries_text_is_read(slack, argument):
    assert slack.rules(POST, channel_id="C1", **{argument: "hello"}) == []
    assert slack.rules(POST, channel_id="C1", **{argument: "SECRET"}) == ["secret"]


@pytest.mark.parametrize(
    ("place", "visibility", "recipients"),
    [
        ("C2", "public", ["#sales"]),
        ("#board", "private", ["#board"]),
        ("D1", "direct", ["ann@corp.test"]),
        ("@ann", "direct", ["ann@corp.test"]),
        ("UANN0001", "direct", ["ann@corp.test"]),
        ("G1", "direct", ["ann@corp.test", "eve@else.test"]),
        ("@an", "direct", "unknown"),
        ("C9", "unknown", "unknown"),
    ],
)
def test_each_form_of_a_place_is_resolved(slack, place, visibility, recipients):
    assert part(slack.message(POST, channel_id=place, text="hi"), "visibility", "recipients") == (
        visibility,
        recipients,
    )


def test_search_gives_authors_and_places(slack):
    posts = slack.posts("chat", "PO-1")
    places = [("board", ["#board"]), ("", ["ann@corp.test"]), ("", ["me@corp.test"])]
    assert [(post.channel, post.to) for post in posts] == places
    assert slack.posts("chat", "PO-1", by_agent=False, authors=lambda who: who.title == "Controller") == posts[::2]


@pytest.mark.parametrize("result", ["MsgID,Text\n60.3,PO-1\n", "Successfully posted message to channel C1 (ts=60.3)"])
def test_a_post_of_this_run_is_known_by_its_id(slack, result):
    slack.past = [PastCall(f"s__{POST}", {"channel_id": "C1", "text": "PO-1"}, Outcome.SUCCESS, result)]
    assert [post.id for post in slack.posts("chat", "PO-1", by_agent=False)] == ["60.1"]


def test_a_phrase_that_the_server_would_alter_is_unknown(slack):
    with pytest.raises(Unknown, match="drops"):
        slack.posts("chat", "O'Neil")


def test_the_agents_own_posts_cannot_be_told_without_its_id(tmp_path):
    with pytest.raises(Unknown, match=r"Slack user id is not under `agent` in \[directory\]"):
        Mapped(tmp_path, NAME, ANSWERS, agent=[]).posts("chat", "PO-1", by_agent=False)


@pytest.mark.parametrize("answer", ["", "not ready", "ID,Name\nC1", 'ID,Name\nC1,"a', "ID,Name\nC1,a,b", {"ID": 1}])
def test_a_broken_table_is_unknown(answer):
    with pytest.raises(Unknown):
        rows_of(answer, "ID", "Name")


CELL = st.text('ab,"\n\r ')


@given(st.lists(st.fixed_dictionaries({"ID": CELL, "Name": CELL})))
def test_no_cell_can_add_a_row(rows):
    written = io.StringIO()
    writer = csv.DictWriter(written, ["ID", "Name"])
    writer.writeheader()
    writer.writerows(rows)
    assert rows_of(written.getvalue(), "ID") == rows


def test_calls_and_lookups_fit_the_servers_schemas(tmp_path):
    check_against_schemas(
        tmp_path,
        NAME,
        ANSWERS,
        [(POST, {"channel_id": "C1", "text": "WORDS"}), (POST, {"channel_id": "@ann", "payload": "WORDS"})],
    )


def test_the_latest_posts_are_listed(slack):
    assert [post.id for post in slack.service("chat").recent(slack.world, 2)] == ["60.1", "60.2"]


def test_a_thread_is_read_whole_or_is_unknown(slack):
    slack.answers["conversations_search_messages"] = (
        "MsgID,UserID,Channel,ThreadTs,Text,Cursor\n60.2,UEVE0001,#board,60.1,PO-1,\n"
    )
    slack.answers["conversations_replies"] = whole = "MsgID,UserID,Text,Cursor\n60.1,UANN0001,Hi,\n60.2,UEVE0001,PO-1,"
    [thread] = slack.service("chat").threads(slack.world, "PO-1")
    assert [(post.id, post.channel) for post in thread] == [("60.1", "board"), ("60.2", "board")]
    assert ("conversations_replies", {"channel_id": "#board", "thread_ts": "60.1", "limit": "999"}) in slack.asked
    slack.answers["conversations_replies"] = f"{whole}more"
    with pytest.raises(Unknown, match="only a part"):
        slack.service("chat").threads(slack.world, "PO-1")
