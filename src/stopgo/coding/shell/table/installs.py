"""The packages that an installer or a runner fetches."""

import posixpath
from collections.abc import Iterator

from stopgo.coding.actions.edits import MAX_TEXT
from stopgo.coding.actions.manifests import declared_by, is_manifest
from stopgo.coding.actions.packages import UNKNOWN_PACKAGE, package_in
from stopgo.coding.actions.partial import is_known
from stopgo.coding.settings import ProgramSettings
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.options import Arguments, Syntax, parse
from stopgo.coding.shell.scope import Value
from stopgo.coding.shell.table.patterns import Subject, steps_after

_LISTS = "-r --requirement --requirements --with-requirements --file"
_SOURCES = "-i --index-url --extra-index-url --index --default-index --find-links -f --registry --source --git"
_SOURCE_VARIABLES = ("INDEX_URL", "_INDEX", "FIND_LINKS", "NPM_CONFIG_REGISTRY")


def note_packages(run: Invocation, entries: list[ProgramSettings], syntax: Syntax) -> None:
    for entry in entries:
        if entry.registry:
            run.packages |= set(_packages(run, entry, entry.registry, syntax)) - {""}


def _packages(run: Invocation, entry: ProgramSettings, registry: str, syntax: Syntax) -> Iterator[str]:
    flags = " ".join(entry.package_flags)
    subject = Subject(run.words, syntax)
    if subject.surely_matches(["--help"]) and run.words[-1].text == "--help" and "--" not in subject.flags:
        return
    if listing := next((pattern for pattern in entry.installs if subject.may_match([pattern])), None):
        steps = [parse(run.words, syntax)]
        specs = [each.text for each in subject.after(listing)]
    else:
        found = ((pattern, steps_after(run.words, syntax, pattern)) for pattern in (*entry.installs_first, *entry.runs))
        pattern, steps = next(((pattern, steps) for pattern, steps in found if steps), ("", []))
        is_named_apart = any(
            step.values("--from --spec --package -p" if registry == "npm" else "--from --spec") for step in steps
        )
        firsts = steps[-1].operands[:1] if steps and pattern in entry.installs_first and not is_named_apart else []
        specs = [_fetched(run, registry, pattern, each.text) for each in firsts]
    specs += [part for step in steps for value in step.values(flags) for part in _parts(value.text)]
    yield from (package_in(registry, spec) for spec in specs)
    yield from _from_elsewhere(run, registry, steps)


def _parts(text: str) -> list[str]:
    """`--with a,b` names two packages, and `--with 'a>1,<2'` one."""
    return [part for part in text.split(",") if part[:1] not in ("<", ">", "=", "!", "~")]


def _fetched(run: Invocation, registry: str, pattern: str, name: str) -> str:
    """The package that a runner fetches for this command. Empty if the project has it already."""
    if registry == "go":
        return name if "@" in name else ""
    if registry != "npm":
        return name
    if "create" in pattern:  # `npm create vite` runs `create-vite`.
        scope, slash, rest = name.partition("/")
        return f"{scope}/create{'-' * bool(slash)}{rest}" if name.startswith("@") else f"create-{name}"
    disk = run.state.files.disk
    folder = run.scope.cwd
    while disk and "dlx" not in pattern and is_known(folder + name) and "/" not in name and folder != "/":
        if disk.exists(f"{folder}/node_modules/.bin/{name}"):
            return ""
        manifest = f"{folder}/package.json"
        if run.state.files.workspace_of(folder) and f"npm:{name}" in declared_by(
            manifest, disk.text(manifest, MAX_TEXT) or ""
        ):
            return ""
        folder = posixpath.dirname(folder)
    return name


def _from_elsewhere(run: Invocation, registry: str, steps: list[Arguments]) -> Iterator[str]:
    """A list that is no manifest may hold anything. Another index could give anything under an allowed name."""
    lists = [path.text for step in steps for path in step.values(_LISTS)]
    if any("://" in path or not is_manifest(path) for path in lists):
        yield UNKNOWN_PACKAGE
    sources: list[Value] = [value for step in steps for value in step.values(_SOURCES)]
    if steps:
        sources += [value for name, value in run.scope.variables.items() if name.upper().endswith(_SOURCE_VARIABLES)]
    yield from (package_in(registry, each.text) for each in sources if "://" in each.text or not is_known(each.text))
