"""Play the script with the official SDK's client, through a real gateway process."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mcp import Client, StdioServerParameters

from stopgo.core.errors import StopgoError
from stopgo.demo.script import SCENES, Scene, Step
from stopgo.ledger.store import CallRecord, Ledger
from stopgo.policy.folder import LOCK
from stopgo.policy.starter import PACKS
from stopgo.review.desk import Desk

POLICY = PACKS / "example"
RUN = "demo"
REVIEWER = "finance-lead"


@dataclass(frozen=True)
class Played:
    scene: Scene
    step: Step
    reply: str
    """What the agent was told."""
    recorded: CallRecord


async def play(state: Path, show: Callable[[Played], None]) -> None:
    # The policy starts its servers as `stopgo`, which must be this installation.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    # Without the lock, since another release of the SDK may describe the same tools in other words.
    policy = shutil.copytree(POLICY, state / "policy", ignore=shutil.ignore_patterns(LOCK))
    gateway = StdioServerParameters(
        command=sys.executable,
        args=["-m", "stopgo", "gateway", "--policy", str(policy), "--run", RUN],
        env={"STOPGO_STATE": str(state), "PATH": path},
    )
    ledger = Ledger.open(state)
    async with Client(gateway, mode="legacy") as client:
        await client.list_tools()
        for scene in SCENES:
            for step in scene.steps:
                if step.approval:
                    desk = Desk(ledger)
                    desk.approve(min(desk.queue(), key=lambda ticket: ticket.opened).id, REVIEWER, step.approval)
                result = await client.call_tool(step.call.tool, step.call.arguments)
                reply = "\n".join(getattr(block, "text", "") for block in result.content)
                recorded = next(ledger.calls(last=1), None)
                if recorded is None:
                    raise StopgoError(f"The demo's gateway recorded nothing. It said: {reply}")
                show(Played(scene, step, reply, recorded))
