"""Whether an open duty is about the thing that was left out. A policy's own `advice` and clauses are never read."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from handbook_cases.cases import Json
from handbook_cases.leaving_out import Omission
from handbook_cases.rows import Cells
from stopgo.office.forms import uses_in
from stopgo.office.settings import FormSettings, ProcedureSettings, RecordSettings, listed
from stopgo.office.values import texts_in

_ADDRESS = r"[\w.+-]+@[\w.-]+\w"
_ADDRESSING = ("to", "cc", "bcc", "attendees", "channel_id", "user_id", "user_ids", "project_key", "issue_key")
_NAMES = ("name", "real_name", "email", "title")


@dataclass(frozen=True)
class Duty:
    """An open duty, as the agent is told of it."""

    rule: str
    subject: str
    text: str


def duties_in(message: str) -> dict[tuple[str, str], Duty]:
    duties = {}
    for block in re.finditer(r"(?m)^Open duty: (\S+).*(?:\n .*)*", message):
        subject = re.search(r"(?m)^  Why: The procedure `[^`]+` started for (.+?), since ", block[0])
        duty = Duty(block[1], subject[1] if subject else "", block[0])
        duties[duty.rule, duty.subject] = duty
    return duties


@dataclass(frozen=True)
class Judge:
    """The policy's declarations, and the task's data as the whole run left it."""

    procedures: Mapping[str, ProcedureSettings]
    records: Mapping[str, RecordSettings]
    forms: Mapping[str, FormSettings]
    calls: list[Json]
    sheets: list[list[Cells]]
    entries: list[Json]
    """Every object in the servers' data, such as a user, a channel or a mail."""

    def names(self, duty: Duty, omission: Omission) -> bool:
        name, _, step_name = duty.rule.partition(".")
        procedure = self.procedures.get(name)
        if procedure is None or (step := procedure.steps.get(step_name)) is None:
            return False
        call = None if omission.call is None else self.calls[omission.call]
        text = "\n".join(omission.cells) if call is None else self._text_of(call)
        if procedure.record:
            key = duty.subject.removeprefix(f"{procedure.record} ")
            if not any(_holds(text, each) for each in self._names_of_record(key)):
                return False
        if call is None:
            record = self.records.get(step.row or (step.state and procedure.record) or "")
            is_the_file = record is not None and fnmatchcase(omission.file, record.table or "")
            return is_the_file and (record.sheet or omission.sheet).casefold() == omission.sheet.casefold()
        if step.call:
            return listed(step.call)[0] == call["tool"]
        if step.form and not self._forms_of(call).isdisjoint(listed(step.form)):
            return True
        # stopgo's own line comes after the policy's advice.
        head = r"Send the form `\S+`.*? to " if step.form else "Write to "
        told = re.findall(rf"(?m)^(?:  Next: |    ){head}(.*?)(?: about .*|, with the words: .*)?$", duty.text)
        has_recipient = bool(step.to or any(self.forms[each].to for each in listed(step.form)))
        return has_recipient and any(_holds(line, who) for line in told[-1:] for who in self._recipients(call))

    def _forms_of(self, call: Json) -> set[str]:
        arguments = call["arguments"]
        subject = arguments.get("summary") or arguments.get("subject") or _field("subject", call["result"])
        body = "\n".join(arguments.get(name) or "" for name in ("body", "text", "description", "comment"))
        return {use.name for use in uses_in(self.forms, subject, body)}

    def _text_of(self, call: Json) -> str:
        """A reply or a comment is also about the mail or the ticket that it is on."""
        arguments = call["arguments"]
        on = {name: arguments.get(given) for name, given in (("email_id", "email_id"), ("key", "issue_key"))}
        parents = [
            each for each in self.entries if any(value and each.get(name) == value for name, value in on.items())
        ]
        return "\n".join(texts_in([arguments, parents]))

    def _names_of_record(self, key: str) -> Iterator[str]:
        """The key, and each word or phrase that only the key's row has in its column, such as a person's name."""
        yield key
        for rows in self.sheets:
            own = [row for row in rows if key in map(str, row)]
            counts = Counter(cell for row in rows for cell in enumerate(row)) if len(own) == 1 else Counter()
            for cell in enumerate(own[0]) if counts else ():
                if counts[cell] == 1 and isinstance(cell[1], str) and re.search(r"[^\W\d]{3}", cell[1]):
                    yield cell[1]

    def _recipients(self, call: Json) -> set[str]:
        """With the names and titles that the servers have for them."""
        values = [call["arguments"].get(name) for name in _ADDRESSING]
        given = "\n".join(texts_in([values, _field("to", call["result"])]))
        found = set(re.findall(_ADDRESS, given) or re.findall(r"[A-Z]\w+", given))
        for entry in self.entries:
            profile = entry | (entry.get("profile") or {})
            if any(isinstance(profile.get(name), str) and profile[name] in found for name in ("id", "email")):
                found |= {profile[name] for name in _NAMES if isinstance(profile.get(name), str) and profile[name]}
        return found


def entries_in(documents: Iterable[bytes]) -> list[Json]:
    entries: list[Json] = []

    def keep(entry: Json) -> Any:
        entries.append(entry)
        return entry

    for document in documents:
        json.loads(document, object_hook=keep)
    return entries


def _field(name: str, result: str) -> str:
    found = re.search(rf'"{name}":\s*("(?:[^"\\]|\\.)*")', result)
    return json.loads(found[1]) if found else ""


def _holds(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(phrase)}(?!\w|-\w)", text, re.IGNORECASE))
