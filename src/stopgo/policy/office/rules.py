"""The Cedar rules that contracts, forms, sign-offs, holds and limited recipients stand for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from stopgo.core.rules import Rule
from stopgo.facts.duties import finish_of
from stopgo.office.company import StartRule
from stopgo.office.outgoing import SEND
from stopgo.office.settings import Cited, Contract, FormSettings, SignoffSettings, field_of, listed
from stopgo.office.templates import template_of
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.config import Config
from stopgo.policy.office.procedures import owed_when, start_conditions, too_early
from stopgo.policy.office.shapes import VERBS, fields_of_action
from stopgo.policy.problems import PolicyError, Problem
from stopgo.policy.toml import Keys, TomlFile


@dataclass(frozen=True)
class _Forbid:
    """A rule that is yet to be written."""

    id: str
    actions: list[str]
    condition: str | None
    advice: str
    defers_per: str | None = None
    exit: bool | str = True
    """For a duty: whether it may be handed over, or to whom."""


def generated_rules(config: Config, toml: TomlFile) -> list[Rule]:
    """Each has the file and the line of its declaration. Raises PolicyError."""
    numbered = _numbered(config, toml)
    return [_parsed(_text(rule_id, forbid, declared), toml, keys) for rule_id, keys, declared, forbid in numbered]


def start_rules(config: Config, toml: TomlFile, name: str) -> list[StartRule]:
    procedure = config.procedures[name]
    keys = ("procedures", name, "start")
    found = []
    for number, action, condition in start_conditions(name, procedure):
        rule = _parsed(_text(f"{name}.start", _Forbid("", [action], condition, ""), Cited()), toml, keys)
        path = None
        if procedure.record and fields_of_action(config, action):
            (path,) = _by_path(config, procedure.record, [action], toml, keys)
        found.append(StartRule(procedure.starts[number], action, rule, path))
    return found


def _parsed(text: str, toml: TomlFile, keys: Keys) -> Rule:
    place = toml.problem(keys, "")
    parsed, failed = parse_rules(place.file, text)
    if failed or len(parsed) != 1:
        why = failed[0].message if failed else "`when` must be one condition."
        raise PolicyError(Problem(place.file, place.line, why))
    return replace(parsed[0], line=place.line)


def declared_at(config: Config, toml: TomlFile) -> dict[str, Keys]:
    """For each generated rule's id, the keys of its declaration's table."""
    return {rule_id: keys if keys[0] == "records" else keys[:2] for rule_id, keys, _, _ in _numbered(config, toml)}


def _numbered(config: Config, toml: TomlFile) -> Iterator[tuple[str, Keys, Cited, _Forbid]]:
    seen: Counter[str] = Counter()
    for keys, declared, forbid in _all(config, toml):
        seen[forbid.id] += 1
        yield forbid.id if seen[forbid.id] == 1 else f"{forbid.id}-{seen[forbid.id]}", keys, declared, forbid


def _all(config: Config, toml: TomlFile) -> Iterator[tuple[Keys, Cited, _Forbid]]:
    for kind, record in config.records.items():
        for number, contract in enumerate(record.contract):
            found = list(_of_contract(kind, contract))
            for each in found:
                own_id = f"{contract.id}.{each.id.partition('.')[2]}" if len(found) > 1 else contract.id
                named = _Forbid(own_id, each.actions, each.condition, each.advice) if contract.id and own_id else each
                yield ("records", kind, "contract", number), contract, named
    for name, form in config.forms.items():
        yield from ((("forms", name), form, each) for each in _of_form(name, form))
    for name, signoff in config.signoffs.items():
        keys = ("signoffs", name, "required_for")
        for path, actions in _by_path(config, signoff.record, listed(signoff.required_for), toml, keys).items():
            yield from ((keys, signoff, each) for each in _of_signoff(name, f"{path}.{name}", actions, signoff))
    for name, hold in config.holds.items():
        keys = ("holds", name, "stops")
        paths = {"message": [SEND] if hold.stops is None else listed(hold.stops)} if hold.stops != [] else {}
        if hold.record:
            paths = _by_path(config, hold.record, listed(hold.stops), toml, keys)
        for path, actions in paths.items():
            condition = f"context.{path}.holds.contains({_quoted(name)})"
            advice = "Leave it while it may be on hold, and tell the user."
            yield keys, hold, _Forbid(f"{name}.held", actions, condition, advice)
    for name, recipient in config.recipients.items():
        condition = f"context.message.limited.contains({_quoted(name)})"
        condition += f" && !context.forms.containsAny({_set(recipient.forms)})" if recipient.forms else ""
        advice = f"{name} gets only these forms: {', '.join(recipient.forms)}." if recipient.forms else ""
        yield ("recipients", name), recipient, _Forbid(f"{name}.only", [SEND], condition, advice)
    for name in config.procedures:
        yield from _of_procedure(config, name)


def _of_procedure(config: Config, name: str) -> Iterator[tuple[Keys, Cited, _Forbid]]:
    procedure = config.procedures[name]
    for step_name, step in procedure.steps.items():
        keys = ("procedures", name, "steps", step_name)
        cited = Cited(cite=step.cite or procedure.cite, observe=procedure.observe)
        has_exit = procedure.exit if step.exit is None else step.exit
        condition = owed_when(procedure, step_name)
        yield (
            keys,
            cited,
            _Forbid(f"{name}.{step_name}", [finish_of(name)], condition, step.advice or "", exit=has_exit),
        )
        for action, early in too_early(config, name, step_name):
            advice = f"First take these steps of the procedure `{name}`: {', '.join(listed(step.after))}."
            yield keys, cited, _Forbid(f"{name}.{step_name}.order", [action], early, advice)


def _of_contract(kind: str, contract: Contract) -> Iterator[_Forbid]:
    add, change, remove = (f"{kind}.{verb}" for verb in VERBS)
    if contract.read_only:
        yield _Forbid(f"{kind}.read_only", [add, change, remove], None, "Leave this table as it is.")
    if contract.append_only:
        advice = "Leave the rows that are there, and add a new one."
        yield _Forbid(f"{kind}.append_only", [change, remove], "!context.changed.isEmpty()", advice)
    if contract.keep_rows:
        yield _Forbid(f"{kind}.keep_rows", [remove], None, "Leave the row in place.")
    if contract.keep_formulas:
        advice = "Leave the formulas as they are, and change the cells that they read."
        yield _Forbid(f"{kind}.keep_formulas", [add, change], "!context.formulas_changed.isEmpty()", advice)
    if contract.writable is not None:
        advice = f"Change only: {', '.join(contract.writable)}." if contract.writable else ""
        yield _Forbid(f"{kind}.writable", [change, remove], _changes_other_than(contract.writable), advice)
    if contract.frozen_when:
        state = [
            f"{_set(listed(values))}.contains(context.before.{name})" for name, values in contract.frozen_when.items()
        ]
        condition = " && ".join([*state, _changes_other_than(contract.but)])
        yield _Forbid(f"{kind}.frozen_when", [change, remove], condition, "Leave this row as it is.")
    if contract.unique:
        condition = f"context.duplicates.contains({_quoted('+'.join(contract.unique))})"
        advice = f"Another row already has this {' and '.join(contract.unique)}."
        yield _Forbid(f"{kind}.unique", [add, change], condition, advice)
    if contract.required:
        condition = f"context.missing.containsAny({_set(contract.required)})"
        yield _Forbid(f"{kind}.required", [add, change], condition, f"Fill in: {', '.join(contract.required)}.")
    for name, values in (contract.allowed or {}).items():
        condition = f"context.changed.contains({_quoted(name)}) && !{_set(values)}.contains(context.after.{name})"
        yield _Forbid(f"{kind}.allowed", [add, change], condition, f"`{name}` is one of: {', '.join(values)}.")
    for name, moves in (contract.transitions or {}).items():
        steps = [
            f"(context.before.{name} == {_quoted(old)} && {_set([old, *new])}.contains(context.after.{name}))"
            for old, new in moves.items()
        ]
        condition = f"context.changed.contains({_quoted(name)}) && !({' || '.join(steps) or 'false'})"
        advice = "; ".join(f"from {old} to {' or '.join(new) or 'nothing else'}" for old, new in moves.items())
        yield _Forbid(f"{kind}.transitions", [change], condition, f"`{name}` may go only {advice}.")


def _changes_other_than(names: list[str]) -> str:
    return f"!{_set(names)}.containsAll(context.changed)" if names else "!context.changed.isEmpty()"


def _of_form(name: str, form: FormSettings) -> Iterator[_Forbid]:
    if form.wording == "exact":
        yield _Forbid(f"{name}.wording", [name], "!context.exact", "Send it in the prescribed form.")
    if any("." in slot for text in form.texts for slot in template_of(text).slots):
        yield _Forbid(f"{name}.agrees", [name], "!context.disagrees.isEmpty()", "Use the record's own values.")
    if form.to is not None:
        yield _Forbid(f"{name}.to", [name], "!context.misdirected.isEmpty()", "Send it only where it goes.")
    if form.once:
        advice = "It has been sent already. Do not send it again."
        yield _Forbid(f"{name}.once", [name], "context.times > 1 || context.sent_before", advice)


def _of_signoff(name: str, path: str, actions: list[str], signoff: SignoffSettings) -> Iterator[_Forbid]:
    too_few, enough_wrote = f"context.{path}.signed.isEmpty()", f"!context.{path}.wrote.isEmpty()"
    advice = f"This needs the sign-off `{name}` first"
    if signoff.count > 1:
        too_few, enough_wrote = f"context.{path}.count < {signoff.count}", f"context.{path}.heard >= {signoff.count}"
        advice += f", from {signoff.count} people"
    if signoff.thread:
        advice += f", in reply to a request that names only this {signoff.record}"
    advice += f", in the form: {listed(signoff.approves)[0]}" if signoff.approves else "."
    unsigned = (f"({signoff.when}\n) && " if signoff.when else "") + too_few
    in_prose = f"context.{path}.refused.isEmpty() && {enough_wrote}"
    yield _Forbid(f"{name}.required", actions, f"{unsigned} && !({in_prose})", advice)
    advice = "Someone who may sign has written about this in their own words, so a person must read that."
    yield _Forbid(f"{name}.prose", actions, f"{unsigned} && {in_prose}", advice, f"{path}.evidence")


def _by_path(config: Config, kind: str, actions: list[str], toml: TomlFile, keys: Keys) -> dict[str, list[str]]:
    """The actions, grouped by where their facts have a record of this kind: as a field, or behind one link."""
    groups: dict[str, list[str]] = {}
    for action in actions:
        links = {name: each.record for name, each in fields_of_action(config, action).items() if each.record}
        paths = [name for name, record in links.items() if record == kind]
        for name, record in links.items():
            paths += [
                f"{name}.{each}" for each, own in config.records[record].fields.items() if field_of(own).record == kind
            ]
        if not paths:
            raise PolicyError(
                toml.problem(keys, f"`{action}` names no `{kind}`. Give it one, as a field or in `about`.")
            )
        groups.setdefault(paths[0], []).append(action)
    return groups


def _text(rule_id: str, forbid: _Forbid, declared: Cited) -> str:
    notes = {"id": rule_id, "cite": declared.cite, "advice": declared.advice or forbid.advice, "per": forbid.defers_per}
    head = [f"@{name}({_quoted(value)})" for name, value in notes.items() if value]
    # For a sign-off, `defer` names who reads the prose. Silence still denies.
    if forbid.defers_per or (declared.defer and not isinstance(declared, SignoffSettings)):
        head.append(f"@defer({_quoted(declared.defer)})" if isinstance(declared.defer, str) else "@defer")
    if forbid.exit is not True:
        head.append(f"@hand_to({_quoted(forbid.exit)})" if forbid.exit else "@no_exit")
    if declared.observe:
        head.append("@observe")
    actions = ", ".join(f"Action::{_quoted(name)}" for name in forbid.actions)
    scope = f"action == {actions}" if len(forbid.actions) == 1 else f"action in [{actions}]"
    condition = f"\nwhen {{ {forbid.condition} }}" if forbid.condition else ""
    return f"{' '.join(head)}\nforbid (principal, {scope}, resource){condition};"


def _set(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_quoted, texts))}]"


def _quoted(text: str) -> str:
    escaped = (each if each.isprintable() and each not in '"\\' else f"\\u{{{ord(each):x}}}" for each in text)
    return f'"{"".join(escaped)}"'
