"""A whole backtest: first the past as it was, and then bent, for the rules that have not fired."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from stopgo.authoring.backtest import mistakes
from stopgo.authoring.backtest.bends import Bent, bent_calls, bent_messages, elsewhere, other_amounts
from stopgo.authoring.backtest.composing import Composer, Outbound
from stopgo.authoring.backtest.findings import Findings, Stop, stops_in
from stopgo.authoring.backtest.forms import OUTSIDER, FilledForm, Samples
from stopgo.authoring.backtest.hints import hints_of
from stopgo.authoring.backtest.judge import Judge
from stopgo.authoring.backtest.messages import PastMessage, composers_of, past_messages, try_past_message
from stopgo.authoring.backtest.rows import RowBender, try_past_rows, watched_tables
from stopgo.authoring.backtest.runs import try_runs
from stopgo.authoring.placeholders import required_arguments
from stopgo.core.errors import Unknown
from stopgo.core.text import brief
from stopgo.core.values import Call
from stopgo.office.directory import Directory
from stopgo.office.mentions import naming_actions
from stopgo.office.outgoing import SEND
from stopgo.replay.events import Event

MAX_BENT_ALIKE = 3
"""How many past items with the same actions are bent."""


@dataclass(frozen=True)
class Options:
    """What to try."""

    rules: Sequence[str]
    by: Sequence[str]
    last: int
    bends: bool


def backtest(judge: Judge, events: Sequence[Event], options: Options, progress: Callable[[str], None]) -> Findings:
    """`progress` is told of each step before it is taken."""
    findings = Findings(judge.policy, options.rules)
    if judge.policy.config.lookups:
        progress("Starting the servers")
        judge.systems.start()
    tables = watched_tables(judge, findings) if judge.systems.workspace else {}
    every_table = [table for own in tables.values() for table in own]
    for number, table in enumerate(every_table, 1):
        progress(f"Trying table {number} of {len(every_table)}, {table}")
        try_past_rows(judge, findings, table, options.last)
    progress("Reading past messages")
    composers = composers_of(judge, findings)
    messages = past_messages(judge, findings, composers, options.by, options.last)
    bender = _Bender(judge, findings, composers, messages)
    for number, past in enumerate(messages, 1):
        progress(f"Trying message {number} of {len(messages)}")
        judged = try_past_message(judge, findings, past)
        bender.note(past, [action.name for action in judged.actions], is_stopped=bool(stops_in("", judged)))
    if options.bends:
        judge.forget()
        for number, table in enumerate(every_table, 1):
            progress(f"Bending table {number} of {len(every_table)}, {table}")
            RowBender(judge, findings, table, tables).run()
        bender.bend_messages(progress)
        progress("Making common mistakes")
        findings.add_mistakes(mistakes.in_files(judge, every_table) if judge.systems.workspace else ())
        findings.add_mistakes(mistakes.in_tools(judge))
    # Last, since this rewinds the copy of the workspace.
    judge.forget()
    progress("Trying calls")
    calls = try_runs(judge, findings, events)
    if options.bends:
        judge.forget()
        bender.bend_calls(calls)
    for tool in sorted(judge.systems.refused):
        fix = "Give --side-effects to allow that, best on a copy of the systems."
        findings.gaps.append(f"`{tool}` was not called, since it may change something, so facts are unknown. {fix}")
    findings.outages = judge.systems.outages
    return findings


class _Bender:
    """Bends messages and calls, each only while a rule on its actions has not fired."""

    def __init__(
        self, judge: Judge, findings: Findings, composers: Sequence[Composer], messages: Sequence[PastMessage]
    ) -> None:
        self._judge = judge
        self._findings = findings
        self._composers = composers
        self._company = judge.policy.source.declared.company
        talk = "\n".join(f"{each.message.subject}\n{each.message.text}" for each in messages)
        self._samples = Samples(judge, self._company, composers, talk) if self._company else None
        self._alike: dict[frozenset[str], list[PastMessage]] = {}
        self._permitted: set[str] = set()
        """The actions that have got through at least once."""

    def note(self, past: PastMessage, actions: list[str], *, is_stopped: bool) -> None:
        self._alike.setdefault(frozenset(actions), []).append(past)
        self._permitted.update(() if is_stopped else actions)

    def bend_messages(self, progress: Callable[[str], None]) -> None:
        groups = self._addresses()
        addresses = list(dict.fromkeys(groups.values()))
        self._findings.add_mistakes(mistakes.in_messages(self._judge, self._composers, groups))
        for name in self._company.forms if self._company else ():
            progress(f"Filling in the form `{name}`")
            self._bend_form(name, addresses)
        for actions, alike in self._alike.items():
            for past in alike[-MAX_BENT_ALIKE:]:
                progress("Bending past messages")
                self._try(past.name, actions, [("sent again", past.composer.call(past.message))])
                self._bend(past.name, actions, past.composer, past.message, addresses)
        self._try(
            "a message", (SEND, "Message"), elsewhere(Outbound([], "Note", "A note."), self._composers, addresses)
        )
        for kind in self._company.records if self._company else ():
            progress(f"Writing about each `{kind}`")
            self._mention(kind)

    def bend_calls(self, calls: Sequence[tuple[str, Call]]) -> None:
        policy = self._judge.policy
        by_tool: dict[str, list[tuple[str, Call]]] = {}
        for name, call in calls:
            by_tool.setdefault(call.tool, []).append((name, call))
        for tool, own in by_tool.items():
            actions = {tool, *(name for route, _ in policy.routes_for(tool) for name in route.gives)}
            for name, call in own[-MAX_BENT_ALIKE:]:
                self._try(name, actions, bent_calls(call, hints_of(self._findings.unfired(actions))))
        # A rule that bans a tool needs no past call to show it.
        for tool in sorted(
            {name for rule in self._findings.unfired() for name in rule.actions or ()} & set(policy.tools)
        ):
            judged = self._judge.call(Call(tool, required_arguments(policy.input_of(tool), self._judge.now)))
            if not all(stop.reason.unknown for stop in stops_in("", judged)):
                self._findings.add_bent(f"a made-up call of {tool}", judged)

    def _bend_form(self, name: str, addresses: Sequence[str]) -> None:
        assert self._samples is not None
        tried: list[tuple[list[Stop], FilledForm]] = []
        for each in self._samples.filled(name):
            if name in self._permitted and not self._needs_other_records(name) and tried:
                break
            judged = self._judge.call(each.composer.call(each.message))
            if judged.missed_a_server:
                self._findings.gaps.append(f"The form `{name}` was not tried, since a server was down.")
                return
            if not any(action.name == name for action in judged.actions):
                text = brief(f"{each.message.subject} {each.message.text}".strip(), 120)
                why = "Its words may be too few to mark it, or fit another form better"
                self._findings.gaps.append(f"The form `{name}` was not recognised in {text}. {why}.")
                return
            self._findings.add_bent(each.name, judged)
            tried.append((stops_in(each.name, judged), each))
            self._permitted.update(() if tried[-1][0] else [name])
        if not tried:
            if self._findings.unfired([name]):
                self._findings.gaps.append(f"The form `{name}` was not filled in: no record or recipient fits it.")
            return
        stops, best = min(tried, key=lambda pair: len(pair[0]))
        if name not in self._permitted and not self._passes_with_another_amount(name, best):
            self._findings.blocked_forms[name] = stops
        if not stops:
            self._findings.add_mistakes(mistakes.in_form(self._judge, name, best))
        for each in islice(self._samples.filled(name, wrongly=True), 1):
            self._try(each.name, [name], [("with untrue values", each.composer.call(each.message))])
        self._bend(best.name, [name], best.composer, best.message, addresses)
        if f"{name}.once" in (rule.id for rule in self._findings.unfired([name])):
            self._judge.call(best.composer.call(best.message), ran=True)
            self._try(best.name, [name], [("sent twice", best.composer.call(best.message))])
            self._judge.forget()

    def _needs_other_records(self, form: str) -> bool:
        """The rules that a form's own settings give fire on any record."""
        return any(not rule.id.startswith(f"{form}.") for rule in self._findings.unfired([form]))

    def _passes_with_another_amount(self, name: str, form: FilledForm) -> bool:
        bent = other_amounts(form.composer, form.message, hints_of(self._judge.policy.rules_for(name)))
        return any(not stops_in("", self._judge.call(call)) for _, call in bent)

    def _bend(
        self, name: str, actions: Iterable[str], composer: Composer, message: Outbound, addresses: Sequence[str]
    ) -> None:
        hints = hints_of(self._findings.unfired(list(actions)))
        self._try(name, actions, bent_messages(composer, message, hints, self._composers, addresses))

    def _mention(self, kind: str) -> None:
        """A plain note about each sample record, to an outsider and to a channel. The first goes everywhere."""
        assert self._samples is not None
        actions = naming_actions(kind)
        for number, record in enumerate(self._samples.records(kind) if self._findings.unfired(actions) else ()):
            words = " ".join(hints_of(self._findings.unfired(actions)).texts)
            message = Outbound([], "Note", "\n".join(["This is about", *record.names]))
            for each in (message, replace(message, text=f"{message.text}\n{words}")):
                bent = elsewhere(each, self._composers, [OUTSIDER])
                self._try(f"a note on {kind} {record.key}", actions, islice(bent, 2 if number else None))

    def _addresses(self) -> dict[str, str]:
        """An outsider, and someone of each group of the directory."""
        found = {"outside": OUTSIDER}
        if self._company and self._samples:
            directory = Directory(self._company.directory, self._company.services, self._judge.systems.world())
            people = self._samples.addresses()
            for group in ("inside", *self._company.directory.groups, *self._company.recipients):
                if member := next((who for who in people if _is_in(directory, group, who)), None):
                    found[group] = member
        return found

    def _try(self, name: str, actions: Iterable[str], bent: Bent | Iterable[tuple[str, Call]]) -> None:
        actions = list(actions)
        for how, call in bent:
            if not self._findings.unfired(actions):
                return
            self._findings.add_bent(f"{name}, {how}", self._judge.call(call))


def _is_in(directory: Directory, group: str, who: str) -> bool:
    try:
        return directory.includes([group], who)
    except Unknown:
        return False
