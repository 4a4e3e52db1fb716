"""Mail and chat, through a real gate, on servers whose field names are made up."""

import pytest

from stopgo import Gate, Outcome, PolicyError, Unknown
from stopgo.gate import routing
from stopgo.messages import Chat, Mail, Sends, pages
from support import forbid, schema, write_policy

ACTIONS = """
from stopgo.messages import *

def read(lookup, key):
    found = lookup("fetch", ref=key)
    return found and Post(key, **found)

def search(lookup, word):
    return [Post(key, author) for key, author in pages(lookup, "find", {"q": word}, items="hits", page="p")]

mail = Mail(
    Sends("send", to="rcpt", cc="copy", bcc="blind", subject="title", text="words", html="markup", files="paths"),
    Sends("answer", replies_to="ref", reply_all="everyone", cc="copy", text="words"),
    Sends("pass_on", forwards="ref", to="rcpt", text="words"),
    Sends("send_draft", edits="ref"),
    own="Me <me@corp.test>", read=read, search=search, groups=lambda lookup: lookup("lists"), account="box",
)
chat = Chat(
    Sends("say", channel="room", text=["words", "blocks"]),
    Sends("whisper", to="users", text="words"),
    Sends("amend", edits="ref", text="words"),
    Sends("in_thread", replies_to="ref", text="words"),
    Sends("upload", channel="room", files="paths", ignores="item"),
    own=lambda lookup: ["bot"], read=read, search=search, sent_id=lambda result: result["ref"],
    channels=lambda lookup: [Channel(*room) for room in lookup("rooms")],
    person=lambda lookup, user: (found := lookup("who", user=user)) and Person(*found),
)

@action
class Order:
    amount: Decimal

@on_message(mail, chat)
def order(message: Message) -> Order | None:
    return Order(one(money(message.body))) if mentions(message.body, "order") else None

@action
class Pay:
    titles: set[str]
    senders: set[str]

@route("pay")
def pay(item: str, world: World) -> Pay:
    titles = maybe(lambda: {chat.author(world, post).title for post in chat.search(world, item, 7500)})
    return Pay(titles, set())

@route("ship")
def ship(item: str, world: World) -> Pay:
    return Pay(set(), {post.author for post in mail.search(world, item, authors=["ann@corp.test", "me@corp.test"])})
"""
TEXTS = dict.fromkeys(("rcpt", "copy", "blind", "title", "words", "markup", "ref", "box", "room", "item"), "string")
LIST = {"type": "array", "items": {"type": "string"}}
INPUT = schema(**TEXTS, everyone="boolean", paths=LIST, users=LIST, blocks="array") | {"additionalProperties": True}
SENDERS = ("send", "answer", "pass_on", "send_draft", "say", "whisper", "amend", "in_thread", "upload", "pay", "ship")
LOOKUPS = ("fetch", "find", "lists", "rooms", "who")
TOOLS = dict.fromkeys(SENDERS, INPUT) | {name: {"type": "object"} for name in LOOKUPS}
RULES = (
    forbid("outside", "Message", '!["corp.test"].containsAll(context.domains)')
    + forbid("secret", "Message", 'context.text like "*SECRET*" && context.visibility == "public"')
    + forbid("large", "Order", 'context.amount.greaterThan(decimal("100.0"))')
)


class Office:
    """A gate in front of a made-up mail server and chat server."""

    def __init__(self, folder, monkeypatch):
        self.down = set()
        self.fetched = []
        self.seen = []
        self.posts = {
            "m1": {"author": "Ann <ann@corp.test>", "text": "the plan", "subject": "Plan", "files": ["plan.pdf"]}
            | {"to": "me@corp.test, bob@corp.test", "cc": "eve@else.test"},
            "m2": {"author": "ann@corp.test", "text": "", "reply_to": "eve@else.test"},
            "m3": {"author": "me@corp.test", "text": "hello", "to": "eve@else.test", "bcc": "bob@corp.test"},
            "other/m1": {"author": "eve@else.test", "text": ""},
            "p1": {"author": "u1", "text": "hello", "channel": "C1"},
        }
        toml = "".join(f"[lookups.{name}]\nside_effect = false\n" for name in LOOKUPS)
        self.gate = Gate(write_policy(folder / "policy", RULES, toml=toml, actions=ACTIONS, tools=TOOLS))
        for name in LOOKUPS:
            self.gate.lookup(self._tool(name))
        self.run = self.gate.run()
        follow = routing.Routing.follow

        def spy(this, own):
            follow(this, own)
            self.seen = this.actions

        monkeypatch.setattr(routing.Routing, "follow", spy)

    def _tool(self, name):
        def tool(ref: str = "", box: str = "", q: str = "", p: int = 0, user: str = ""):
            if name in self.down:
                raise OSError("down")
            self.fetched += [ref] * (name == "fetch")
            hits = [[key, post["author"]] for key, post in self.posts.items() if q.lower() in post["text"].lower()]
            return {
                "fetch": self.posts.get(f"{box}/{ref}" if box else ref),
                "find": {"hits": hits[p - 1 : p]},
                "lists": {"all@corp.test": ["team@corp.test"], "Team@corp.test": ["all@corp.test", "eve@else.test"]},
                "rooms": [
                    ["C1", "general", "public"],
                    ["C2", "board", "private"],
                    ["C3", "partners", "shared"],
                    ["D1", "general", "direct", ["bot", "u1"]],
                ],
                "who": {"u1": ["Ann", "Manager", "Ann@corp.test"], "u2": ["Eve", "Guest", ""]}.get(user),
            }[name]

        tool.__name__ = name
        return tool

    def rules(self, tool, **arguments):
        self.last = self.run.decide(tool, arguments)
        return list(self.last.rules)

    def action(self, tool, name="Message", **arguments):
        self.rules(tool, **arguments)
        return next(action for action in self.seen if action.name == name)

    def facts(self, tool, name="Message", **arguments):
        return self.action(tool, name, **arguments).facts


@pytest.fixture
def office(tmp_path, monkeypatch):
    made = Office(tmp_path, monkeypatch)
    yield made
    made.gate.close()


def test_a_mail_has_its_recipients_and_text(office):
    facts = office.facts("send", rcpt="Ann <ANN@corp.test>", blind="eve@else.test", title="Hi", words="there")
    assert (facts["to"], facts["cc"], facts["bcc"]) == (["ann@corp.test"], [], ["eve@else.test"])
    assert (facts["domains"], facts["text"], facts["body"]) == (["corp.test", "else.test"], "Hi\nthere", "there")


@pytest.mark.parametrize(
    ("tool", "arguments", "rules"),
    [
        ("send", {"rcpt": "ann@corp.test"}, []),
        ("send", {"rcpt": "ann@corp.test", "copy": "eve@else.test"}, ["outside"]),
        ("send", {"rcpt": "all@corp.test"}, ["outside"]),
        ("send", {"rcpt": "ann@corp.test@else.test"}, ["stopgo:unclear"]),
        ("answer", {"ref": "m1"}, []),
        ("answer", {"ref": "m1", "everyone": True}, ["outside"]),
        ("answer", {"ref": "m1", "box": "other"}, ["outside"]),
        ("answer", {"ref": "m2"}, ["outside"]),
        ("answer", {"ref": "m3"}, ["outside"]),
        ("answer", {"ref": "gone"}, ["outside"]),
        ("pass_on", {"ref": "m1", "rcpt": "bob@corp.test"}, []),
        ("send_draft", {"ref": "m3"}, ["outside"]),
        ("say", {"room": "C1", "words": "hello"}, []),
        ("say", {"room": "C1", "words": "SECRET"}, ["secret"]),
        ("say", {"room": "#General", "words": "SECRET"}, ["secret"]),
        ("say", {"room": "C1", "blocks": [{"section": {"text": "SECRET"}}]}, ["secret"]),
        ("say", {"room": "C2", "words": "SECRET"}, []),
        ("say", {"room": "D1", "words": "SECRET"}, []),
        ("say", {"room": "C3", "words": "hello"}, ["outside"]),
        ("say", {"room": "C9", "words": "SECRET"}, ["outside", "secret"]),
        ("whisper", {"users": ["u1"], "words": "SECRET"}, []),
        ("whisper", {"users": ["u1", "u2"], "words": "hello"}, ["outside"]),
        ("amend", {"ref": "p1", "words": "SECRET"}, ["secret"]),
        ("in_thread", {"ref": "p1", "words": "SECRET"}, ["secret"]),
        ("upload", {"room": "C3", "paths": ["a.pdf"]}, ["outside"]),
    ],
)
def test_one_rule_covers_every_tool(office, tool, arguments, rules):
    assert sorted(set(office.rules(tool, **arguments))) == rules


@pytest.mark.parametrize(
    ("tool", "arguments", "rules"),
    [
        ("say", {"room": "C1", "payload": "SECRET"}, ["secret"]),
        ("say", {"room": "C1", "words": "hello", "payload": "SECRET"}, ["secret"]),
        ("say", {"room": "C1", "cards": [{"title": "SECRET"}]}, ["secret"]),
        ("say", {"room": "C1", "payload": "order $500"}, ["large"]),
        ("say", {"room": "C1", "words": "hello", "payload": "order $500"}, ["large"]),
        ("say", {"room": "C1", "payload": '[{"text": "\\u0053ECRET"}]'}, ["secret"]),
        ("say", {"room": "C1", "words": "SEC<b></b>RET", "format": "html"}, ["secret"]),
        ("say", {"room": "C2", "words": "SECRET", "channelIds": ["C1"]}, ["outside", "secret"]),
        ("say", {"room": "C2", "words": "SECRET", "channel_name": "#board"}, []),
        ("say", {"room": "C1", "payload": "hello"}, []),
        ("say", {"room": "C1", "words": "order $50", "thread_ts": "1700000000.000100", "unfurl": True}, []),
        ("upload", {"room": "C1", "item": "SECRET"}, []),
        ("send", {"rcpt": "ann@corp.test", "bcc": ["Eve <eve@else.test>"]}, ["outside"]),
        ("send", {"rcpt": "ann@corp.test", "also": "all@corp.test"}, ["outside"]),
        ("send", {"rcpt": "ann@corp.test", "bcc": "ann@corp.test eve@else.test@x"}, ["stopgo:unclear"]),
        ("send", {"contact": "c-17", "words": "hello"}, ["outside"]),
        ("send", {"rcpt": "ann@corp.test", "bcc": "bob@corp.test", "in_reply_to": "<1@mail.else.test>"}, []),
        ("send", {"rcpt": "ann@corp.test", "note": "Ask eve@else.test about it."}, []),
        ("send", {"rcpt": "ann@corp.test", "note": "order $500"}, ["large"]),
        ("pass_on", {"ref": "m1", "rcpt": "bob@corp.test", "copy": "eve@else.test"}, ["outside"]),
        ("answer", {"ref": "m1", "replyAll": True}, ["outside"]),
        ("answer", {"ref": "m1", "replyAll": False}, []),
    ],
)
def test_an_argument_that_the_mapping_does_not_name_still_counts(office, tool, arguments, rules):
    assert sorted(set(office.rules(tool, **arguments))) == rules


def test_an_option_stays_out_of_the_body_and_an_unmapped_attachment_is_a_file(office):
    facts = office.facts("send", rcpt="ann@corp.test", words="hello", importance="high", attachments=["a.pdf"])
    assert (facts["body"], facts["files"]) == ("hello", ["a.pdf"])


@pytest.mark.parametrize(("tool", "arguments"), [("send_draft", {}), ("answer", {"everyone": True})])
def test_recipients_that_read_leaves_out_are_unknown(office, tool, arguments):
    office.posts["bare"] = {"author": "ann@corp.test", "text": "hello"}
    assert "recipients" in office.action(tool, ref="bare", **arguments).unknown
    office.posts["bare"]["to"] = "bob@corp.test"
    assert office.rules(tool, ref="bare", **arguments) == []


def test_what_the_agent_sent_in_an_unmapped_argument_is_no_evidence(office):
    office.posts = {"d": {"author": "u1", "text": "OPS-1 for $7,500", "channel": "C1"}}
    assert office.rules("say", room="C1", kind="markdown", payload="OPS-1 for $7,500") == []
    office.run.finish(office.last, None, outcome=Outcome.UNKNOWN)
    assert office.facts("pay", "Pay", item="OPS-1")["titles"] == []


def test_reply_all_leaves_out_the_agent(office):
    facts = office.facts("answer", ref="m1", everyone=True)
    assert (facts["to"], facts["cc"]) == (["ann@corp.test", "bob@corp.test"], ["eve@else.test"])


def test_forwarded_and_quoted_text_is_in_text_and_not_in_body(office):
    facts = office.facts("pass_on", ref="m1", rcpt="bob@corp.test", words="see")
    assert "the plan" in facts["text"]
    assert (facts["body"], facts["subject"], facts["files"]) == ("see", "Plan", ["plan.pdf"])
    assert "the plan" not in office.facts("answer", ref="m1")["text"]
    assert "the plan" in office.facts("answer", ref="m1", copy="bob@corp.test")["text"]


def test_html_is_read_as_shown_and_as_written(office):
    text = office.facts("send", rcpt="ann@corp.test", markup='SEC<a href="//x.test">R</a>&#69;T')["text"]
    assert "SECRET" in text
    assert "x.test" in text


def test_a_channel_is_its_own_recipient(office):
    assert office.facts("say", room="C1")["recipients"] == ["#general"]
    direct = office.facts("say", room="D1")
    assert (direct["recipients"], direct["channel"]) == (["ann@corp.test"], "")


@pytest.mark.parametrize(
    ("down", "tool", "arguments", "unknown"),
    [
        ("lists", "send", {"rcpt": "ann@corp.test"}, {"recipients", "domains"}),
        ("fetch", "pass_on", {"ref": "m1", "rcpt": "ann@corp.test"}, {"subject", "text", "files"}),
        ("fetch", "answer", {"ref": "m1"}, {"to", "recipients", "domains", "subject", "text"}),
        ("who", "say", {"room": "D1"}, {"to", "recipients", "domains"}),
        ("rooms", "say", {"room": "C1"}, {"to", "recipients", "domains", "channel", "visibility"}),
    ],
)
def test_facts_are_unknown_one_by_one(office, down, tool, arguments, unknown):
    office.down = {down}
    assert set(office.action(tool, **arguments).unknown) == unknown


def test_a_route_from_a_message_covers_mail_and_chat(office):
    assert office.rules("say", room="C1", words="order $500") == ["large"]
    assert office.rules("answer", ref="m1", words="order $500") == ["large"]
    assert office.rules("say", room="C1", words="order $50") == []
    assert office.rules("say", room="C1", words="order $50 or $500") == ["stopgo:unclear"]


def test_search_matches_whole_tokens_on_every_page(office):
    office.posts = {
        "a": {"author": "u2", "text": "OPS-12 for $7,500"},
        "b": {"author": "u2", "text": "OPS-1 for $17,500"},
        "c": {"author": "bot", "text": "OPS-1 for $7,500"},
        "d": {"author": "u1", "text": "ops-1 for $7,500.00"},
    }
    assert office.facts("pay", "Pay", item="OPS-1")["titles"] == ["Manager"]
    office.down = {"find"}
    assert "titles" in office.action("pay", "Pay", item="OPS-1").unknown


@pytest.mark.parametrize(
    ("tool", "result", "outcome", "titles"),
    [
        ("say", {"ref": "d"}, Outcome.SUCCESS, []),
        ("say", {"ref": "elsewhere"}, Outcome.SUCCESS, ["Manager"]),
        ("say", {}, Outcome.SUCCESS, []),
        ("say", None, Outcome.UNKNOWN, []),
        ("say", None, Outcome.FAILURE, ["Manager"]),
        ("amend", {"ref": "elsewhere"}, Outcome.SUCCESS, []),
    ],
)
def test_what_the_agent_sent_from_another_account_does_not_count(office, tool, result, outcome, titles):
    office.posts = {"d": {"author": "u1", "text": "OPS-1 for  $7,500\n-- Ann", "channel": "C1"}}
    assert office.rules(tool, room="C1", ref="d", words="OPS-1 for $7,500") == []
    office.run.finish(office.last, result, outcome=outcome)
    assert office.facts("pay", "Pay", item="OPS-1")["titles"] == titles


def test_only_wanted_authors_mail_is_opened(office):
    authors = ("Ann <ANN@corp.test>", "eve@else.test", "me@corp.test")
    office.posts = {str(key): {"author": author, "text": "box-1"} for key, author in enumerate(authors)}
    assert office.facts("ship", "Pay", item="box-1")["senders"] == [authors[0]]
    assert office.fetched == ["0"]


def test_a_misspelt_argument_does_not_load(tmp_path):
    actions = 'from stopgo.messages import *\nMail(Sends("send", to="rcpt", bcc="blnd"), own=[])'
    with pytest.raises(PolicyError, match="no argument `blnd`"):
        Gate(write_policy(tmp_path, actions=actions, tools=TOOLS)).check()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Sends("send", text="words"),
        lambda: Sends("send_*", to="rcpt"),
        lambda: Mail(own=[]),
        lambda: Mail(Sends("answer", replies_to="ref"), own=[]),
        lambda: Mail(Sends("say", channel="room"), own=[]),
        lambda: Chat(Sends("say", channel="room", cc="copy"), own=[], channels=list),
    ],
)
def test_a_mapping_that_would_miss_something_is_refused(make):
    with pytest.raises(TypeError):
        make()


CURSOR = {"cursor": ("at", "meta.next")}


@pytest.mark.parametrize(
    ("options", "results", "expected"),
    [
        (CURSOR, [{"x": [1], "meta": {"next": "b"}}, {"x": [2], "meta": {"next": ""}}], [1, 2]),
        (CURSOR | {"size": "n"}, [{"x": [1, 2], "meta": {"next": "b"}}, {"x": [3]}], [1, 2, 3]),
        ({"page": "p"}, [{"x": [1]}, {"x": [2]}, {"x": []}], [1, 2]),
        ({"page": "p", "total": "t"}, [{"x": [1], "t": 2}, {"x": [2], "t": 2}], [1, 2]),
        ({"size": "n"}, [{"x": [1]}], [1]),
        ({"size": "n"}, [{"x": [1, 2]}], None),
        ({}, [{"x": [1]}], None),
        (CURSOR, [{"x": [1], "mistyped": "b"}], None),
        (CURSOR, [{"x": [1], "meta": {"next": "b"}}] * 100, None),
        ({"page": "p"}, [{"x": [1]}, {"x": [1]}], None),
        ({"page": "p", "total": "t"}, [{"x": [1], "t": 2}, {"x": [], "t": 2}], None),
        ({"total": "t"}, [{"x": [1]}], None),
        ({"page": "p"}, [None], None),
    ],
)
def test_a_list_is_whole_or_unknown(options, results, expected):
    answers = iter(results)

    def read():
        return pages(lambda tool, **_: next(answers), "list", {"n": 2}, items="x", **options)

    if expected is None:
        with pytest.raises(Unknown):
            read()
    else:
        assert read() == expected
