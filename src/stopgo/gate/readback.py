"""Checks a tool's postconditions after the tool has reported success."""

import inspect
import logging
import time
from typing import Any

from stopgo.core.plain import plain
from stopgo.core.values import Call, Read, Result
from stopgo.facts.duties import Postcondition
from stopgo.facts.world import World
from stopgo.gate.deadline import within
from stopgo.gate.fact_source import FactSource
from stopgo.gate.request import RunContext
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy

log = logging.getLogger("stopgo")


def read_back(
    policy: Policy, ledger: Ledger, run_context: RunContext | None, call: Call, result: Result
) -> tuple[bool | None, tuple[Read, ...]]:
    """Return whether all of the tool's postconditions hold (None if that is unknown), and what they read."""
    if run_context is None:
        return None, ()
    answers: list[bool | None] = []
    reads: list[Read] = []
    for each in policy.postconditions_for(call.tool):
        try:
            fact_source = FactSource(policy, ledger, run_context)
            answers.append(_answer(each, fact_source, Call(call.tool, policy.judged_input(call)), result))
            reads += fact_source.take_reads()
        except Exception as error:
            log.warning("The postcondition of `%s` gave no answer: %r", call.tool, error)
            answers.append(None)
    if False in answers:
        return False, tuple(reads)
    if None in answers:
        return None, tuple(reads)
    return True, tuple(reads)


def _answer(condition: Postcondition, fact_source: FactSource, call: Call, result: Result) -> bool | None:
    given: dict[str, Any] = {**plain(call.arguments), "world": World(fact_source), "result": plain(result.value)}
    bound = {name: given.get(name) for name in inspect.signature(condition.function).parameters}
    answer: Any = within(fact_source.deadline - time.monotonic() + 1, lambda: condition.function(**bound), condition)
    return answer if isinstance(answer, bool) else None
