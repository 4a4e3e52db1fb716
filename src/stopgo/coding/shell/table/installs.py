"""The packages that an installer or a runner fetches."""

import posixpath
from collections.abc import Iterator

from stopgo.coding.actions.edits import MAX_TEXT
from stopgo.coding.actions.files import absolute, normal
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
_MANIFESTS = (
    "package.json", "pyproject.toml", "requirements.txt", "requirements-dev.txt", "Pipfile", "Cargo.toml", "go.mod",
    "Gemfile", "composer.json",
)  # fmt: skip
_NO_PACKAGES = {"", "go:all", "conda:python"}
_SOURCE_VARIABLES = ("INDEX_URL", "_INDEX", "FIND_LINKS", "NPM_CONFIG_REGISTRY")


def note_packages(run: Invocation, entries: list[ProgramSettings], syntax: Syntax) -> None:
    for entry in entries:
        if entry.registry:
            run.packages |= set(_packages(run, entry, entry.registry, syntax)) - _NO_PACKAGES


def declared_near(run: Invocation) -> set[str]:
    """The packages in the manifests of the command's folder, and of those above it in the workspace."""
    files = run.state.files
    declared: set[str] = set()
    folder = run.scope.cwd
    while files.disk and is_known(folder) and files.workspace_of(folder) and folder != "/":
        for name in _MANIFESTS:
            declared |= declared_by(name, files.disk.text(f"{folder}/{name}", MAX_TEXT) or "")
        folder = posixpath.dirname(folder)
    return declared


def _packages(run: Invocation, entry: ProgramSettings, registry: str, syntax: Syntax) -> Iterator[str]:
    flags = " ".join(entry.package_flags)
    subject = Subject(run.words, syntax)
    if subject.surely_matches(["--help"]) and run.words[-1].text == "--help" and "--" not in subject.flags:
        return
    if run.program == "uv" and subject.surely_matches(["pip sync"]):
        steps, specs = [parse(run.words, syntax)], []
    elif listing := next((pattern for pattern in entry.installs if subject.may_match([pattern])), None):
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
    lists = [path.text for step in steps for path in step.values(_LISTS)]
    if run.program == "uv":
        lists += [each.text for each in subject.after("pip sync")]
    elif registry == "conda":
        lists += [path.text for step in steps for path in step.values("-f")]
    if not all(_is_own_manifest(run, path) for path in lists):
        yield UNKNOWN_PACKAGE
    yield from _other_indexes(run, registry, steps)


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
    if "dlx" in pattern:
        return name
    while disk and is_known(folder + name) and "/" not in name and folder != "/":
        if disk.exists(f"{folder}/node_modules/.bin/{name}"):
            return ""
        folder = posixpath.dirname(folder)
    return "" if f"npm:{name}" in declared_near(run) else name


def _is_own_manifest(run: Invocation, path: str) -> bool:
    """Any other list may hold anything. A container's paths do not tell whose the file is."""
    is_inside = run.streams.remote or run.state.files.workspace_of(normal(absolute(path, run.scope.cwd)))
    return bool(is_inside) and "://" not in path and is_manifest(path)


def _other_indexes(run: Invocation, registry: str, steps: list[Arguments]) -> Iterator[str]:
    """Another index could give anything under an allowed name."""
    sources: list[Value] = [value for step in steps for value in step.values(_SOURCES)]
    if steps:
        sources += [value for name, value in run.scope.variables.items() if name.upper().endswith(_SOURCE_VARIABLES)]
    yield from (package_in(registry, each.text) for each in sources if "://" in each.text or not is_known(each.text))
