"""A small office with a past: a ledger of bills, and a mail and a chat server that run as a real process."""

import json

import openpyxl
import pytest

from mcp_support import Mock
from support import json_lines, schema, stopgo, write_policy

SERVICES = """
from stopgo.messages import *

def posts(lookup, medium, word=""):
    hits = lookup("office__find", medium=medium, word=word)
    return [Post(**{**hit, "at": datetime.fromisoformat(hit["at"])}) for hit in reversed(hits)]

PEOPLE = {"u1": Person("Ida Marsh", "Controller", "ida@corp.test"), "u2": Person("Tom Reed", "Clerk", "tom@corp.test")}
mail = Mail(
    Sends("office__mail", to="to", subject="subject", text="text"), own="agent@corp.test",
    search=lambda lookup, word: posts(lookup, "mail", word), latest=lambda lookup, count: posts(lookup, "mail"),
)
chat = Chat(
    Sends("office__post", channel="channel", text="text"), own="bot",
    channels=lambda lookup: [Channel("c1", "payments", "private"), Channel("c2", "general", "public")],
    person=lambda lookup, user: PEOPLE.get(user, Person()), people=lambda lookup: list(PEOPLE.values()),
    search=lambda lookup, word: posts(lookup, "chat", word), latest=lambda lookup, count: posts(lookup, "chat"),
)
"""
SETTINGS = """
[directory]
inside = ["corp.test"]
[records.bill]
table = "bills.xlsx"
key = "Number"
fields.amount = { column = "Amount", type = "money" }
fields.status = "Status"
"""
SCRIPT = """
def find(request):
    asked = request["params"]["arguments"]
    posts = json.loads((FOLDER / "posts.json").read_text())[asked["medium"]]
    return json.dumps([post for post in posts if asked["word"].lower() in str(post).lower()])
"""
TOOLS = {
    "mail": schema(to="string", subject="string", text="string"),
    "post": schema(channel="string", text="string"),
    "find": schema(medium="string", word="string"),
    "refund": schema(amount="integer"),
    "wipe": schema(["folder"], folder="string"),
}


class Office:
    def __init__(self, folder):
        self.folder, self.work, self.posts = folder, folder / "work", {"mail": [], "chat": []}
        self.work.mkdir()
        book = openpyxl.Workbook()
        for row in (["Number", "Amount", "Status"], ["B-1", 1200.5, "Open"], ["B-2", 90, "Held"], ["B-3", 40, "Paid"]):
            book.active.append(row)
        book.save(self.work / "bills.xlsx")
        self.server = Mock(folder / "office", TOOLS, SCRIPT)

    def wrote(self, medium, author, text, **more):
        number = sum(map(len, self.posts.values())) + 1
        at = f"2026-07-{number:02}T09:00:00+00:00"
        self.posts[medium].append({"id": str(number), "author": author, "text": text, "at": at, **more})

    def policy(self, toml="", rules="", side_effect="false", actions=""):
        (self.server.folder / "posts.json").write_text(json.dumps(self.posts))
        head = f"{self.server.toml()}[lookups.office__find]\nside_effect = {side_effect}\n"
        self.path = write_policy(self.folder / "policy", rules, toml=head + SETTINGS + toml, actions=SERVICES + actions)
        assert stopgo("accept", "--policy", self.path).returncode == 0
        return self

    def run(self, command, *flags):
        return stopgo(command, *flags, "--policy", self.path, "--workspace", self.work)

    def backtest(self, *flags):
        """The line of each rule, by its id. Any other line is under `form` or `tried`."""
        self.done = self.run("backtest", "--json", *flags)
        assert self.done.returncode in (0, 1), self.done.stderr
        return {line.get("rule") or next(iter(line)): line for line in json_lines(self.done)}


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)
