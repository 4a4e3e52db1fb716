"""`stopgo prove`: proves a policy's invariants, and lists the flaws that the solver finds in its rules."""

from argparse import Namespace
from collections import Counter

from stopgo.authoring.proofs.counterexample import Counterexample
from stopgo.authoring.proofs.findings import Inspection
from stopgo.authoring.proofs.invariants import Proof
from stopgo.authoring.proofs.run import ASSUMES, SEQUENCES_ASSUME, as_test, proofs_of
from stopgo.authoring.proofs.terms import Terms
from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import emit, plural, report, say
from stopgo.core.text import brief
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source


def prove(args: Namespace) -> int:
    source = with_tools(read_source(policy_path(args.policy)), args.tools, args.command, ask_servers=True)
    policy = Policy(source)
    terms = Terms(args.timeout)
    proofs = []
    for proof in proofs_of(source, terms):
        proofs.append(proof)
        test = as_test(proof.name, proof.calls, policy) if proof.status == "broken" else None
        if args.json:
            assumes = ASSUMES if proof.bound is None else ASSUMES + SEQUENCES_ASSUME
            fields = {"why": proof.why, "rests_on": proof.rests_on, "bound": proof.bound, "assumes": assumes}
            emit(
                {
                    "invariant": proof.name,
                    "status": proof.status,
                    **fields,
                    "calls": list(map(as_json, proof.calls)),
                    "test": test,
                }
            )
        else:
            _print(proof, test)
    findings = [] if args.no_findings else list(Inspection(terms, policy).findings())
    for each in findings:
        about: dict[str, object] = {"finding": each.kind, "subject": each.subject, "text": each.text}
        about |= {"rules": each.rules, "file": each.file, "line": each.line}
        place = f"{each.file}:{each.line}: " if each.file else ""
        example = f": {described(each.call)}" if each.call else ""
        report(
            args.json,
            {**about, "call": each.call and as_json(each.call)},
            f"finding     {place}`{each.subject}` {each.text}{example}",
        )
    counts = Counter(proof.status for proof in proofs)
    if not args.json:
        summary = ", ".join(f"{counts[status]} {status}" for status in ("proved", "broken", "not proved"))
        say(f"{summary if proofs else 'There is nothing in invariants/'}; {plural(len(findings), 'finding')}.")
        assumed = list(ASSUMES) if counts["proved"] else []
        if any(proof.bound for proof in proofs):
            assumed += SEQUENCES_ASSUME
        for line in assumed:
            say(line)
    # An unchecked step is a limit of the check, which no edit of the policy could remove.
    has_flaws = any(each.kind != "unchecked-step" for each in findings)
    return int(counts["proved"] < len(proofs) or (args.strict and has_flaws))


def described(call: Counterexample) -> str:
    parts = [f"{call.action} {brief(call.values, 2000)} by {call.principal}"]
    if call.roles:
        parts.append(f"roles {', '.join(call.roles)} from a JWT")
    if call.unknown:
        parts.append(f"{', '.join(call.unknown)} unknown")
    if call.task:
        parts.append(f"task {brief(call.task)}")
    return ", ".join(parts)


def as_json(call: Counterexample) -> dict[str, object]:
    kind, values = ("tool", "input") if call.is_tool else ("action", "facts")
    context: dict[str, object] = {
        "principal": call.principal,
        "task": call.task,
        "now": call.at,
        "run": call.run,
    }
    if call.roles:
        context["roles"] = call.roles
    return {kind: call.action, values: call.values, "unknown": call.unknown, **context}


def _print(proof: Proof, test: str | None) -> None:
    parts = [f"{proof.status:11} {proof.name}"]
    if proof.why:
        parts.append(proof.why)
    if proof.bound:
        parts.append(f"for up to {plural(proof.bound, 'call')}")
    if proof.rests_on:
        parts.append(f"rests on {', '.join(proof.rests_on)}")
    say(": ".join(parts))
    for call in proof.calls:
        place = f"{call.run}, {call.now:%Y-%m-%d %H:%M:%S}: " if len(proof.calls) > 1 and call.now else ""
        say(f"    {place}{described(call)}")
    if test:
        say("  The gate permitted that. To keep it as a test, add this to a file in tests/:")
        for line in test.splitlines():
            say(f"    {line}")
