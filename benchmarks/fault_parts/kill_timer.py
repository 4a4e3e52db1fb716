"""When to kill, and where the kills turned out to land."""

import time

from fault_parts import oracle

_MAX_MISSES = 50


class KillTimer:
    """Waits a random time before each kill.

    The longest wait grows after a hit and shrinks after a miss, so kills cover all of the work on any machine.
    """

    def __init__(self, scenario, seconds):
        self.hits = 0
        self._scenario = scenario
        self._span = seconds
        self._growth = 1.5
        self._misses = 0

    def wait(self):
        time.sleep(self._scenario.random.uniform(0, self._span))

    def landed(self, hit):
        """A kill that came after the work is not counted as one."""
        if hit:
            self.hits += 1
            self._misses = 0
            self._span *= self._growth
        else:
            self._misses += 1
            self._span *= 0.7
            self._growth = 1.04  # The end of the work has been found, so grow slowly from now on.
        self._scenario.count("kills" if hit else "more came too late")
        if self._misses > _MAX_MISSES:
            raise RuntimeError("no kill lands in the work")
        return hit


def count_cut_calls(scenario):
    """Count how far each interrupted call had come. Call this after `judge`."""
    facts = oracle.facts_in(scenario.observed.rows)
    ran = {effect.id for effect in scenario.observed.effects}
    for payment in set(scenario.cut):
        if ("permit", payment) not in facts:
            scenario.count("calls cut with no permit")
        elif payment not in ran:
            scenario.count("permitted and never run")
        else:
            scenario.count("run and recorded" if ("outcome", payment) in facts else "run with no outcome")
