"""The Cedar conditions that a procedure's starts and steps stand for."""

from collections.abc import Iterator

from stopgo.facts.duties import finish_of
from stopgo.office.settings import ProcedureSettings, StepSettings, listed
from stopgo.policy.config import Config
from stopgo.policy.office.shapes import fields_of_action


def owed_when(procedure: ProcedureSettings, name: str) -> str:
    """When the step is an open duty: it applies, those before it are settled, it is not done, and it is due."""
    step = procedure.steps[name]
    earlier = [f"!({_remains(procedure, each, 'context.done')})" for each in listed(step.after)]
    due = [f"context.due.{name}"] if step.within else []
    return _all([_remains(procedure, name, "context.done"), *earlier, *due])


def too_early(config: Config, name: str, step_name: str) -> Iterator[tuple[str, str]]:
    """Each form or declared action that takes this step, and when that is before a step which it must follow."""
    procedure = config.procedures[name]
    step = procedure.steps[step_name]
    if not step.after or procedure.record is None:
        return
    done = f"context.{procedure.record}.{name}"
    condition = " || ".join(f"({_remains(procedure, each, done)})" for each in listed(step.after))
    for action in (*listed(step.form), *listed(step.call)):
        field = fields_of_action(config, action).get(procedure.record)
        # The item that started the procedure is not at hand during a call.
        if field and field.record == procedure.record and "context.post" not in condition:
            yield action, condition


def start_conditions(name: str, procedure: ProcedureSettings) -> Iterator[tuple[int, str, str | None]]:
    """For each start, by its number: the action that it is judged on, and its condition."""
    for number, start in enumerate(procedure.starts):
        condition = _all([f"({each}\n)" for each in (start.state, start.when) if each]) or None
        yield number, start.action or finish_of(name), condition
        if start.state and start.action is None:
            # The first step often ends the state, and the rest are still owed then.
            yield number, f"{procedure.record}.change", condition


def applies_when(procedure: ProcedureSettings, name: str) -> str:
    """The step's `when` and each `unless`, as one condition. It is empty if the step always applies."""
    step = procedure.steps[name]
    applies = [f"({step.when}\n)"] if step.when else []
    applies += [f"!({each}\n)" for each in (procedure.unless, step.unless) if each]
    return _all(applies)


def _remains(procedure: ProcedureSettings, name: str, done: str) -> str:
    step: StepSettings = procedure.steps[name]
    return _all([applies_when(procedure, name), f"!({step.state}\n)" if step.state else f"!{done}.{name}"])


def _all(conditions: list[str]) -> str:
    return " && ".join(filter(None, conditions))
