"""`stopgo demo`."""

import asyncio
import re
import tempfile
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from stopgo.cli.output import COLOURS, complain, emit
from stopgo.core.errors import StopgoError
from stopgo.core.text import brief

if TYPE_CHECKING:
    from stopgo.demo.play import Played


def demo(args: Namespace) -> int:
    if find_spec("mcp") is None:
        raise StopgoError('The demo needs the MCP SDK. In the checkout, run: pip install ".[demo]"')
    if args.server:
        from stopgo.demo.company import SERVERS

        SERVERS[args.server]().run()
        return 0
    from stopgo.demo.play import POLICY, REVIEWER, play

    narrator = None if args.json else _Narrator((POLICY / "handbook.md").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory(prefix="stopgo-demo-") as folder:
        if no_sandbox := asyncio.run(play(Path(folder), narrator.tell if narrator else _emit)):
            complain(f"The scenes that need a sandbox were left out. {no_sandbox}")
        if narrator:
            narrator.close()
        if args.serve:
            from stopgo.console.server import run_console
            from stopgo.hosts.confined.kept import settle_ticket

            print()
            run_console(
                Path(folder) / "policy",
                Path(folder) / "state",
                port=args.port,
                reviewer=REVIEWER,
                decided=settle_ticket,
            )
    return 0


def _emit(played: "Played") -> None:
    decision = played.recorded.decision
    fields = {"tool": played.call.tool, "verdict": decision.verdict, "rules": decision.rules}
    emit({"scene": played.scene.title, **fields, "outcome": played.recorded.state, "reply": played.reply})


class _Narrator:
    def __init__(self, handbook: str) -> None:
        from rich.console import Console

        self._console = Console(markup=False, highlight=False, emoji=False)
        self._clauses = dict(re.findall(r"(?m)^(\d+\.\d+) (.*)$", handbook))
        self._scenes: list[str] = []
        self._console.print("A scripted agent works for Larkfield Care, an invented company.", style="bold")
        self._console.print(
            "It calls three real MCP servers through `stopgo gateway`. No model, key or network is used."
        )

    def tell(self, played: "Played") -> None:
        decision = played.recorded.decision
        if played.scene.title not in self._scenes:
            self._scenes.append(played.scene.title)
            self._console.print()
            self._console.rule(f"{len(self._scenes)}. {played.scene.title}", align="left", style="dim")
        self._console.print(f"\n{played.step.story}")
        rows = [("call", f"{played.call.tool} {brief(played.call.arguments)}")]
        rows.append((decision.verdict.upper(), ", ".join(decision.rules) or " ".join(played.reply.split())))
        for reason in decision.deciding:
            rows.append(("clause", f"{reason.cite} {self._clauses.get(reason.cite or '', '')}"))
            rows.append(("facts", ", ".join(f"{name} = {brief(value)}" for name, value in reason.facts.items())))
            sources = [
                read.source for action in played.recorded.actions for read in action.reads if read.kind == "lookup"
            ]
            rows += [("fetched", f"by the guard, from {', '.join(dict.fromkeys(sources))}")] if sources else []
            rows += [("next", reason.advice)] if reason.advice else []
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
        grid.add_column(justify="right", width=9)
        for label, text in rows:
            colour = COLOURS.get(label.lower())
            grid.add_row(Text(label, f"bold {colour}" if colour else "dim"), Text(text, colour or ""))
        self._console.print(grid)
