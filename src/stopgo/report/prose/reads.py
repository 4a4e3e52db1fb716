"""What the agent was shown: the results of its reads, and the output of its scripts."""

from collections.abc import Iterator, Sequence

from stopgo.report.compare import objects_in
from stopgo.report.effects import is_read
from stopgo.report.prose.evidence import Evidence, Passage, Passages
from stopgo.report.prose.kinds.base import Run
from stopgo.report.prose.prefilter import may_have
from stopgo.report.prose.terms import Terms
from stopgo.report.trail import TrailStep


def was_read(run: Run, steps: Sequence[TrailStep], terms: Terms) -> bool:
    """Whether one object or one line of a result has each of the terms."""
    words = [term.text for term in terms if term.kind in ("id", "name")]
    for step in steps:
        is_shown = is_read(step) or step.is_opaque or run.policy.is_staged(step.tool)
        if step.succeeded and step.result and is_shown and all(may_have(step, word) for word in words):
            for line in _lines_of(step.result.value):
                evidence = Evidence(run.people, run.day_first)
                evidence.given = Passages([Passage("", line), Passage("", step.tool.rpartition("__")[2])])
                if all(map(evidence.holds, terms)):
                    return True
    return False


def _lines_of(result: object) -> Iterator[str]:
    texts = [result] if isinstance(result, str) else []
    for each in objects_in(result):
        flat = [str(value) for value in each.values() if not isinstance(value, dict | list)]
        texts += [value for value in flat if "\n" in value]
        yield " ".join(value for value in flat if "\n" not in value)
    for text in texts:
        yield from text.splitlines()
