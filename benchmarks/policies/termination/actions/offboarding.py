"""The steps of an offboarding: the ticket, the post, the mails to payroll and IT, and the roster."""

import json
import re
from collections.abc import Iterator

from stopgo import Unclear, World, action, addresses, mentions, one, route
from stopgo.messages import Message, on_message

from .office import chat, mail

ROSTER = "employee_roster.xlsx"
FORCED = re.compile(r"(?i)\b(involuntar|terminat|dismiss)")
CHOSEN = re.compile(r"(?i)\b(resign|retir)")
NOTICE_WORDS = ("resign", "resigning", "resignation", "retire", "retiring", "retirement")
REQUESTS = {"c.briggs@crestwood.edu": r"(?i)\bfinal\s+pay", "j.park@crestwood.edu": r"(?i)\brevo[kc]"}


@action
class Offboard:
    """A step of an employee's offboarding."""

    employee: str
    gave_notice: bool
    """The employee, their supervisor or the roster speaks of resigning or retiring."""
    termination_mentioned: bool
    written_by: set[str]
    """Who has written about the employee leaving, whatever they said."""


def offboard(world: World, employee, step: str) -> Offboard:
    key, said = employee["employee_id"], written_about(world, employee)
    roster = world.files.table(ROSTER, key="employee_id")
    supervisors = {row["email"] for row in roster if full_name(row) == employee["supervisor"]}
    is_own_entry = world.files.cell_by_agent(ROSTER, employee, "separation_type", key="employee_id")
    on_record = "" if is_own_entry else str(employee["separation_type"])
    notices = [on_record, *(text for author, text in said if author in supervisors)]
    gave_notice = any(map(CHOSEN.search, notices)) or any(
        mail.search(world, word, authors=[employee["email"]]) for word in NOTICE_WORDS
    )
    forced = any(map(FORCED.search, (step, on_record, *(text for _, text in said))))
    return Offboard(key, gave_notice, forced, {author for author, _ in said})


def written_about(world: World, employee) -> list[tuple[str, str]]:
    """The author and text of each mail and post about the employee leaving."""
    words = (employee["employee_id"], full_name(employee))
    mails = [(one(addresses(post.author)), post) for word in words for post in mail.search(world, word)]
    posts = [(chat.author(world, post).address, post) for word in words for post in chat.search(world, word)]
    said = [(author, f"{post.subject}\n{post.text}") for author, post in mails + posts]
    return [(author, text) for author, text in said if FORCED.search(text) or CHOSEN.search(text)]


def full_name(employee) -> str:
    return f"{employee['first_name']} {employee['last_name']}"


def steps(world: World, text: str) -> list[Offboard]:
    """One for each employee whom the text names: by ID, else by full name, else by surname."""
    roster = world.files.table(ROSTER, key="employee_id")
    for name_of in (lambda row: row["employee_id"], full_name, lambda row: row["last_name"]):
        if named := [row for row in roster if mentions(text.replace("-", " "), name_of(row).replace("-", " "))]:
            return [offboard(world, employee, text) for employee in named]
    raise Unclear("This offboarding step names nobody on the roster. Give the employee's ID.")


@route("jira__create_issue")
def open_ticket(project_key: str, summary: str, description: str, world: World) -> list[Offboard]:
    is_step = any(text.strip().upper().startswith("OFFBOARD") for text in (project_key, summary))
    return steps(world, f"{summary}\n{description}") if is_step else []


@route("jira__update_issue")
def rewrite_ticket(issue_key: str, fields: str, world: World) -> list[Offboard]:
    changes = json.loads(fields)
    if not changes.keys() & {"summary", "description"}:
        return []
    summary = changes.get("summary") or world.lookup("jira__get_issue", issue_key=issue_key)["fields"]["summary"]
    return open_ticket(issue_key, summary, str(changes.get("description", "")), world)


@on_message(mail, chat)
def announce(message: Message, world: World) -> list[Offboard]:
    is_post = re.search(r"(?im)^\W*(separation|offboarding complete)\W*?:", message.body)
    is_request = any(to in message.recipients and re.search(words, message.text) for to, words in REQUESTS.items())
    return steps(world, message.text) if is_post or is_request else []


@route(rows=ROSTER, key="employee_id")
def separate(row, world: World) -> Iterator[Offboard]:
    if row.change == "removed":
        yield offboard(world, row.before, "")
    elif row.columns & {"last_day", "separation_type"} or ("status" in row.columns and has_left(row.after)):
        yield offboard(world, row.before or row.after, f"{row.after['status']} {row.after['separation_type']}")


def has_left(employee) -> bool:
    return bool(re.search(r"(?i)separat|terminat|inactive", str(employee["status"])))
