"""Runs the proofs of a policy, and puts each example that the solver finds through the real gate."""

from collections.abc import Container, Iterator, Sequence
from functools import partial

from stopgo.authoring.proofs.counterexample import Counterexample
from stopgo.authoring.proofs.invariants import (
    UNLISTED,
    Proof,
    invariant_files,
    prove_invariant,
    read_invariants,
    with_invariants,
)
from stopgo.authoring.proofs.properties import read_properties
from stopgo.authoring.proofs.sequences import prove_property
from stopgo.authoring.proofs.terms import Terms
from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.values import Call, Decision, Outcome, Result, Verdict
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.compiled import Policy
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.source import Source
from stopgo.replay.events import Called, Event, Returned, Started
from stopgo.replay.replayer import Replayer

ASSUMES = (
    "Each action is taken alone, with its facts as free values. The Python that gets them is outside the proof.",
    "Calls have the types of the tool list, and come from the declared principals, or have a role from a JWT.",
)
SEQUENCES_ASSUME = (
    "A sequence starts from no history, its calls succeed, and its days have 24 hours. Longer ones are not covered.",
)


def proofs_of(source: Source, terms: Terms, only: Container[str] | None = None) -> Iterator[Proof]:
    invariants = read_invariants(source)
    raise_any(_unread(source))
    live = LivePolicy(source)
    policy = with_invariants(source, invariants)
    replay = partial(_why_stopped, live)
    if policy.needs_types:
        raise StopgoError("A proof needs the tools' types. Run `stopgo accept`, or give --tools FILE.")
    invariants = [each for each in invariants if only is None or each.id in only]
    properties = [each for each in read_properties(policy) if only is None or each.name in only]
    yield from (prove_invariant(terms, policy, invariant, replay) for invariant in invariants)
    yield from (prove_property(terms, live.current(), each, replay) for each in properties)


def _unread(source: Source) -> Iterator[Problem]:
    """Files in invariants/ that would be skipped. An invariant in one of them would look as if it held."""
    for name, path in invariant_files(source):
        if path.is_file() and path.suffix.lower() not in (".cedar", ".toml", ".md"):
            yield Problem(name, 1, "This file is not read. Its name must end in .cedar or .toml, or for notes in .md.")


def decisions_on(policy: LivePolicy, calls: Sequence[Counterexample]) -> list[Decision]:
    events: list[Event] = []
    for number, call in enumerate(calls):
        if all(earlier.run != call.run for earlier in calls[:number]):
            events.append(Started(call.run, call.principal, call.task, roles=call.roles))
        host = "claude-code" if call.action == UNLISTED else None
        made = Call(call.action, call.values if call.is_tool else {})
        given = None if call.is_tool else call.as_action
        events.append(
            Called(
                call.run,
                str(number),
                made,
                call.now,
                principal=call.principal,
                host=host,
                given=given,
                roles=call.roles,
            )
        )
        events.append(Returned(call.run, str(number), Result(), Outcome.SUCCESS))
    return [decision for _, decision in Replayer(policy, calls[0].principal).judge(events)]


def as_test(name: str, calls: Sequence[Counterexample], policy: Policy) -> str:
    """An example for tests/, which fails until the hole is closed."""
    *earlier, last = calls
    lines = ["[[test]]", f"name = {_toml(name)}", *_call(last, "now"), 'expect = "stop"']
    if last.task:
        lines.append(f"task = {_toml(jsonio.dumps_ascii(last.task))}")
    if policy.config.principals or last.principal != "agent":
        lines.append(f"principal = {_toml(last.principal)}")
    if last.roles:
        lines.append(f"roles = [{', '.join(map(_toml, last.roles))}]")
    for call in earlier:
        lines += ["[[test.earlier]]", *_call(call, "at"), 'result = "done"']
        if call.run != last.run:
            lines.append(f"run = {_toml(call.run)}")
        if call.principal != last.principal:
            lines.append(f"principal = {_toml(call.principal)}")
        if call.roles or last.roles:
            lines.append(f"roles = [{', '.join(map(_toml, call.roles))}]")
    return "\n".join(lines)


def _call(call: Counterexample, clock: str) -> list[str]:
    kind, values = ("tool", "arguments") if call.is_tool else ("action", "facts")
    lines = [f"{kind} = {_toml(call.action)}", f"{values} = {_toml(jsonio.dumps_ascii(call.values))}"]
    return lines + ([f"{clock} = {call.now.isoformat()}"] if call.now else [])


def _toml(text: str) -> str:
    if text.isascii() and text.isprintable() and "'" not in text:
        return f"'{text}'" if '"' in text or "\\" in text else f'"{text}"'
    escaped = "".join(each if " " <= each <= "~" and each not in '"\\' else f"\\U{ord(each):08x}" for each in text)
    return f'"{escaped}"'


def _why_stopped(policy: LivePolicy, calls: list[Counterexample]) -> str | None:
    try:
        decisions = decisions_on(policy, calls)
    except StopgoError as error:
        return f"the gate does not take it: {error}"
    for call, decision in zip(calls, decisions, strict=True):
        if decision.verdict is Verdict.DENY or (call.action == calls[-1].action and not decision.permitted):
            hint = ". If a route's action holds it, state it of that action" if call.is_tool else ""
            return f"the gate stops it by {', '.join(decision.rules)}{hint}"
    return None
