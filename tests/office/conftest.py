"""An invented company with a ledger of bills, a mail server and a chat server, behind a real gate."""

import io
from contextlib import closing
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest

from stopgo import Gate
from stopgo.gate.staging import Staging
from stopgo.hosts.library import engine_of, run_context_of
from support import schema, write_policy

NOW = datetime(2026, 7, 6, 12, tzinfo=UTC)
SERVICES = """
from stopgo.messages import *

def search(medium):
    def find(lookup, word):
        hits = lookup("find", medium=medium, word=word)
        return [Post(**{**hit, "at": datetime.fromisoformat(hit["at"])}) for hit in hits]
    return find

PEOPLE = {"u1": Person("Ida Marsh", "Controller", "ida@corp.test"), "u2": Person("Tom Reed", "Clerk", "tom@corp.test")}
ROOMS = [Channel("c1", "payments", "private"), Channel("c2", "general", "public"), Channel("c3", "guests", "shared")]
mail = Mail(
    Sends("mail", to="to", cc="cc", subject="subject", text="text"), own="agent@corp.test", search=search("mail")
)
chat = Chat(
    Sends("post", channel="channel", text="text"), Sends("dm", to="user", text="text"),
    Sends("edit", channel="channel", text="text", edits="post"), read=lambda lookup, key: None,
    own="bot", search=search("chat"), thread=search("chat"),
    channels=lambda lookup: ROOMS, person=lambda lookup, user: PEOPLE.get(user, Person()),
    people=lambda lookup: list(PEOPLE.values()),
)
"""
TOOLS = {
    "mail": schema(to="string", cc="string", subject="string", text="string"),
    "post": schema(channel="string", text="string"),
    "edit": schema(channel="string", text="string", post="string"),
    "find": schema(medium="string", word="string"),
    "dm": schema(user="string", text="string"),
    "pay": schema(bill="string", amount="number", lines={"type": "array"}),
}
RECORDS = """
[lookups.find]
[review]
wait = 0

[directory]
inside = ["corp.test"]
groups = { finance = ["title:Controller", "#payments"] }

[records.supplier]
table = "suppliers.csv"
key = "Id"
aliases = ["name", "email"]
fields = { name = "Name", email = { column = "Email", type = "address" }, tax_id = "Tax id", state = "State" }

[records.bill]
table = "bills.xlsx"
key = "Number"
pattern = 'B-\\d+'
[records.bill.fields]
amount = { column = "Amount", type = "money" }
status = "Status"
note = "Note"
gross = { column = "Gross", type = "money" }
age = { column = "Received", type = "business days" }
supplier = { column = "Supplier", record = "supplier" }
"""
SUPPLIERS = """Id,Name,Email,Tax id,State
S-1,Larch Paper,ap@larch.test,11-1,Active
S-2,Quarry Freight,pay@quarry.test,22-2,Blocked
S-3,Old Twin,twin@old.test,22-2,
"""
HEADER = ["Number", "Supplier", "Amount", "Status", "Note", "Received", "Gross"]
BILLS = [
    ["B-1", "S-1", 1200.5, "Open", None, datetime(2026, 7, 2)],
    ["B-12", "S-1", 9000, "on hold ", None, datetime(2026, 6, 1)],
    ["B-3", "S-2", 40, "Paid", "settled", datetime(2026, 6, 1)],
    ["B-4", "S-1", None, None, None, None],
]


def workbook(rows, edit=lambda sheet: None):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Bills of 2026"])
    book.active.append(HEADER)
    for number, row in enumerate(rows, 3):
        book.active.append([*row, f"=C{number}*2"])
    edit(book.active)
    book.save(saved)
    return saved.getvalue()


class Company:
    """`open` writes the policy. The other methods act as the agent, and give the ids of the rules that stopped it."""

    now = NOW
    bills = BILLS
    suppliers = SUPPLIERS
    records = RECORDS
    services = SERVICES
    workbook = staticmethod(workbook)

    def __init__(self, folder):
        self.folder, self.workspace, self.posts, self.gate = folder / "policy", folder / "work", [], None
        self.workspace.mkdir()
        (self.workspace / "suppliers.csv").write_text(SUPPLIERS)
        (self.workspace / "bills.xlsx").write_bytes(workbook(BILLS))

    def open(self, toml="", rules=""):
        self.close()
        write_policy(self.folder, rules, toml=self.records + toml, actions=self.services, tools=TOOLS)
        self.gate = Gate(self.folder, clock=lambda: self.now)

        @self.gate.lookup
        def find(medium: str, word: str):
            return [post for each, post in self.posts if each == medium and word.lower() in str(post).lower()]

        self.gate.check()
        self.run = self.gate.run()
        return self

    def wrote(self, medium, author, text, **more):
        at = (NOW - timedelta(hours=99 - len(self.posts))).isoformat()
        self.posts.append((medium, {"id": str(len(self.posts)), "author": author, "text": text, "at": at, **more}))

    def call(self, tool, **arguments):
        self.last = self.run.decide(tool, arguments)
        if self.last.permitted:
            self.run.finish(self.last, "done")
        return self.last.rules

    def actions(self):
        return engine_of(self.gate).ledger.calls.get(self.last.id).actions

    def post(self, text, channel="c1"):
        return self.call("post", channel=channel, text=text)

    def write(self, name, data):
        engine = engine_of(self.gate)
        with self.run:
            staging = Staging(engine, run_context_of(self.gate, None, None))
        stage, confinement = staging.begin()
        with stage:
            (stage.overlay.upper / name).parent.mkdir(exist_ok=True)
            (stage.overlay.upper / name).write_bytes(data.encode() if isinstance(data, str) else data)
            staging.conclude(stage, confinement, {"command": [name, str(hash(data))]})
        self.last = next(engine.ledger.calls.find(last=1)).decision
        return self.last.rules

    def edit(self, **cells):
        """Sets cells of the ledger of bills, such as `D3="Paid"`."""
        book, saved = openpyxl.load_workbook(self.workspace / "bills.xlsx"), io.BytesIO()
        for place, value in cells.items():
            book.active[place] = value
        book.save(saved)
        return self.write("bills.xlsx", saved.getvalue())

    def close(self):
        if self.gate:
            self.gate.close()


@pytest.fixture
def company(tmp_path, monkeypatch):
    with closing(Company(tmp_path)) as company:
        monkeypatch.chdir(company.workspace)
        yield company
