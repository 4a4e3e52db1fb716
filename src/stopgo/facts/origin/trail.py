"""The paths from sources to a call, out of the reads that were recorded with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stopgo.core.values import Action, Read

_VERDICTS = {
    "user": "was given by the user or the task",
    "trusted": "came from a trusted field",
    "untrusted": "came from untrusted text",
    "nowhere": "is in nothing that the user said or the run read",
    "unknown": "has no trusted source, and this host does not show the user's words",
}


@dataclass(frozen=True)
class Hop:
    """One stage of a value's way from its source to a call."""

    text: str
    call: str | None = None
    run: str | None = None


@dataclass(frozen=True)
class ProvenanceTrail:
    """Where a value came from, in words for a reviewer."""

    label: str
    says: str
    steps: tuple[Hop, ...]
    """From the source on. Empty if no result held the value."""
    value: Any = None
    """None if it is about all that the call sends, or all that the run has read."""
    arguments: tuple[str, ...] = ()

    @property
    def vouched(self) -> bool:
        return self.label in ("user", "trusted")


def trails_of(actions: Sequence[Action]) -> list[ProvenanceTrail]:
    """A trail for each value and label that the actions read. Those that nothing vouches for come first."""
    # Each action of a route holds all of that route's reads.
    found = (read for action in actions for read in action.reads if read.kind == "origin")
    reads = {(read.source, str(read.arguments.get("value")), read.value["label"]): read for read in found}.values()
    values = [_of_value(read, actions) for read in reads if read.source == "origin"]
    is_traced = all(trail.vouched or trail.steps for trail in values) and bool(values)
    sentences = {"carries": "What is sent holds {} text"}
    if not is_traced:
        sentences["has_read"] = "The run has read {} text"
    others = []
    for source, says in sentences.items():
        traces = [read.value for read in reads if read.source == source and read.value["label"] != "trusted"]
        others += [ProvenanceTrail(trace["label"], says.format(trace["label"]), _steps(trace)) for trace in traces]
    shown = {(trail.label, trail.steps) for trail in values}
    others = [trail for trail in others if (trail.label, trail.steps) not in shown]
    return sorted([*values, *others], key=lambda trail: trail.vouched)


def _of_value(read: Read, actions: Sequence[Action]) -> ProvenanceTrail:
    value, label = read.arguments["value"], read.value["label"]
    flows = (action.facts for action in actions if action.name == "Flow" and action.facts.get("value") == value)
    arguments = tuple(dict.fromkeys(str(facts["argument"]) for facts in flows if "argument" in facts))
    return ProvenanceTrail(label, _VERDICTS[label], _steps(read.value), value, arguments)


def _steps(trace: dict[str, Any]) -> tuple[Hop, ...]:
    if "call" not in trace:
        return ()
    steps = [Hop("An agent stored it", trace["written_by"])] if "written_by" in trace else []
    where = f", in the field `{trace['field']}`" if trace["field"] else ""
    steps.append(Hop(f"`{trace['tool']}` returned it{where}", trace["call"], trace["run"]))
    return (*steps, *(Hop(_crossing(link), run=link["to"]) for link in trace["links"]))


def _crossing(link: dict[str, Any]) -> str:
    if link["via"] == "file":
        return f"That run wrote the file `{link['path']}`, which was then read"
    return "It passed to a subagent" if link["via"] == "parent" else "It passed back from that subagent"
