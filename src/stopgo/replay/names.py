"""Names the runs of a replay, so that two runs with one id keep separate histories."""

from collections import Counter

from stopgo.core.text import visible


class RunNames:
    """Hands out a name to each run that no other has."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def take(self, given: str) -> str:
        """The name itself, then `name#2`, `name#3` and so on."""
        name = visible(given)
        while self._uses[name]:
            self._uses[name] += 1
            name = f"{name}#{self._uses[name]}"
        self._uses[name] = 1
        return name
