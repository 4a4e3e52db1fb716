"""Prometheus text. The counts are the ledger's, so they cover every host that shares it, and outlive a restart."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from stopgo.core import jsonio
from stopgo.core.values import Outcome
from stopgo.gate.engine import Engine
from stopgo.gate.telemetry import BUCKETS, TELEMETRY

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_RULES, MAX_LABEL = 1000, 200
OTHER = "stopgo:other"
_PAGE = 5000
_MAX_GAPS = 500
_Sample = tuple[str, dict[str, str], float]


class Metrics:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._db = engine, engine.ledger.db
        self._seen, self._counts = 0, Counter[str]()
        self._gaps: list[int] = []
        """Numbers that were skipped. In PostgreSQL a record can be committed after one with a higher number."""
        self._lock = threading.Lock()

    def text(self) -> str:
        counts = self._read_on()
        totals = self._db.row("SELECT sum(permitted), sum(deferred), sum(denied) FROM runs")
        query = "SELECT count(*) FROM tickets WHERE kind = 'review' AND state = 'pending' AND expires > ?"
        pending = self._db.row(query, time.time())[0]
        verdicts = (
            ("", {"verdict": name}, int(n or 0)) for name, n in zip(("permit", "defer", "deny"), totals, strict=True)
        )
        outcomes = (("", {"outcome": each.value}, counts[each.value]) for each in Outcome)
        families: list[tuple[str, str, str, Iterable[_Sample]]] = [
            ("calls_total", "counter", "Verdicts.", verdicts),
            ("rule_hits_total", "counter", "Calls that a rule stopped, or would have.", self._hits()),
            ("outcomes_total", "counter", "Recorded outcomes.", outcomes),
            ("tickets_pending", "gauge", "Tickets that wait for a reviewer.", [("", {}, pending)]),
            ("reloads_failed_total", "counter", "Policy edits that did not load.", [("", {}, counts["reload-failed"])]),
            ("decision_seconds", "histogram", "Time to judge and record a call in this process.", _latency()),
        ]
        return "".join(line + "\n" for family in families for line in _lines(*family))

    def _read_on(self) -> Counter[str]:
        """Count the records since the last scrape, a page at a time so that calls are not kept waiting."""
        with self._lock:
            last = self._db.row("SELECT coalesce(max(n), 0) FROM records")[0]
            if self._gaps:
                self._gaps = self._count(self._gaps, f"n IN ({', '.join('?' * len(self._gaps))})", *self._gaps)
            while self._seen < last:
                upto = min(self._seen + _PAGE, last)
                missing = self._count(range(self._seen + 1, upto + 1), "n > ? AND n <= ?", self._seen, upto)
                self._seen, self._gaps = upto, [*self._gaps, *missing][-_MAX_GAPS:]
            return self._counts.copy()

    def _count(self, numbers: Iterable[int], condition: str, *parameters: int) -> list[int]:
        """Returns the numbers that have no record yet."""
        query = f"SELECT n, kind, CASE WHEN kind = 'outcome' THEN body END FROM records WHERE {condition}"
        rows = self._db.rows(query, *parameters)
        self._counts.update(jsonio.load_own(body)["outcome"] if body else kind for _, kind, body in rows)
        return sorted(set(numbers) - {row[0] for row in rows})

    def _hits(self) -> list[_Sample]:
        named = {rule.id for rule in self._engine.policy.source.rules[:MAX_RULES]}
        hits = Counter[tuple[str, str]]()
        for rule, effect, count in self._db.rows("SELECT rule, effect, sum(count) FROM hits GROUP BY rule, effect"):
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
