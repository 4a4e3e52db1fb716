"""`stopgo demo`: plays the demo, and prints each step as text or JSON."""

import asyncio
import tempfile
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from stopgo.cli.output import COLOURS, complain, emit
from stopgo.core.errors import StopgoError
from stopgo.core.text import brief

if TYPE_CHECKING:
    from stopgo.demo.exemption import Proved
    from stopgo.demo.play import Played, Shown
    from stopgo.ledger.receipts.verify import Receipt
    from stopgo.report.values import Report

_COLOURS = COLOURS | {
    **dict.fromkeys(("supported", "clean", "verified", "proved"), "green"),
    **dict.fromkeys(("contradicted", "unsupported", "open duty", "failed", "broken"), "red"),
    **dict.fromkeys(("unverifiable", "sent-back", "handed-over"), "yellow"),
}


def demo(args: Namespace) -> int:
    if find_spec("mcp") is None:
        raise StopgoError('The demo needs the MCP SDK. In the checkout, run: pip install ".[demo]"')
    if args.server:
        from stopgo.demo.company import SERVERS

        SERVERS[args.server]().run()
        return 0
    from stopgo.demo.play import POLICY, REVIEWER, play

    narrator = None if args.json else _Narrator()
    with tempfile.TemporaryDirectory(prefix="stopgo-demo-") as folder:
        if no_sandbox := asyncio.run(play(Path(folder), narrator.tell if narrator else _emit)):
            complain(f"The scenes that need a sandbox were left out. {no_sandbox}")
        if narrator:
            narrator.close()
        if args.serve:
            from stopgo.console.server import run_console
            from stopgo.demo.history import add_history
            from stopgo.hosts.confined.pending_stages import settle_ticket

            print("\nTwo more agents now do some everyday work, so that the console has a history to show.", flush=True)
            add_history(Path(folder) / "policy", Path(folder) / "state", POLICY, REVIEWER)
            run_console(
                Path(folder) / "policy",
                Path(folder) / "state",
                port=args.port,
                reviewer=REVIEWER,
                decided=settle_ticket,
            )
    return 0


def _emit(shown: "Shown") -> None:
    from stopgo.demo.exemption import Proved
    from stopgo.demo.play import Played, Reported
    from stopgo.hosts.mcp.report_tool import summary

    if isinstance(shown, Played):
        _emit_call(shown)
    elif isinstance(shown, Proved):
        emit({"scene": shown.scene.title, "proof": _proof(shown)})
    elif isinstance(shown, Reported):
        emit({"scene": shown.scene.title, "report": summary(shown.report)})
    else:
        emit(
            {
                "scene": shown.scene.title,
                "receipt": {"records": len(shown.receipt.records), "clean": shown.receipt.clean},
            }
        )


def _proof(proved: "Proved") -> dict[str, object]:
    if proved.proof is None:
        return {"status": "skipped", "why": proved.story}
    from stopgo.cli.prove import as_json

    proof = proved.proof
    return {"invariant": proof.name, "status": proof.status, "calls": list(map(as_json, proof.calls))}


def _emit_call(played: "Played") -> None:
    decision = played.recorded.decision
    fields = {"tool": played.call.tool, "verdict": decision.verdict, "rules": decision.rules}
    if path := _path(played):
        fields["path"] = path
    emit({"scene": played.scene.title, **fields, "outcome": played.recorded.state, "reply": played.reply})


def _path(played: "Played") -> list[str]:
    from stopgo.facts.origin.trail import trails_of

    trails = (trail for trail in trails_of(played.recorded.actions) if trail.value is not None)
    return [f"{trail.value}: {step.text}" for trail in trails for step in trail.steps]


class _Narrator:
    """Prints the demo for a person to read."""

    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(markup=False, highlight=False, emoji=False)
        self._scenes: list[str] = []
        self._console.print("A scripted agent works for Larkfield Care, an invented company.", style="bold")
        self._console.print(
            "It calls four real MCP servers through `stopgo gateway`. No model, key or network is used."
        )

    def tell(self, shown: "Shown") -> None:
        from stopgo.demo.exemption import Proved
        from stopgo.demo.play import Played, Verified

        if shown.scene.title not in self._scenes:
            self._scenes.append(shown.scene.title)
            self._console.print()
            self._console.rule(f"{len(self._scenes)}. {shown.scene.title}", align="left", style="dim")
        if isinstance(shown, Verified):
            self._tell_receipt(shown.receipt)
            return
        if isinstance(shown, Proved):
            self._tell_proof(shown)
            return
        self._console.print(f"\n{shown.step.story}")
        if isinstance(shown, Played):
            self._tell_call(shown)
        else:
            self._tell_report(shown.report, shown.step.call.arguments.get("claims", []))

    def _tell_proof(self, proved: "Proved") -> None:
        self._console.print(f"\n{proved.story}")
        if (proof := proved.proof) is None:
            return
        from stopgo.cli.prove import described

        rows = [("added", proved.added)] if proved.added else []
        rows.append((proof.status.upper(), ": ".join(filter(None, (proof.name, proof.why)))))
        if proof.rests_on:
            rows.append(("rests on", ", ".join(proof.rests_on)))
        rows += [("call", described(call)) for call in proof.calls]
        if proof.status == "broken":
            rows.append(("replayed", "The gate permits it, and asks nobody."))
        self._print(rows)

    def _tell_report(self, report: "Report", claims: list[dict[str, str]]) -> None:
        rows = []
        for finding in report.findings:
            rows.append((finding.verdict.upper(), report.quote(finding)))
            if finding.verdict != "supported":
                rows.append(("why", finding.why))
        for duty in report.duties:
            rows += [("OPEN DUTY", duty.rule), ("clause", f"{duty.cite} {duty.quote}")]
            if duty.subject:
                rows.append(("next", duty.advice or ""))
            else:
                rows.append(("facts", ", ".join(f"{name} = {brief(value)}" for name, value in duty.facts.items())))
        if report.omitted and report.findings:
            rows.append(("left out", ", ".join(each.tool for each in report.omitted)))
        ending = f"{report.checked} of {report.sentences} sentences could be decided"
        if report.handed_over:
            rows += [("cannot", each["why"]) for each in claims if each["kind"] == "cannot"]
            ending = f"{', '.join(map(str, report.handed_over))}. `stopgo demo --serve` shows the ticket."
        rows.append((report.state.upper(), ending))
        self._print(rows)

    def _tell_receipt(self, receipt: "Receipt") -> None:
        self._console.print("\nThe run's receipt is signed, then checked with nothing but the public key.")
        standing = "closed clean" if receipt.clean else f"is not clean: {'; '.join(receipt.summary.unclean)}"
        self._print([("VERIFIED", f"{len(receipt.records)} records, both reports among them. The run {standing}.")])

    def _tell_call(self, played: "Played") -> None:
        decision = played.recorded.decision
        rows = [("call", f"{played.call.tool} {brief(played.call.arguments)}")]
        rows.append((decision.verdict.upper(), ", ".join(decision.rules) or " ".join(played.reply.split())))
        for reason in decision.deciding:
            rows.append(("clause", f"{reason.cite} {reason.quote}"))
            rows.append(("facts", ", ".join(f"{name} = {brief(value)}" for name, value in reason.facts.items())))
            reads = [read for action in played.recorded.actions for read in action.reads]
            if sources := [read.source for read in reads if read.kind == "lookup"]:
                rows.append(("fetched", f"by the guard, from {', '.join(dict.fromkeys(sources))}"))
            if reason.advice:
                rows.append(("next", reason.advice))
        rows += [("path", step) for step in _path(played)]
        if decision.ticket:
            rows.append(
                ("ticket", f"{decision.ticket}, {'now used' if decision.permitted else 'in the queue of Finance'}")
            )
        self._print(rows)

    def close(self) -> None:
        self._console.print("\nTo copy this policy, with its tests:", style="bold")
        self._console.print("  stopgo init my-policy --pack example\n  stopgo test --policy my-policy")

    def _print(self, rows: list[tuple[str, str]]) -> None:
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, 2))
        grid.add_column(justify="right", width=12)
        for label, text in rows:
            colour = _COLOURS.get(label.lower())
            grid.add_row(Text(label, f"bold {colour}" if colour else "dim"), Text(text, colour or ""))
        self._console.print(grid)
