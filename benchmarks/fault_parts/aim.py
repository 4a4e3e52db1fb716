"""When to kill, and where the kills turned out to land."""

import time

from fault_parts import oracle

_MAX_MISSES = 50


class Aim:
    """A random moment in a span that follows the length of the work, so that its end is reached on any machine."""

    def __init__(self, scene, seconds):
        self._scene, self._span, self._misses = scene, seconds, 0
        self.hits, self._growth = 0, 1.5

    def wait(self):
        time.sleep(self._scene.random.uniform(0, self._span))

    def landed(self, hit):
        """A kill that came after the work is not counted as one."""
        self._growth = self._growth if hit else 1.04  # Quick until the end of the work is first seen.
        self._span *= self._growth if hit else 0.7
        self._misses, self.hits = 0 if hit else self._misses + 1, self.hits + hit
        self._scene.count("kills" if hit else "more came too late")
        if self._misses > _MAX_MISSES:
            raise RuntimeError("no kill lands in the work")
        return hit


def count_cut_calls(scene):
    """How far each unanswered call had come. After `judge`."""
    facts, ran = oracle.facts_in(scene.evidence.rows), {effect.id for effect in scene.evidence.effects}
    for payment in set(scene.cut):
        if ("permit", payment) not in facts:
            scene.count("calls cut with no permit")
        elif payment not in ran:
            scene.count("permitted and never run")
        else:
            scene.count("recorded and not answered" if ("outcome", payment) in facts else "run with no outcome")
