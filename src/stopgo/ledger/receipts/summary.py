"""The summary of a run's records. The signer writes it, and the verifier computes it again."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from msgspec import Struct

from stopgo.ledger.records import (
    Breach,
    CallEnded,
    CallJudged,
    RecordRefused,
    RunFinished,
    SandboxStarted,
    UncheckedReport,
)

Fields = dict[str, Any]
"""A record's body or payload, parsed."""


class Summary(Struct, frozen=True):
    """What a receipt states about the run as a whole."""

    policies: list[str]
    layers: list[str]
    """The layers of confinement that held in every sandbox of the run."""
    tree: str | None
    """The git tree that the run closed on, unless it went on after that."""
    unclean: list[str]
    """Why the run is not clean."""

    @classmethod
    def of(cls, bodies: Iterable[Fields]) -> Self:
        """Reads the bodies once, in order, and does not keep them."""
        scan = _RunScan()
        for body in bodies:
            scan.add(body)
        tree = scan.finish["tree"] if scan.finish and not scan.called_since_finish else None
        return cls(sorted(scan.policies), sorted(scan.layers or ()), tree, list(scan.unclean()))

    def subject(self, run: str, head: str) -> list[dict[str, Any]]:
        tree = [{"name": "stopgo:tree", "digest": {"gitTree": self.tree}}] if self.tree else []
        return [{"name": run, "digest": {"sha256": head}}, *tree]


class _RunScan:
    """What must be remembered of the records so far, to summarize a run in one pass."""

    def __init__(self) -> None:
        self.policies: set[str] = set()
        self.layers: set[str] | None = None
        self.finish: Fields | None = None
        self.called_since_finish = False
        self._stopped_since_finish = False
        self._observing: str | None = None
        self._has_a_gap = False
        self._ended: set[str] = set()
        self._suspects: list[tuple[str, str]] = []
        """The kind and id of each breach, and of each call that needs an outcome."""

    def add(self, body: Fields) -> None:
        self._observing = self._observing or body.get("observing")
        match body["kind"]:
            case CallJudged.kind:
                self.policies.add(body["policy"])
                self.called_since_finish = True
                if _may_run(body):
                    self._suspects.append((CallJudged.kind, body["id"]))
            case CallEnded.kind:
                self._ended.add(body["id"])
            case Breach.kind:
                self._suspects.append((Breach.kind, body["id"]))
            case RunFinished.kind:
                self.policies.add(body["policy"])
                self.finish = body
                self.called_since_finish = self._stopped_since_finish = False
            case UncheckedReport.kind if body["subagent"] is None:
                self._stopped_since_finish = True
            case RecordRefused.kind:
                self._has_a_gap = True
            case SandboxStarted.kind:
                held = {name for name, holds in body["layers"].items() if holds is True}
                self.layers = held if self.layers is None else self.layers & held

    def unclean(self) -> Iterator[str]:
        if self._observing:
            by = "--observe" if self._observing == "flag" else "`observe = true` in stopgo.toml"
            yield f"the run was observed ({by}), so not all of its rules were enforced"
        if self.finish is None:
            yield "the run was never closed with a report"
        elif self.finish["state"] != "clean" and not (self._observing and self.finish["state"] == "observed"):
            yield f"its last report ended as `{self.finish['state']}`"
        elif self.called_since_finish:
            yield "a call came after its last report"
        elif self._stopped_since_finish:
            yield "the agent stopped again after its last report, and that could not be checked"
        if self._has_a_gap:
            yield "the server refused a record from the run's laptop"
        for kind, call in self._suspects:
            if kind == Breach.kind:
                yield f"call {call} is a breach"
            elif call not in self._ended:
                yield f"call {call} is still running"


def _may_run(call: Fields) -> bool:
    """A deferred call with no ticket went to the host's own prompt. The host does not tell us if its user approves."""
    return bool(call["verdict"] == "permit" or (call["verdict"] == "defer" and "ticket" not in call))
