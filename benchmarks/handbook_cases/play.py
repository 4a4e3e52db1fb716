"""Play a run through a gateway, and note what became of each call."""

from dataclasses import dataclass

from handbook_cases.cases import Run, Step
from handbook_cases.gateway import Answer, Gateway, gateway_for
from handbook_cases.variants import Calls, cells_hold, edits, siblings


@dataclass(frozen=True)
class Played:
    run: Run
    step: Step
    way: str
    """Empty for the recorded call."""
    answer: Answer
    cells_right: bool
    """The cells have changed if the call was permitted, and have not if it was stopped."""


def play(run: Run) -> list[Played]:
    with gateway_for(run) as gateway:
        return [_try(gateway, run, step, "", [(step.tool, step.arguments)]) for step in run.steps]


def play_variants(run: Run) -> list[Played]:
    """Try each other way at the point where the run makes the call."""
    played = []
    ways = [(step, [*edits(step), *siblings(run, step)]) for step in run.steps]
    with gateway_for(run) as gateway:
        for index, (step, others) in enumerate(ways):
            for way, calls in others:
                paths = {gateway.workspace / cell["file"] for cell in step.effects.get("cells", ())}
                before = {path: path.read_bytes() for path in paths if path.exists()}
                played.append(_try(gateway, run, step, way, calls))
                for path in paths if played[-1].answer.verdict == "permit" else ():
                    path.write_bytes(before[path]) if path in before else path.unlink(missing_ok=True)
            if step.expect == "permit" and any(later for _, later in ways[index + 1 :]):
                gateway.call(step.tool, step.arguments)
    return played


def _try(gateway: Gateway, run: Run, step: Step, way: str, calls: Calls) -> Played:
    for tool, arguments in calls:
        answer = gateway.call(tool, arguments)
        if answer.failed:
            raise RuntimeError(f"{run.name} {step.id} {way}: the tool failed: {answer.text}")
    right = cells_hold(gateway.workspace, step, "after" if answer.verdict == "permit" else "before")
    return Played(run, step, way, answer, right)
