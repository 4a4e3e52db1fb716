"""What a run's records come to. The signer writes it, and the verifier works it out again."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from msgspec import Struct

from stopgo.ledger.records import Breach, CallEnded, CallJudged, RunFinished, SandboxStarted, UncheckedReport

Body = dict[str, Any]


class Summary(Struct, frozen=True):
    policies: list[str]
    layers: list[str]
    """Those that held in every sandbox of the run."""
    tree: str | None
    """The git tree that the run closed on, unless it went on after that."""
    unclean: list[str]
    """Why the run is not clean."""

    @classmethod
    def of(cls, bodies: Sequence[Body]) -> Self:
        judged = [body for body in bodies if body["kind"] in (CallJudged.kind, RunFinished.kind)]
        boxes = [body["layers"] for body in bodies if body["kind"] == SandboxStarted.kind]
        layers = sorted(name for name in (boxes[0] if boxes else ()) if all(box.get(name) is True for box in boxes))
        tree = judged[-1]["tree"] if judged and judged[-1]["kind"] == "finish" else None
        return cls(sorted({body["policy"] for body in judged}), layers, tree, list(_unclean(bodies, judged)))

    def subject(self, run: str, head: str) -> list[dict[str, Any]]:
        tree = [{"name": "stopgo:tree", "digest": {"gitTree": self.tree}}] if self.tree else []
        return [{"name": run, "digest": {"sha256": head}}, *tree]


def _unclean(bodies: Sequence[Body], judged: Sequence[Body]) -> Iterator[str]:
    finish = next((body for body in reversed(judged) if body["kind"] == RunFinished.kind), None)
    if finish is None:
        yield "the run was never closed with a report"
    elif finish["state"] != "clean":
        yield f"its last report ended as `{finish['state']}`"
    elif finish is not judged[-1]:
        yield "a call came after its last report"
    elif any(body["kind"] == UncheckedReport.kind and body["subagent"] is None for body in bodies[finish["seq"] :]):
        yield "the agent stopped again after its last report, and that could not be checked"
    ended = {body["id"] for body in bodies if body["kind"] == CallEnded.kind}
    for body in bodies:
        if body["kind"] == Breach.kind:
            yield f"call {body['id']} is a breach"
        elif body["kind"] == CallJudged.kind and _may_run(body) and body["id"] not in ended:
            yield f"call {body['id']} is still running"


def _may_run(call: Body) -> bool:
    """A deferred call with no ticket went to the host's own prompt, and no word comes before it runs."""
    return bool(call["verdict"] == "permit" or (call["verdict"] == "defer" and "ticket" not in call))
