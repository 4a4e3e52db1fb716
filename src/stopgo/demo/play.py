"""Play the script with the official SDK's client, through a real gateway process."""

import json
import os
import shutil
import socket
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from mcp import Client, StdioServerParameters

from stopgo.core.errors import StopgoError
from stopgo.core.values import Call
from stopgo.demo.exemption import Proved, prove_exemption
from stopgo.demo.script import SCENES, Scene, ScriptedCall
from stopgo.hosts.mcp import report_tool
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.receipts.issue import issue
from stopgo.ledger.receipts.keys import public_keys
from stopgo.ledger.receipts.verify import Receipt, verify
from stopgo.ledger.records import RunFinished
from stopgo.ledger.store import Ledger
from stopgo.policy.confinement import confinement_for
from stopgo.policy.folder import LOCK
from stopgo.policy.lock import write_lock
from stopgo.policy.source import read_source
from stopgo.policy.starter import PACKS
from stopgo.report.values import Report
from stopgo.review.queue import ReviewQueue
from stopgo.sandbox.launch import start
from stopgo.sandbox.spec import SandboxError
from stopgo.sandbox.stage import Stage

POLICY = PACKS / "example"
RUN = "demo"
REVIEWER = "finance-lead"


@dataclass(frozen=True)
class Played:
    """A scripted call that was made, with its record."""

    scene: Scene
    step: ScriptedCall
    reply: str
    """What the agent was told."""
    call: Call
    recorded: CallRecord
    """The call's record, or that of its changes to files."""


@dataclass(frozen=True)
class Reported:
    """A report of the scripted agent, after it was checked."""

    scene: Scene
    step: ScriptedCall
    report: Report


@dataclass(frozen=True)
class Verified:
    """The run's receipt, after it was verified."""

    scene: Scene
    receipt: Receipt


Shown = Played | Reported | Verified | Proved


async def play(folder: Path, show: Callable[[Shown], None]) -> str | None:
    """Makes state, policy and workspace in `folder`. Gives the reason if the confined scenes were left out."""
    state = folder / "state"
    workspace = shutil.copytree(POLICY / "tests/workspace", folder / "workspace", copy_function=shutil.copyfile)
    # The policy starts its servers as `stopgo`, which must be this installation.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    # The copy has no pinned tools, since another release of the SDK may describe the same tools in other words.
    policy = shutil.copytree(POLICY, folder / "policy", ignore=shutil.ignore_patterns(LOCK))
    write_lock(policy, None, read_source(POLICY).clauses)

    def gateway(run: str, *flags: str) -> Client:
        server = StdioServerParameters(
            command=sys.executable,
            args=["-m", "stopgo", "gateway", "--policy", str(policy), "--run", run, *flags],
            env={"STOPGO_STATE": str(state), "PATH": path},
            cwd=workspace,
        )
        return Client(server, mode="legacy")

    ledger = Ledger.open(state)
    no_sandbox = _why_no_sandbox(policy, workspace, state)

    async def perform(client: Client, run: str, scene: Scene) -> None:
        for step in scene.steps:
            show(await _take(client, ledger, run, scene, step))

    async with gateway(RUN) as client:
        await client.list_tools()
        for scene in (scene for scene in SCENES if not (scene.confined and no_sandbox)):
            if scene.proves:
                for proved in prove_exemption(scene, POLICY, folder / "exempted"):
                    show(proved)
            if scene.queue:
                async with gateway(scene.queue, "--scope", f"queues={scene.queue}") as worker:
                    await worker.list_tools()
                    await perform(worker, scene.queue, scene)
            else:
                await perform(client, RUN, scene)
    receipt, _ = issue(ledger, RUN)
    show(Verified(SCENES[-1], verify(receipt, public_keys(ledger))))
    return no_sandbox


async def _take(client: Client, ledger: Ledger, run: str, scene: Scene, step: ScriptedCall) -> Played | Reported:
    if step.approval:
        reviews = ReviewQueue(ledger)
        reviews.approve(min(reviews.queue(), key=lambda ticket: ticket.opened).id, REVIEWER, step.approval)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = json.loads(json.dumps(step.call.arguments).replace("{port}", str(listener.getsockname()[1])))
        result = await client.call_tool(step.call.tool, arguments)
    reply = "\n".join(getattr(block, "text", "") for block in result.content)
    if step.call.tool == report_tool.NAME:
        return Reported(scene, step, _last_report(ledger, run, reply))
    recorded = next(ledger.calls.find(last=1), None)
    made = next(ledger.calls.find(tool=step.call.tool, last=1), None)
    if recorded is None or made is None:
        raise StopgoError(f"The demo's gateway recorded nothing. It said: {reply}")
    return Played(scene, step, reply, made.decision.call, recorded)


def _last_report(ledger: Ledger, run: str, reply: str) -> Report:
    for record in ledger.chain.of_run(run, RunFinished)[-1:]:
        # The stored report has only the states that an earlier release can read. The body has the real one.
        return msgspec.convert((record.payload or {})["report"] | {"state": record.body["state"]}, Report)
    raise StopgoError(f"The demo's gateway recorded no report. It said: {reply}")


def _why_no_sandbox(policy: Path, workspace: Path, state: Path) -> str | None:
    confinement = confinement_for(read_source(policy), workspace, state)
    try:
        with Stage.create(state, workspace) as stage:
            start(replace(confinement, overlay=stage.overlay), ["true"]).process.wait()
    except SandboxError as error:
        return str(error)
    return None
