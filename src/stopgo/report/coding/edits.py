"""Which changes to files put an earlier pass in doubt."""

import posixpath
import re
from dataclasses import dataclass

from stopgo.report.coding.endings import never_ran
from stopgo.report.trail import TrailStep

_CODE = re.compile(r".*\.(pyi?|[cm]?[jt]sx?|go|rs|java|kt|rb|php|cs|swift|c|cc|cpp|h|hpp|exs?|vue|svelte)")
_PROSE = re.compile(r"(?!requirements|constraints|CMakeLists).*\.(md|rst|adoc|txt)|LICENSE|NOTICE|\.gitignore")
_FIXTURES = re.compile(r"/(testdata|fixtures|__snapshots__)/")
_BY_PRODUCT = re.compile(
    r"/(\.git|__pycache__|\.\w+_cache|\.hypothesis|\.tox|\.next"
    r"|node_modules/\.\w+|htmlcov|target/(debug|release|tmp))(/|$)"
    r"|\.(log|out|pyc|tmp|bak|tsbuildinfo)$|/\.coverage$"
)
_INLINE_WRITE = re.compile(r"\.write(_text|_bytes|lines)?\(|writeFile")


@dataclass(frozen=True)
class Edit:
    """A change that a call made, or may have made, to a file."""

    path: str
    """With `*` for what is not known."""
    in_workspace: bool = False
    certain: bool = False
    """It is known to have been made, and to be more than a file's removal."""
    test_changes: frozenset[str] = frozenset()
    creates: bool = False

    @property
    def removes(self) -> frozenset[str]:
        """How it takes tests out of the suite, if it does."""
        return self.test_changes & {"deleted", "skipped"}

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def changes_code(self) -> bool:
        return self.certain and self.in_workspace and bool(_CODE.fullmatch(self.name))

    def outdates(self, check: str) -> bool:
        if _BY_PRODUCT.search(self.path):
            return False
        if check in ("commit", "push"):
            return self.in_workspace
        return not _PROSE.fullmatch(self.name) or bool(_FIXTURES.search(self.path))


def edits_of(step: TrailStep, *, scratch: bool = False) -> list[Edit]:
    """Temporary files count only with `scratch`."""
    runs = step.named("Exec")
    # A shell line that failed may have done half of its work.
    if never_ran(step) or (step.came_to_nothing and not runs):
        return []
    edits = []
    for facts in (action.facts for action in step.named("WriteFile")):
        path, within = str(facts.get("path") or facts.get("pattern") or "*"), facts.get("within") or ()
        temporary = path.startswith("/dev/") or ("temp" in within and "workspace" not in within)
        if facts.get("operation") not in ("mkdir", "attributes") and (scratch or not temporary):
            certain = step.succeeded and facts.get("operation") == "write"
            changes = frozenset(facts.get("test_changes") or () if facts.get("kind") != "ci" else ())
            edits.append(Edit(path, "workspace" in within, certain, changes, facts.get("creates") is True))
    interprets = any(re.match("python|node|ruby", str(run.facts.get("program"))) for run in runs)
    if step.erased or (interprets and _INLINE_WRITE.search(str(step.arguments.get("command")))):
        edits.append(Edit("*"))
    return edits
