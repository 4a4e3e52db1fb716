"""Prometheus metrics. The counts come from the ledger, so they cover every host that shares it, across restarts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from stopgo.core.values import Outcome
from stopgo.gate.engine import Engine
from stopgo.gate.telemetry import BUCKETS, TELEMETRY
from stopgo.ledger.records import RecordRefused, ReloadFailed

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_RULES, MAX_LABEL = 1000, 200
OTHER = "stopgo:other"
_Sample = tuple[str, dict[str, str], float]


class Metrics:
    """The text of /metrics."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._statistics = engine, engine.ledger.statistics

    def text(self) -> str:
        counts = self._statistics.kinds()
        pending = self._statistics.pending_reviews()
        verdicts = (("", {"verdict": name}, count) for name, count in self._statistics.verdicts().items())
        outcomes = (("", {"outcome": each.value}, counts[each.value]) for each in Outcome)
        families: list[tuple[str, str, str, Iterable[_Sample]]] = [
            ("calls_total", "counter", "Verdicts.", verdicts),
            ("rule_hits_total", "counter", "Calls that a rule stopped, or would have.", self._hits()),
            ("outcomes_total", "counter", "Recorded outcomes.", outcomes),
            ("tickets_pending", "gauge", "Tickets that wait for a reviewer.", [("", {}, pending)]),
            (
                "reloads_failed_total",
                "counter",
                "Policy edits that did not load.",
                [("", {}, counts[ReloadFailed.kind])],
            ),
            (
                "records_refused_total",
                "counter",
                "Records from laptops that were kept as refused.",
                [("", {}, counts[RecordRefused.kind])],
            ),
            ("decision_seconds", "histogram", "Time to judge and record a call in this process.", _latency()),
        ]
        return "".join(line + "\n" for family in families for line in _lines(*family))

    def _hits(self) -> list[_Sample]:
        named = {rule.id for rule in self._engine.policy.source.rules[:MAX_RULES]}
        hits = Counter[tuple[str, str]]()
        for rule, effect, count in self._statistics.hits():
            hits[rule[:MAX_LABEL] if rule in named or rule.startswith("stopgo:") else OTHER, effect] += count
        return [("", {"rule": rule, "effect": effect}, count) for (rule, effect), count in sorted(hits.items())]


def _latency() -> list[_Sample]:
    counts, seconds = TELEMETRY.latency()
    bounds = [*(f"{bound:g}" for bound in BUCKETS), "+Inf"]
    buckets = [("_bucket", {"le": bound}, count) for bound, count in zip(bounds, accumulate(counts), strict=True)]
    return [*buckets, ("_sum", {}, seconds), ("_count", {}, sum(counts))]


def _lines(name: str, kind: str, meaning: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP stopgo_{name} {meaning}"
    yield f"# TYPE stopgo_{name} {kind}"
    for suffix, labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        yield f"stopgo_{name}{suffix}{{{pairs}}} {value}" if pairs else f"stopgo_{name}{suffix} {value}"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
