"""Mistakes in the shape of a procedure. Those in its names are found with the other declarations'."""

from collections.abc import Iterator

from stopgo.core.errors import did_you_mean
from stopgo.core.shapes import is_plain_name
from stopgo.office.settings import ProcedureSettings, Start, StepSettings, listed
from stopgo.office.steps import SENDER
from stopgo.policy.config import Config
from stopgo.policy.office.shapes import PROCEDURE_FACTS
from stopgo.policy.toml import Keys

Mistake = tuple[Keys, str]


def procedure_mistakes(config: Config) -> Iterator[Mistake]:
    for name, procedure in config.procedures.items():
        keys: Keys = ("procedures", name)
        if procedure.record in PROCEDURE_FACTS:
            yield (*keys, "record"), f"`{procedure.record}` is also a fact of every procedure. Rename the record."
        if not procedure.steps or not procedure.starts:
            yield keys, "A procedure needs a `start`, and at least one of `steps`."
        if procedure.since and not procedure.record:
            yield (*keys, "since"), "`since` names a date of the procedure's `record`. Give one."
        for start in procedure.starts:
            yield from (((*keys, "start"), text) for text in _of_start(config, procedure, start))
        for step_name, step in procedure.steps.items():
            if not is_plain_name(step_name):
                yield (*keys, "steps", step_name), f"A rule could not write `{step_name}`. Use letters, digits and `_`."
            yield from (((*keys, "steps", step_name), text) for text in _of_step(config, procedure, step))
    queues = {procedure.queue or name for name, procedure in config.procedures.items()}
    for queue in (each for each in config.queues if each not in queues):
        yield ("queues",), f"No procedure has the queue `{queue}`.{did_you_mean(queue, queues)}"


def _of_start(config: Config, procedure: ProcedureSettings, start: Start) -> Iterator[str]:
    if sum(map(bool, (start.action, start.state, start.where))) != 1:
        yield 'A start has one of `action`, `state` and `where`, as in { where = "mail", says = "appeal" }.'
    elif not start.is_item and (start.says or start.by != "*"):
        yield "`says` and `by` pick the items of a mailbox or a channel, so they go with `where`."
    record = config.records.get(procedure.record or "")
    if start.state and not (record and record.table):
        yield "`state` is tested on each row of a table, so the procedure needs a `record` that has one."


def _of_step(config: Config, procedure: ProcedureSettings, step: StepSettings) -> Iterator[str]:
    if len(step.kinds) != 1:
        yield "A step has one of `form`, `to`, `row`, `state`, `file` and `call`. Only `form` and `to` go together."
    if (step.says or step.drafts) and step.kinds != ["message"]:
        yield "`says` and `drafts` go with `form` or `to`."
    if (step.row or step.state) and not procedure.record:
        yield "A `row` or a `state` is about the procedure's `record`. Give one."
    if step.row in config.records and step.row != procedure.record and not config.records[step.row].table:
        yield f"`{step.row}` has no table. Test a field of it with `state`."
    if SENDER in listed(step.to) and not all(start.is_item for start in procedure.starts):
        yield f"`{SENDER}` is the author of an item, so every start of this procedure needs `where`."
    is_untied = step.to and not (step.form or step.says or procedure.record or SENDER in listed(step.to))
    if is_untied and any(start.is_item for start in procedure.starts):
        yield "Nothing would tie this message to its item. Give the step `says`, or the procedure a `record`."
    for name in (each for each in listed(step.after) if each not in procedure.steps):
        yield f"`after` names `{name}`, which is no step of this procedure.{did_you_mean(name, procedure.steps)}"
