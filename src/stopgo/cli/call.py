"""`stopgo call`: the verdict and the facts of one call, which is neither run nor recorded."""

import sys
from argparse import Namespace
from typing import Any

import msgspec

from stopgo.authoring.backtest.judge import Judge, Judged
from stopgo.cli.explanation import print_action, print_reason
from stopgo.cli.output import complain, emit, say
from stopgo.cli.trying import judge_for
from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, Unclear, did_you_mean
from stopgo.core.values import Call, strictest
from stopgo.facts.routes import COMMIT
from stopgo.replay.example_files import Edit

_EDIT = '{"file": "orders.xlsx", "row": {"Id": "A-1"}, "set": {"Status": "Paid"}}'


def call(args: Namespace) -> int:
    earlier = [(tool, _parsed(text)) for tool, text in args.earlier]
    arguments = _parsed(sys.stdin.read() if args.arguments == "-" else args.arguments)
    with judge_for(args) as judge:
        for tool, given in earlier:
            if rules := _judged(judge, tool, given).decision.rules:
                complain(f"The earlier `{tool}` is taken to have run, though {', '.join(rules)} would stop it.")
        judged = _judged(judge, args.tool, arguments)
        refused = sorted(judge.systems.refused)
        is_staged = judge.policy.is_staged(args.tool)
    decision = judged.decision
    would = strictest(reason.verdict for reason in (*decision.reasons, *decision.observed))
    if args.json:
        fields = {"tool": args.tool, "verdict": decision.verdict, "would": would, "rules": decision.rules}
        emit({**fields, "reasons": decision.reasons, "observed": decision.observed, "actions": judged.actions})
    else:
        say(f"{decision.verdict}: {args.tool}. Nothing was run.")
        for reason in decision.reasons:
            print_reason(reason, str(reason.verdict))
        for reason in decision.observed:
            print_reason(reason, f"observed, would {reason.verdict}")
        for action in judged.actions:
            print_action(action, reads=False)
    for tool in refused:
        complain(f"`{tool}` was not called, since it may change something. Give --side-effects to allow that.")
    if is_staged:
        complain(f"What this tool does to files is judged once it has run. Try an edit: stopgo call {COMMIT} '{_EDIT}'")
    return int(not decision.permitted)


def _parsed(text: str) -> Any:
    try:
        return jsonio.loads(text)
    except jsonio.BadJson as error:
        raise StopgoError(f"The arguments are not JSON: {error}. Quote them, as in '{{\"amount\": 5}}'.") from None


def _judged(judge: Judge, tool: str, arguments: Any) -> Judged:
    """It joins the judge's own history as a success, so that the next call comes after it."""
    return _edit(judge, arguments) if tool == COMMIT else _call(judge, tool, arguments)


def _call(judge: Judge, tool: str, arguments: Any) -> Judged:
    if not isinstance(arguments, dict):
        raise StopgoError("The arguments must be a JSON object.")
    if not judge.policy.knows(tool, from_hook=True):
        raise StopgoError(f"There is no tool `{tool}`.{did_you_mean(tool, judge.policy.tools)}")
    if judge.policy.config.lookups and judge.policy.routes_for(tool):
        judge.systems.start()
    return judge.call(Call(tool, arguments), ran=True)


def _edit(judge: Judge, given: Any) -> Judged:
    try:
        edits = msgspec.convert(given if isinstance(given, list) else [given], list[Edit])
        if judge.policy.config.lookups:
            judge.systems.start()
        return judge.edits(edits, ran=True)
    except msgspec.ValidationError as error:
        raise StopgoError(f"{COMMIT} takes an edit or a list of them, such as {_EDIT}. {error}.") from None
    except Unclear as error:
        raise StopgoError(str(error)) from None
