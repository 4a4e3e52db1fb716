"""Guesses from its name whether a subcommand, a task or a script destroys or publishes."""

import re
from collections.abc import Iterable, Sequence

from stopgo.coding.actions.types import Effect

MAX_WORDS = 5


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DESTROYS = _set(
    "destroy delete drop dropdb purge wipe erase nuke truncate terminate teardown obliterate deprovision decommission "
    "undeploy undefine unpublish revoke flushall flushdb"
)
_PUBLISHES = _set("publish deploy")
_ALONE: dict[str, Effect] = {
    **dict.fromkeys(("rm", "remove", "del"), "may_destroy"),
    **dict.fromkeys(("push", "upload", "release", "promote"), "may_publish"),
}
"""These count only as a word of their own: `remove-imports` and `release-notes` are ordinary tasks."""
_ALSO_OF_TEXT = ("drop", "truncate")
"""As a flag, these are more often about what is printed or computed."""
_EMPTIES = _set("reset clean clear flush prune fresh refresh recreate empty remove rm")
"""These destroy only if what they empty is data."""
_DATA = _set(
    "db database databases schema schemas migrate migration migrations ecto table tables data volume volumes bucket "
    "buckets queue queues topic index indices collection collections backup backups snapshot snapshots "
    "storage users"
)
_SCOPES = _DATA | _set("all everything prod production staging stage live to infra stack cluster env npm pypi app site")
_DISPOSABLE = _set("cache caches plugin plugins package packages component extension toolchain tmp temp venv local")
_LOOKS = _set(
    "get list ls show describe view search find grep help test tests lint check build explain info status logs log "
    "diff plan preview validate generate gen g new create make add install i why docs completion watch"
)
"""What follows one of these is a name, and not something to do."""


def guessed(words: Sequence[str], *, is_task: bool = False) -> set[Effect]:
    """A task or a script is named freely, so its name counts only if all of it is understood."""
    read: list[list[str]] = []
    for word in words[:MAX_WORDS]:
        if not re.fullmatch(r"[A-Za-z][\w:.-]{0,80}", word) or re.search(r"\.\w{1,4}$(?<!\.drop)", word):
            break
        parts = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word).lower())
        if parts[0] in _LOOKS:
            break
        read.append(parts)
    is_about_data = any(not _DATA.isdisjoint(parts) for parts in read)
    is_disposable = False
    for parts, word in zip(read, words, strict=False):
        is_disposable |= not _DISPOSABLE.isdisjoint(parts)
        effect = _of_word(word, parts, is_about_data=is_about_data, is_task=is_task)
        # Removing a plugin or a package loses nothing, but publishing one is publishing.
        if effect and (not is_disposable or word == "publish"):
            return {effect}
    return set()


def guessed_from_flags(flags: Iterable[str]) -> set[Effect]:
    """Some programs take the verb as a flag, as in `--delete` or `--remove-all-storage`."""
    names = (flag[2:] for flag in flags if flag.startswith("--") and flag[2:] not in (*_ALONE, *_ALSO_OF_TEXT))
    return {effect for name in names for effect in guessed([name], is_task=True)} - {"may_publish"}


def _of_word(word: str, parts: list[str], *, is_about_data: bool, is_task: bool) -> Effect | None:
    if not _LOOKS.isdisjoint(parts) or "dry" in parts:
        return None
    # A colon sets a namespace off, as in `db:drop` and `deploy:web`.
    groups = [[segment] for segment in word.lower().split(":")]
    for each in (parts, *groups):
        rest = [part for part in each if part not in _DESTROYS | _PUBLISHES | _EMPTIES]
        if is_task and not _SCOPES.issuperset(rest):
            continue
        if not _DESTROYS.isdisjoint(each) or (is_about_data and not _EMPTIES.isdisjoint(each)):
            return "may_destroy"
        if not _PUBLISHES.isdisjoint(each):
            return "may_publish"
    alone = _ALONE.get(groups[-1][0])
    return None if is_about_data and alone == "may_publish" else alone  # `db:push` only updates a schema.
