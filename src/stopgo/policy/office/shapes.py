"""The declared actions, and the type of each one's facts."""

from collections.abc import Mapping

from stopgo.core.context import Wanted
from stopgo.core.shapes import Kind, Shape
from stopgo.facts.duties import finish_of, is_finish
from stopgo.office.forms import fields_of_form
from stopgo.office.outgoing import SEND
from stopgo.office.settings import Field, ProcedureSettings, field_of, number_type
from stopgo.policy.config import Config
from stopgo.policy.schema import RESERVED

VERBS = ("add", "change", "remove")
RECORD_FACTS = ("key", "exists", "written_by_agent", "held", "holds")
ACTION_FACTS = (
    *RESERVED, SEND, "today", "message", "how", "tool", "before", "after", "changed", "file", "missing", "duplicates",
    "formulas_changed", "exact", "disagrees", "misdirected", "sent_before", "identity", "times", "forms", "names",
)  # fmt: skip
PROCEDURE_FACTS = ("done", "due", "post")
LINK_DEPTH = 2
"""How far links are typed where no rule follows them, which is as far as an invariant can."""

_TEXT, _BOOL, _COUNT = Shape("string"), Shape("bool"), Shape("long")
_TEXTS = Shape("set", item=_TEXT)
_KINDS: dict[str, Kind] = {
    "text": "string",
    "address": "string",
    "integer": "long",
    "days": "long",
    "business days": "long",
    "number": "decimal",
    "money": "decimal",
    "weekday": "string",
    "clock": "long",
    "length": "long",
    "is business day": "bool",
    "boolean": "bool",
    "date": "datetime",
    "time": "datetime",
}
_TODAY = {"date": Shape("datetime"), "weekday": _TEXT, "is_business_day": _BOOL, "holiday": _TEXT}
_SIGNOFF = {"signed": _TEXTS, "refused": _TEXTS, "wrote": _TEXTS, "evidence": _TEXT, "count": _COUNT, "heard": _COUNT}
_POST = {
    **dict.fromkeys(("author", "medium", "channel", "folder", "subject", "text"), _TEXT),
    "age": _COUNT,
    "days": _COUNT,
}
_MESSAGE = {
    **dict.fromkeys(("medium", "tool", "channel", "visibility", "subject", "body", "text"), _TEXT),
    **dict.fromkeys(("to", "cc", "bcc", "recipients", "domains", "files"), _TEXTS),
    **dict.fromkeys(("outside", "audience", "reaches", "limited", "holds", "detected"), _TEXTS),
    "is_draft": _BOOL,
}


def action_names(config: Config) -> list[str]:
    names = [SEND, *config.forms, *config.actions, *map(finish_of, config.procedures)]
    for kind, record in config.records.items():
        names += [kind, f"{kind}.mention", *(f"{kind}.{verb}" for verb in VERBS if record.table)]
        names += [f"{kind}.unlisted"] if record.pattern else []
    return names


def fields_of_action(config: Config, name: str) -> dict[str, Field]:
    """The facts of an action that come from a declaration, and are not stopgo's own."""
    kind, _, verb = name.partition(".")
    if name in config.forms:
        return fields_of_form(config.forms[name], list(config.records))
    if name in config.actions:
        return {each: field_of(field) for each, field in config.actions[name].fields.items()}
    if is_finish(name) and verb in config.procedures:
        record = config.procedures[verb].record
        return {record: Field(record=record)} if record else {}
    if kind not in config.records:
        return {}
    return dict.fromkeys((kind, "before", "after") if verb in VERBS else (kind,), Field(record=kind))


def shape_of_action(config: Config, name: str, wanted: Wanted) -> Shape:
    own = {"today": _record(_TODAY)}
    verb = name.partition(".")[2]
    if name in config.actions:
        own["tool"] = _TEXT
    elif is_finish(name):
        procedure = config.procedures[verb]
        own |= {"done": _done(procedure), "due": _record(dict.fromkeys(procedure.steps, _BOOL))}
        own |= {"post": _record(_POST)} if any(start.is_item for start in procedure.starts) else {}
    elif verb in VERBS:
        own |= {"file": _TEXT, **dict.fromkeys(("changed", "missing", "duplicates", "formulas_changed"), _TEXTS)}
    else:
        own["message"] = _record(_MESSAGE)
        if name in config.forms:
            own |= {"exact": _BOOL, "disagrees": _TEXTS, "misdirected": _TEXTS, "sent_before": _BOOL}
            own["identity"] = _TEXT
            own |= {"times": _COUNT} if config.forms[name].once else {}
        else:
            own |= {"forms": _TEXTS, "names": _TEXTS} if name == SEND else {"how": _TEXT}
    return _record(own | _shapes(config, fields_of_action(config, name), wanted, 0))


def _shapes(config: Config, fields: Mapping[str, Field], wanted: Wanted, depth: int) -> dict[str, Shape]:
    shapes = {}
    for name, field in fields.items():
        if field.record is None:
            shapes[name] = _shape_of_value(config, field, fields)
        elif depth < LINK_DEPTH or name in (wanted or {}):
            shapes[name] = _shape_of_record(config, field.record, (wanted or {}).get(name), depth + 1)
    return shapes


def _shape_of_record(config: Config, kind: str, wanted: Wanted, depth: int) -> Shape:
    fields = {name: field_of(each) for name, each in config.records[kind].fields.items()}
    own = {"key": _TEXT, "exists": _BOOL, "written_by_agent": _TEXTS, "held": _BOOL, "holds": _TEXTS}
    own |= {name: _record(_SIGNOFF) for name, each in config.signoffs.items() if each.record == kind}
    own |= {name: _done(each) for name, each in config.procedures.items() if each.record == kind}
    return _record(own | _shapes(config, fields, wanted, depth))


def _shape_of_value(config: Config, field: Field, beside: Mapping[str, Field]) -> Shape:
    if field.is_running:
        return Shape(_KINDS[beside[field.total].type]) if field.total else _BOOL if field.after else _COUNT
    kind = number_type(field) if field.operation else field.type
    if field.collect:
        record, _, name = field.collect.partition(".")
        kind = field_of(config.records[record].fields.get(name, name)).type
    if field.is_set:
        return Shape("set", item=Shape(_KINDS[kind]))
    return Shape(_KINDS[kind], nullable=True)


def _done(procedure: ProcedureSettings) -> Shape:
    """A `state` step has no such fact, since its own condition says whether it is done."""
    return _record({name: _BOOL for name, step in procedure.steps.items() if not step.state})


def _record(fields: Mapping[str, Shape]) -> Shape:
    return Shape("record", fields=dict(fields))
