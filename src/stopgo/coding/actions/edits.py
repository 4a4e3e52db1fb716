"""What a call says of a file's new content, and the texts before and after that follow from it."""

import re
from dataclasses import dataclass

from stopgo.coding.actions.partial import ANY

MAX_TEXT = 1 << 20
MAX_HUNKS = 200

Hunk = tuple[str, str]
"""A piece of a file, and what takes its place."""
Substitution = tuple[re.Pattern[str], str]
"""A pattern, and the text for each match. What its first group matches is kept."""


@dataclass(frozen=True)
class Revision:
    """A file's text before and after a write."""

    before: str
    after: str
    is_whole: bool = True
    """If not, these are only the pieces that change."""


@dataclass(frozen=True)
class Edit:
    """How a call changes a file. With nothing given, the call does not say."""

    text: str | None = None
    """The whole new content."""
    appended: str | None = None
    hunks: tuple[Hunk, ...] | None = None
    everywhere: bool = False
    """Each hunk replaces every occurrence."""
    substitutions: tuple[Substitution, ...] | None = None
    moved_to: str | None = None
    creates: bool | None = None
    """Whether the file is new, where that is known without the disk."""
    is_unread_patch: bool = False
    """It is a patch whose text the call does not give, so it may change any file."""

    def revision(self, before: str | None) -> Revision | None:
        """`before` is None if the file's content is not known. Returns None if the change is not known either."""
        found = self._revision(before)
        if found is None or ANY in found.after or len(found.before) + len(found.after) > 2 * MAX_TEXT:
            return None
        return found

    def _revision(self, before: str | None) -> Revision | None:
        if self.text is not None:
            return None if before is None else Revision(before, self.text)
        if self.appended is not None:
            return Revision(before or "", (before or "") + self.appended, is_whole=before is not None)
        if self.substitutions is not None:
            after = self._substituted(before) if before else None
            return None if before is None or after is None else Revision(before, after)
        if self.hunks is None or len(self.hunks) > MAX_HUNKS:
            return None
        if before is not None and (after := self._applied_to(before)) is not None:
            return Revision(before, after)
        old = "\n".join(old for old, _ in self.hunks)
        return Revision(old, "\n".join(new for _, new in self.hunks), is_whole=False)

    def _substituted(self, text: str) -> str | None:
        for pattern, new in self.substitutions or ():
            if len(text) + len(pattern.findall(text)) * len(new) > 2 * MAX_TEXT:
                return None
            text = pattern.sub(r"\g<1>" + new.replace("\\", r"\\"), text)
        return text

    def _applied_to(self, text: str) -> str | None:
        """None unless it is certain where each hunk goes."""
        for old, new in self.hunks or ():
            count = text.count(old)
            if count == 0 or (count > 1 and not self.everywhere) or len(text) + count * len(new) > 2 * MAX_TEXT:
                return None
            text = text.replace(old, new)
        return text


UNTOLD = Edit()
