"""Rows of the table, and timing that takes turns."""

import random
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median


class Spoilt(Exception):
    """What was timed did not do its job, so its time means nothing."""


@dataclass(frozen=True)
class Options:
    folder: Path
    quick: bool
    peers_python: str | None
    opa: str | None

    def rounds(self, full: int) -> int:
        return full // 10 if self.quick else full


@dataclass(frozen=True)
class Row:
    measure: str
    result: str
    beside: str = ""
    ratio: float | None = None
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}" if self.ratio >= 0.1 else f"{self.ratio:.2g}"
        met = {None: "", True: "yes", False: "**no**"}[self.met]
        return f"| {' | '.join((self.measure, self.result, self.beside, ratio, self.target, met))} |"


def compared(measure: str, ours: float, name: str, theirs: float, limit: float | None = None) -> Row:
    ratio = ours / theirs
    target, met = ("", None) if limit is None else (f"at most {limit:g}", ratio <= limit)
    return Row(measure, shown(ours), f"{name}: {shown(theirs)}", ratio, target, met)


def shown(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs" if seconds < 0.01 else f"{seconds * 1e3:,.1f} ms"


def interleaved(jobs: Mapping[Hashable, Callable[[int], object]], rounds: int) -> dict[Hashable, float]:
    """Median seconds. Each round gives its number to every job, in shuffled order. The first tenth only warms up."""
    times: dict[Hashable, list[float]] = {name: [] for name in jobs}
    order = random.Random(0)
    for number in range(rounds):
        for name in order.sample(list(jobs), len(jobs)):
            job, began = jobs[name], time.perf_counter()
            job(number)
            times[name].append(time.perf_counter() - began)
    return {name: median(taken[rounds // 10 :]) for name, taken in times.items()}


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Spoilt(otherwise)
