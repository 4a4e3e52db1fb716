"""What each kind of effect is called, and what it holds."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import PurePath
from typing import Any

from stopgo.office.settings import listed
from stopgo.policy.compiled import Policy
from stopgo.report import words
from stopgo.report.compare import objects_in
from stopgo.report.effects import Effect, effects_of, is_read
from stopgo.report.prose.evidence import Evidence, Passage, Passages, Recipients, passages_of
from stopgo.report.prose.people import People
from stopgo.report.prose.prefilter import may_have
from stopgo.report.prose.quantities import numbers_in
from stopgo.report.prose.terms import Term
from stopgo.report.prose.vocabulary import Name, Vocabulary
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.words import CHANGE, CREATE, DIRECTED, FILL, LIGHT, MEDIUM_NOUNS, REMOVE, stem, stems, stems_in

_TO = stems("to recipient channel user email address participant attendee phone")
_COPIED = stems("cc bcc")
_STATUS = stems("status state")
_ANY_MESSAGE = stems("send notify tell inform message ask share")
_CHANGES_NOTHING = {"ls", "cat", "head", "tail", "grep", "rg", "find", "wc", "echo", "cd", "pwd", "sed", "diff", "sort"}
_CLOSED = stems("done closed resolved complete")
_COMMON = stems("template form")
_SHORT = 40
"""A text this short is a status or a name, and no prose."""
_MOST_LINKED = 20


class Run:
    """The evidence of a run's calls, made when a claim first needs it."""

    def __init__(self, policy: Policy, trail: Trail, vocabulary: Vocabulary) -> None:
        self.policy, self.trail, self.vocabulary = policy, trail, vocabulary
        self.people = People(trail)
        self.day_first = policy.config.calendar.date_order == "dmy"
        self.evidence_of = cache(self._evidence_of)

    @cached_property
    def acting(self) -> list[TrailStep]:
        """The calls that changed something, or were meant to."""
        return [step for step in self.trail.others if not is_read(step)]

    @cached_property
    def own_words(self) -> frozenset[str]:
        """The words that name something here: a form, a record, a subject, a table, a file or a status."""
        evidence = [each for step in self.acting for each in self.evidence_of(step)]
        short = [each.text for one in evidence for each in one.given.all if each.labels & _STATUS]
        names = [*self.policy.config.forms, *self.policy.config.records, *short]
        titles = [each.text for one in evidence for each in one.names.all[1:]]
        return stems_in(" ".join([*names, *titles])) - _COMMON

    def names_of(self, step: TrailStep) -> list[Name]:
        return [self.vocabulary.of(name) for name in sorted(step.names) if self.vocabulary.is_named(name)]

    def _evidence_of(self, step: TrailStep) -> list["OfEffect"]:
        if is_read(step):
            return [OfRead(Effect(step, "call"), self)]
        return [_KINDS[effect.kind](effect, self) for effect in effects_of(step, self.policy)]


class OfEffect(Evidence):
    """The evidence of one effect of a run."""

    def __init__(self, effect: Effect, run: Run) -> None:
        super().__init__(run.people, run.day_first)
        self.effect, self.step, self._run = effect, effect.step, run
        self._read()

    def _read(self) -> None:
        raise NotImplementedError

    def _named(self, *texts: object) -> Passages:
        """These, with the policy's words for its records and forms."""
        config = self._run.policy.config
        said = [*texts, *(f"{kind} {key}" for kind, key in self.effect.records)]
        for name in self.effect.forms:
            form = config.forms[name]
            subjects = [re.sub(r"\{[^}]*\}", "", each) for each in listed(form.subject or [])]
            said += [name, "template form", form.template or "", *listed(form.aliases), *subjects]
        return Passages(Passage("", str(text)) for text in said if text)

    def _belongs_to(self, owner: Term) -> bool:
        """A mail is its sender's, and another effect on the same record may say whose that is."""
        addresses = re.findall(r"\S+@\S+", " ".join(each.text for each in self.known.all if "from" in each.labels))
        if any(self._people.is_called(each, owner.text) for each in addresses):
            return True
        keys = {key for _, key in self.effect.records}
        others = (each for step in self._run.acting for each in self._run.evidence_of(step)) if keys else ()
        return any(keys == {key for _, key in each.effect.records} and each.given.has(owner.text) for each in others)

    @property
    def _server(self) -> str:
        server = self._run.policy.server_of(self.step.tool)
        return f"{server} {self._run.policy.config.mappings.get(server, '')}"

    def _linked(self) -> Iterator[Passage]:
        """What the run read of the things that this call names by their ids."""
        keys = {
            each.text
            for each in passages_of(self.step.arguments)
            if re.fullmatch(r"(?=.*\d)\S{1,80}", each.text) and (not each.text.isdigit() or "id" in each.labels)
        }
        kinds = {key for key in self.step.arguments if "id" in stems_in(key)}
        reads = [step for step in self._run.trail.steps if step.succeeded and step is not self.step]
        for key in sorted(keys)[:_MOST_LINKED]:
            for step in (step for step in reads if may_have(step, key) and is_read(step)):
                found = list(objects_in(step.result and step.result.value))
                # A plain number is an id only under the same name.
                own = [each for each in found if any(_is_key(*field, key, kinds) for field in each.items())]
                if not own and any(_is_key(*field, key, kinds) for field in step.arguments.items()):
                    own = found[:1]
                for each in own:
                    yield from passages_of({name: value for name, value in each.items() if _is_flat(value)})


class OfMessage(OfEffect):
    """A mail, a post, a ticket or an event, as the policy's mapping resolved it."""

    def _read(self) -> None:
        facts, step = self.effect.facts, self.step
        medium, tool = facts.get("medium", ""), self._run.vocabulary.of(step.tool)
        is_direct = medium == "chat" and facts.get("visibility") == "direct"
        self.media = MEDIUM_NOUNS.get("direct" if is_direct else medium, frozenset())
        to = tuple(facts.get("to", ()))
        copied = tuple(each for each in facts.get("recipients", ()) if each not in to or each in facts.get("cc", ()))
        self.recipients = Recipients(to, copied, facts.get("channel", ""))
        self._is_sent = medium in ("mail", "chat")
        tool_words = tool.nouns | {tool.verb}
        body, subject = facts.get("body", ""), facts.get("subject", "")
        lines = [line for line in body.splitlines() if re.search(r"(?<![@\w.-])\w", line)]
        headline = [subject] if medium == "mail" else [subject, *lines[:1]]
        files = list(facts.get("files", ()))
        kind = " ".join([*self.media, *tool_words, *["attachment"] * bool(files)])
        if self._is_sent:
            self.acts = self._sending(tool_words, medium, is_direct, subject)
            kind += " message notice notification note" + " letter" * (medium == "mail")
            kind += " draft unsent" * self.effect.is_draft
        else:
            is_comment = stem("comment") in tool_words
            self.acts = FILL | stems("comment post write update") if is_comment else tool.acts
            self.acts |= CHANGE | DIRECTED if tool.verb in DIRECTED else frozenset()
            is_closed = tool.verb in DIRECTED and _CLOSED & stems_in(self._target)
            self.acts |= stems("close resolve") if is_closed else frozenset()
            self.acts |= stems("invite") if medium == "event" and to else frozenset()
            kind += " new" if tool.verb in CREATE else " status" if tool.verb in DIRECTED else ""
        result = step.result.value if step.succeeded and step.result else None
        self.names = self._named(kind, self._server, *headline, *files)
        text = facts.get("text", "") if medium != "event" else ""  # An event's text has its end with no label.
        written = [subject, body, *files] if self._is_sent else [step.arguments, text]
        self.given = Passages(passages_of(written))
        self.known = Passages([*passages_of(text), *passages_of(_ids_in(result))])

    @property
    def _target(self) -> str:
        """The status that a transition leads to, which the mappings put first in a ticket's text."""
        return str(self.effect.facts.get("text", "")).partition("\n")[0]

    def _sending(self, tool_words: frozenset[str], medium: str, is_direct: bool, subject: str) -> frozenset[str]:
        if self.effect.is_draft or ("draft" in tool_words and "send" not in tool_words):
            return stems("draft save create write prepare")
        acts = (
            _ANY_MESSAGE | stems("contact") | stems("email mail" if medium == "mail" else "dm" if is_direct else "post")
        )
        is_reply = bool(re.match(r"(?i)re:", subject)) or any("thread" in key for key in self.step.arguments)
        acts |= stems("reply respond answer") if "reply" in tool_words or is_reply else frozenset()
        acts |= stems("forward") if "forward" in tool_words or re.match(r"(?i)fwd?:", subject) else frozenset()
        acts |= stems("tag") if medium == "chat" else frozenset()
        return acts | (stems("copy cc") if self.recipients and self.recipients.copied else frozenset())

    def does(self, act: Term) -> bool:
        if act.value in self.acts:
            return True
        if act.value in words.ACTS | LIGHT:
            return False
        if self._is_sent:  # "Escalated to Dana" is true of a message to her that calls itself an escalation.
            is_its_form = any(
                stem(words.words_of(form)[-1]) in (act.value, f"{act.value}al") for form in self.effect.forms
            )
            return "send" in self.acts and (is_its_form or ("to" in act.label and act.value in self.names.stems))
        return act.value == stem(self._target) and bool(self.acts & DIRECTED)

    def _has_word(self, term: Term) -> bool:
        is_passed_on = stem("forward") in self.acts and term.role == "object"
        # A form's own headings, such as "EXPEDITED REVIEW", say which variant of it this is.
        headings = [each for each in self.given.all if self.effect.forms and each.text.isupper()]
        is_a_variant = term.label & self.names.stems and any(term.value in each.stems for each in headings)
        return bool(super()._has_word(term) or is_a_variant or (is_passed_on and term.value in self.known.stems))

    def _is_on(self, term: Term) -> bool:
        if not self._is_sent and self.acts & CHANGE - CREATE - stems("update") and term.kind != "id":
            # It is changed to a whole value. The rest of its text is prose, or the ticket as it was.
            asked = passages_of([self.step.arguments, self._target if self.acts & DIRECTED else None])
            return any(each.phrase == words.phrase(term.text) and "label" not in each.labels for each in asked)
        if not self._is_sent:
            return self.names.has(term.text) or self.given.has(term.text) or self.known.has(term.text)
        handles = re.findall(r"(?<!\w)@([\w.-]+)", self.given.text) if self.effect.facts.get("channel") else []
        return any(self._people.is_called(handle, term.text) for handle in handles)


class OfRow(OfEffect):
    """A row that a staged script added, changed or removed."""

    def _read(self) -> None:
        row, change = self.effect.facts, self.effect.change
        after = {cell["column"]: cell["after"] for cell in row["cells"]}
        self.given = Passages(passages_of(after))
        self.former = Passages(passages_of({cell["column"]: cell["before"] for cell in row["cells"]}))
        self.known = Passages(
            [*passages_of(row.get("unchanged", {})), *(self.former.all if change == "removed" else ())]
        )
        table = f"{self.effect.path} {row['sheet']}"
        kind = "row entry record line log table sheet spreadsheet workbook file" + " new" * (change == "created")
        self.names = self._named(kind, self.effect.path, row["sheet"], f"row {row['row']}")
        self.acts = REMOVE if change == "removed" else FILL | CHANGE | DIRECTED
        if change == "created":
            self.acts = (
                CREATE | FILL | CHANGE | stems("assign") | (stems_in(table) - words.PAY - words.DECIDING - REMOVE)
            )
        # "Approved" is true of a row whose status became that.
        self.acts |= {stem(each.text) for each in self.given.all if each.labels & _STATUS and each.text.isalpha()}

    def does(self, act: Term) -> bool:
        if act.value in FILL and self.effect.change == "changed" and "an id" in act.label:
            return False  # "Added INV-7" is not true of a row that was there.
        if act.value in words.UP | words.DOWN:
            cells = [(cell["before"], cell["after"]) for cell in self.effect.facts["cells"]]
            numbers = [[*numbers_in(str(before)), *numbers_in(str(after))] for before, after in cells]
            return {pair[0] < pair[1] for pair in numbers if len(pair) == 2} == {act.value in words.UP}
        return super().does(act)

    def _has_word(self, term: Term) -> bool:
        """A wide row has most words somewhere, so the words of one phrase must be in one cell or its header."""
        phrase = {term.value, *term.label} - self.names.stems
        if term.role == "object" and term.value in phrase and len(phrase) > 1:
            return any(phrase <= each.stems for each in (*self.given.all, *self.known.all))
        return super()._has_word(term)

    def _describes(self, term: Term) -> bool:
        """The columns that did not change say nothing of what was done."""
        return term.value in stems_in(self.known.text) or (term.role != "object" and term.value in self.known.stems)


class OfFile(OfEffect):
    """A file or a folder that was written or removed."""

    def _read(self) -> None:
        facts, change, path = self.effect.facts, self.effect.change, self.effect.path
        root = self.step.arguments.get("workspace") and self._run.policy.config.sandbox.mount_at
        kind = "folder directory" if facts.get("kind") == "folder" else "file document"
        # A path that a host gave is absolute, and its first folders are the machine's.
        self._path = f"{root}/{path}" if root else path
        near = path if facts else "/".join(PurePath(path).parts[-3:])
        self.names = self._named(kind + " new" * (change != "changed"), near)
        self.given = Passages([Passage("", near)])
        self.acts = {
            "created": stems("create add make save write generate build file put copy move download"),
            "changed": CHANGE | stems("save"),
            "removed": REMOVE,
        }.get(change, CHANGE | stems("create add save"))

    def _has_name(self, term: Term) -> bool:
        if term.kind in ("id", "quote") and re.search(r"[./]", term.text):
            return f"/{term.text.strip('/').removeprefix('./')}/".lower() in f"/{self._path}/".lower()
        return super()._has_name(term)


class OfCommand(OfEffect):
    """A program that a shell line ran."""

    def _read(self) -> None:
        facts = self.effect.facts
        line = " ".join(facts.get(name) or "" for name in ("program", "subcommand", "subsubcommand", "operand_text"))
        self.names = self._named("command", line)
        self.given = Passages([Passage("", line)])
        if facts.get("program") not in _CHANGES_NOTHING:
            self.acts = (stems_in(line) & words.OPERATIONS) | stems("run")
            self.names = self._named("command service server app change branch package", line)


class OfCall(OfEffect):
    """A call that the policy knows only by its name, its arguments and the actions that its routes gave."""

    def _read(self) -> None:
        step, names = self.step, self._run.names_of(self.step)
        self._names = names
        result = step.result.value if step.succeeded and step.result else None
        nouns = frozenset().union(*(name.nouns for name in names))
        verbs = {name.verb for name in names}
        self.acts = frozenset().union(*(name.acts for name in names))
        self.acts |= DIRECTED | FILL if self.acts & CHANGE - CREATE else frozenset()
        self.media = frozenset().union(*(group for group in MEDIUM_NOUNS.values() if group & (nouns | verbs)))
        if {"direct", "dm"} & nouns:
            self.media = MEDIUM_NOUNS["direct"]
        arguments = list(passages_of(step.arguments))
        outcome = (
            {key: value for key, value in result.items() if stem(key) in _STATUS} if isinstance(result, dict) else {}
        )
        self.given = Passages([*arguments, *passages_of(outcome)])
        self._result = Passages(passages_of(result))
        kind = [*nouns, *verbs, "new id"]
        short = [each.text for each in arguments if len(each.text) < _SHORT or each.labels & stems("subject title")]
        if verbs & words.SEND:
            to, copied = (tuple(each.text for each in arguments if _last(each) in keys) for keys in (_TO, _COPIED))
            channel = next((each.text.removeprefix("#") for each in arguments if "channel" in each.labels), "")
            self.recipients = Recipients(to, copied, channel) if to else None
            self.acts |= stems("post") if channel else stems("dm") if "dm" in self.media else frozenset()
            kind += ["message notification", *(each.label for each in arguments), *short]
        self.names = self._named(" ".join(kind), self._server)

    @cached_property
    def known(self) -> Passages:  # type: ignore[override]
        return Passages([*self._result.all, *self._linked()])

    def does(self, act: Term) -> bool:
        is_directed = act.value in words.UP | words.DOWN or (act.value in DIRECTED and "to" not in act.label)
        if is_directed and act.value not in {name.verb for name in self._names}:
            return False
        is_named = any(name.verb in act.label or name.verb in CREATE | LIGHT for name in self._names)
        is_status = act.value in CHANGE and act.label & _STATUS and "to" in act.label
        return bool(act.value in self.acts or (act.value in LIGHT and is_named) or is_status or self._moves(act))

    def _moves(self, act: Term) -> bool:
        """Whether its result shows the refund or the charge that the claim speaks of."""
        said = {act.value, *(act.label if act.value in LIGHT | stems("return receive") else ())}
        amounts = [each for each in self._result.all if _last(each) in stems("amount refund difference charge")]
        if not amounts or "amount" not in act.label:
            return False
        is_back = "refund" in self._result.stems or amounts[-1].text.startswith("-")
        return bool(said & stems("refund credit reimburse" if is_back else "charge debit bill"))

    def _has_word(self, term: Term) -> bool:
        if any(noun.startswith(term.value) and len(noun) > len(term.value) + 2 > 4 for noun in self._nouns):
            return True  # A clipped word, as "doc" is of `update_document`.
        if term.value in words.MONEY and self.transacted and not self.recipients:
            return self._moves(Term("act", term.text, term.value, label=frozenset(["amount"]))) or super()._has_word(
                term
            )
        if term.role in ("to", "where") and not self.acts & CHANGE - CREATE and not self.recipients:
            return super()._has_word(term) or term.value in self.known.stems
        return super()._has_word(term)

    def _has_name(self, term: Term) -> bool:
        """What something is added to is described by the result. What it is changed to must be in the call."""
        is_a_place = not self.acts & CHANGE - CREATE and not self.recipients
        return super()._has_name(term) or (is_a_place and self._result.has(term.text))

    def _is_on(self, term: Term) -> bool:
        return stems_in(term.text) <= set(self._nouns)

    @property
    def _nouns(self) -> Iterable[str]:
        return (noun for name in self._names for noun in name.nouns)

    def _describes(self, term: Term) -> bool:
        """A result repeats the whole record, so its fields do not show what was changed."""
        place = stems_in(self.known.text) if term.role == "object" else self.known.stems
        return term.value in place

    def _results(self, term: Term) -> list[Passages]:
        return [self._result]

    def _counts(self, passage: Passage, term: Term) -> bool:
        return any(label.startswith(noun) for label in passage.labels for noun in term.label)


class OfRead(OfEffect):
    """A call that only read."""

    def _read(self) -> None:
        step, tool = self.step, self._run.vocabulary.of(self.step.tool)
        paths = [action.facts.get("path") for action in step.named("ReadFile")]
        self.acts = words.READ - stems("verify")
        self.given = Passages(passages_of([step.arguments, paths]))
        self.names = self._named(" ".join(tool.nouns), "file information status content latest current")


_KINDS: dict[str, type[OfEffect]] = {
    "message": OfMessage,
    "row": OfRow,
    "file": OfFile,
    "command": OfCommand,
    "call": OfCall,
}


def _last(passage: Passage) -> str:
    """The last word of its label, but for "id"."""
    return next((stem(word) for word in reversed(words.words_of(passage.label)) if stem(word) != "id"), "")


def _ids_in(result: Any) -> list[Any]:
    return [value for each in objects_in(result) for key, value in each.items() if stems_in(key) & {"id", "key"}]


def _is_key(name: str, value: Any, key: str, kinds: set[str]) -> bool:
    is_its_kind = not key.isdigit() or name == "id" or any(stems_in(name) == stems_in(kind) for kind in kinds)
    return str(value) == key and is_its_kind


def _is_flat(value: Any) -> bool:
    return not isinstance(value, dict | list)
