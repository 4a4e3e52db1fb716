"""Lines of a report that are addressed to stopgo, by which a host that has only prose gives typed claims."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from stopgo.core.shapes import Mismatch
from stopgo.core.text import brief
from stopgo.report.sentences import without_quoted_blocks
from stopgo.report.values import Claim

START = r"^ {0,12}(?:(?:[-+*\u2022]|\d{1,3}[.)]) +)?[*_`]{0,4}stopgo "
"""Such a line may have a list's bullet, bold or backticks before it."""


@dataclass(frozen=True)
class LineKind:
    """One kind of such a line. The first group of `pattern` is what the line says."""

    pattern: re.Pattern[str]
    form: str
    most: int
    too_many: str

    def read(self, text: str, parse: Callable[[str], list[Claim]]) -> tuple[list[Claim], list[str], str]:
        """The claims, the fault of each line for which `parse` raises Mismatch, and the text without the lines."""
        claims: list[Claim] = []
        faults: list[str] = []
        rest = list(text)
        for count, line in enumerate(self.pattern.finditer(without_quoted_blocks(text))):
            if count == self.most:
                faults.append(self.too_many)
                break
            rest[line.start() : line.end()] = " " * len(line[0])
            try:
                claims += parse(line[1])
            except Mismatch as error:
                said, cause = brief(line[0].strip(), 120), str(error).rstrip(".")
                faults.append(f"The line {said} cannot be read: {cause}. Its form is: {self.form}")
        return claims, faults, "".join(rest)
