"""Puts the lifted forms, contracts and recipients together, as TOML."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from stopgo.authoring.draft.lifting.citing import Citer
from stopgo.authoring.draft.lifting.contracts import ContractLifter, Stated
from stopgo.authoring.draft.lifting.destinations import Destinations
from stopgo.authoring.draft.lifting.examples import Examples, of_contract
from stopgo.authoring.draft.lifting.finding import Finder
from stopgo.authoring.draft.lifting.forms import Form, FormLifter
from stopgo.authoring.draft.lifting.tables import Tables
from stopgo.authoring.draft.lifting.values import Lifted
from stopgo.authoring.survey import Survey, records_toml
from stopgo.authoring.survey.rendering import given
from stopgo.core.text import is_hidden, visible
from stopgo.facts.messages.service import Service
from stopgo.office.settings import listed
from stopgo.parsers.handbooks.clauses import Handbook
from stopgo.policy.config import Config
from stopgo.policy.tools import Tool


def lift(
    handbooks: Sequence[Handbook],
    survey: Survey,
    config: Config,
    services: Sequence[Service] = (),
    tools: Mapping[str, Tool] | None = None,
) -> Lifted:
    """Pass `source.declared.services` and `source.lock`, so that the examples are calls of the policy's own tools.

    The forms load only in a policy whose `[handbook] files` names these handbooks.
    """
    clauses = [clause for handbook in handbooks for clause in handbook.clauses]
    citer, tables, destinations = Citer(handbooks), Tables(survey, config), Destinations(clauses, survey)
    finders = [Finder(handbook) for handbook in handbooks]
    form_lifter, contract_lifter = FormLifter(clauses, citer, tables, destinations, config), ContractLifter(tables)
    forms = form_lifter.forms([found for finder in finders for found in finder.templates()])
    writer = Examples(services, tools or {})
    blocks = [_form_toml(form) for form in forms]
    examples = [example for form in forms for example in writer.of_form(form)]

    used = {place for form in forms for place in listed(form.written.to)}
    seen = set(config.recipients)
    for channel, clause, settings in destinations.limited({form.name: form.found for form in forms}, used):
        if channel not in seen:
            seen.add(channel)
            blocks.append(_table(f"[recipients.{_key(channel)}]", {"cite": citer.clause(clause), **given(settings)}))
            examples += writer.of_recipient(channel, settings)

    contracts = [each for each in contract_lifter.contracts(clauses) if not _is_declared(each)]
    for stated in contracts:
        tables.use(stated.table)
        settings_given = given(stated.contract)
        header = f"[[records.{stated.table.name}.contract]]"
        blocks.append(_table(header, {"cite": citer.clause(stated.clause), **settings_given}))
        examples += of_contract(stated, f"{stated.table.name}.{next(iter(settings_given))}", contracts)

    records = records_toml(replace(each.found, name=each.name, settings=each.settings) for each in tables.to_declare())
    left_out = [each for finder in finders for each in finder.left_out]
    left_out += [*form_lifter.left_out, *contract_lifter.left_out]
    tests = (_table("[[test]]", example) for example in examples)
    return Lifted(_joined([records, *blocks]), _joined(tests), tuple(dict.fromkeys(left_out)))


def _is_declared(stated: Stated) -> bool:
    wanted = given(stated.contract).items()
    return any(wanted <= given(each).items() or each.read_only for each in stated.table.settings.contract)


def _form_toml(form: Form) -> str:
    found, settings = form.found, given(form.written)
    order = ["template", "subject", "starts", "ends", "medium", *settings]
    comments = [f"{found.label}: {found.title}" if found.title else found.label]
    if found.doubt:
        comments.append(f"The wording is free, since {found.doubt}.")
    lines = [f"# {visible(each)}" for each in comments if each]
    return "\n".join([*lines, _table(f"[forms.{form.name}]", {key: settings[key] for key in order if key in settings})])


def _joined(blocks: Iterable[str]) -> str:
    return "\n".join(f"{block}\n" for block in blocks if block)


def _table(header: str, settings: Mapping[str, Any]) -> str:
    return "\n".join([header, *_pairs(settings)])


def _pairs(settings: Mapping[str, Any]) -> Iterator[str]:
    return (f"{_key(name)} = {_value(value)}" for name, value in settings.items())


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _value(value: Any) -> str:
    """On one line. Hidden characters are escaped, so that a terminal shows what the policy will hold."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return "".join(f"\\U{ord(each):08x}" if is_hidden(each) else each for each in msgspec.json.encode(value).decode())
