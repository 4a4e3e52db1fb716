"""The handbook's page, with each clause coloured by how it is enforced."""

from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any

from starlette.responses import Response

from stopgo.console.endpoint import PageRequest, download
from stopgo.console.render import standalone
from stopgo.core.errors import StopgoError
from stopgo.handbook.coverage import SECTION, Coverage, Rung, coverage_of
from stopgo.handbook.index import CORRECTIONS, HandbookIndex
from stopgo.policy.compiled import Policy

_LISTED = 10
_MEANINGS = {
    Rung.IMPOSSIBLE.word: "The agent was never given the means.",
    Rung.ENFORCED.word: "A rule denies it.",
    Rung.REVIEWED.word: "A person decides.",
    Rung.MEASURED.word: "It is counted, and not stopped.",
    SECTION: "Only its section is cited, so nothing shows that it is enforced.",
    Rung.PROSE.word: "Nothing enforces it.",
}


def handbook(visit: PageRequest) -> Response:
    policy = visit.site.policy.current()
    try:
        found = current_coverage(policy)
    except StopgoError as error:
        return visit.page("handbook.html", found=None, why=str(error))
    if "export" in visit.request.query_params:
        return download(export(found).encode(), "handbook.html", "text/html")
    return visit.page("handbook.html", **_values(found))


def current_coverage(policy: Policy) -> Coverage:
    return _coverage(policy, _stamps(policy))


@lru_cache(maxsize=1)
def _coverage(policy: Policy, stamps: tuple[object, ...]) -> Coverage:
    """A long PDF takes seconds to read, so the result is cached until the policy or a handbook's file changes."""
    return coverage_of(policy, HandbookIndex.required(policy.source))


def _stamps(policy: Policy) -> tuple[object, ...]:
    stamps: list[object] = []
    for name in (*policy.config.handbook.files, CORRECTIONS):
        with suppress(OSError):
            stat = (policy.source.folder.path / name).stat()
            stamps.append((name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return tuple(stamps)


def export(found: Coverage) -> str:
    return standalone("handbook_export.html", **_values(found))


def _values(found: Coverage) -> dict[str, Any]:
    numbered = list(enumerate(found.clauses))
    sections = [
        (name, place, [list(block) for _, block in groupby(clauses, lambda pair: pair[1].sorted.clause.block)])
        for (name, place), clauses in groupby(numbered, lambda pair: (pair[1].handbook, pair[1].sorted.clause.sections))
    ]
    return {
        "found": found,
        "meanings": _MEANINGS,
        "listed": _LISTED,
        "anchors": {id(each): number for number, each in numbered},
        "sections": sections,
        "id": id,
    }
