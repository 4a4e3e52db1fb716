"""Which packages a manifest such as `package.json` depends on."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from stopgo.coding.actions.edits import Revision
from stopgo.coding.actions.packages import UNKNOWN_PACKAGE, package_in

Reader = Callable[[str], Iterator[str]]

NPM_TABLES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_PYTHON_LISTS = ("dependency-groups", "requires", "dev")
_PIPFILE_SETTINGS = ("source", "requires", "scripts", "pipenv")
_CARGO_TABLES = ("dependencies", "dev-dependencies", "build-dependencies", "crates-io")


def is_manifest(path: str) -> bool:
    return _reader_of(path) is not None


def added_by(path: str, revision: Revision | None) -> set[str]:
    """The packages that a write adds to the manifest at `path`."""
    reader = _reader_of(path)
    if reader is None:
        return set()
    if revision is None or not (revision.is_whole or reader in _BY_LINE):
        return {UNKNOWN_PACKAGE}
    if revision.before == revision.after:
        return set()
    return _listed(reader, revision.after) - (_listed(reader, revision.before) - {UNKNOWN_PACKAGE})


def declared_by(path: str, text: str) -> set[str]:
    """The packages that the manifest at `path` depends on."""
    reader = _reader_of(path)
    return _listed(reader, text) - {UNKNOWN_PACKAGE} if reader else set()


def _listed(reader: Reader, text: str) -> set[str]:
    try:
        return set(reader(text)) - {""} if text.strip() else set()
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {UNKNOWN_PACKAGE}


def _reader_of(path: str) -> Reader | None:
    if re.search(r"(^|/)(node_modules|site-packages)/", path):
        return None
    return next((reader for pattern, reader in _READERS.items() if re.search(rf"(^|/)({pattern})$", path)), None)


def _requirements(text: str) -> Iterator[str]:
    for line in re.sub(r"(?m)(^|\s)#.*|\\\n", " ", text).splitlines():
        option = re.match(r"\s*(--[\w-]+|-\w)[\s=]*(\S*)", line)
        if not option:
            yield package_in("pypi", line.strip())
        elif option[1] in ("-r", "--requirement", "-c", "--constraint"):
            is_elsewhere = re.match(r"[/~$]|\w+://", option[2])
            yield "" if is_manifest(option[2]) and not is_elsewhere else UNKNOWN_PACKAGE
        elif option[1] in ("-e", "--editable") or "://" in option[2]:
            yield package_in("pypi", option[2])


def _package_json(text: str) -> Iterator[str]:
    data = json.loads(text)
    for table in NPM_TABLES:
        yield from (package_in("npm", f"{name}@{version}") for name, version in data.get(table, {}).items())
    # An override only pins a package, unless it points somewhere else.
    overrides = [data.get("overrides"), data.get("resolutions"), data.get("pnpm", {}).get("overrides")]
    yield from (package_in("npm", f"any@{each}") for each in _strings(overrides) if re.search("[:/]", each))


def _pyproject(text: str) -> Iterator[str]:
    for key, value in _entries(tomllib.loads(text)):
        if key == "dependencies" and isinstance(value, dict) and "file" in value:
            yield from (UNKNOWN_PACKAGE for path in _strings(value["file"]) if not is_manifest(path))
        elif key in ("dependencies", "dev-dependencies") and isinstance(value, dict):
            yield from _python_table(value)
        elif key.endswith("dependencies") or key in _PYTHON_LISTS:
            yield from (package_in("pypi", each) for each in _strings(value, skip="include-group"))
        elif key in ("sources", "source", "index", "index-url", "extra-index-url", "git"):
            yield from (package_in("pypi", each) for each in _strings(value) if "://" in each)


def _pipfile(text: str) -> Iterator[str]:
    """Every table but a few is a group of packages."""
    for key, value in tomllib.loads(text).items():
        if key == "source":
            yield from (package_in("pypi", each) for each in _strings(value) if "://" in each)
        elif key not in _PIPFILE_SETTINGS:
            yield from _python_table(value)


def _python_table(table: dict[str, Any]) -> Iterator[str]:
    """A table of names, each with a version or with the URL that it comes from."""
    yield from (package_in("pypi", name) for name in table if name != "python")
    yield from (package_in("pypi", each) for each in _strings(table) if "://" in each)


def _cargo(text: str) -> Iterator[str]:
    for key, table in _entries(tomllib.loads(text)):
        for name, spec in table.items() if key.replace("_", "-") in _CARGO_TABLES else ():
            spec = spec if isinstance(spec, dict) else {}
            if "path" not in spec and not spec.get("workspace"):
                yield package_in("cargo", spec.get("git") or spec.get("package") or name)


def _composer(text: str) -> Iterator[str]:
    data = json.loads(text)
    names = [*data.get("require", {}), *data.get("require-dev", {})]
    urls = [each for each in _strings(data.get("repositories")) if "://" in each]
    return (package_in("composer", name) for name in (*names, *urls) if "/" in name)


def _go_mod(text: str) -> Iterator[str]:
    return (package_in("go", name) for name in re.findall(r'(?<!\S)"?([\w-]+\.[\w./~-]+)"?[ \t]+v\d', text))


def _gemfile(text: str) -> Iterator[str]:
    found = re.findall(
        r"""(?:\b(?:gem|source|git|add_\w*dependency)[ (]+|\b(?:git|github|source): *)["']([^"']+)""", text
    )
    return (package_in("gem", name) for name in found)


def _unread(text: str) -> Iterator[str]:
    """For a manifest that is a program, or in a format that is not read. Any change may add a package."""
    yield UNKNOWN_PACKAGE


def _entries(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield key, value
        if isinstance(value, dict):
            yield from _entries(value)


def _strings(value: Any, skip: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([item for key, item in value.items() if key != skip], skip)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, skip)


_READERS: dict[str, Reader] = {
    r"([^/]*[-_.])?(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)": _requirements,
    r"package\.json": _package_json,
    r"pyproject\.toml": _pyproject,
    r"Pipfile": _pipfile,
    r"Cargo\.toml": _cargo,
    r"composer\.json": _composer,
    r"go\.mod": _go_mod,
    r"Gemfile|[^/]+\.gemspec": _gemfile,
    r"setup\.(py|cfg)|environment\.ya?ml|pom\.xml|build\.gradle(\.kts)?|[^/]+\.csproj|mix\.exs|pubspec\.yaml"
    r"|deno\.jsonc?|pnpm-workspace\.yaml|pixi\.toml"
    r"|package-lock\.json|pnpm-lock\.yaml|(yarn|bun|uv|poetry|Pipfile|Cargo|Gemfile|composer)\.lock": _unread,
}
_BY_LINE = (_requirements, _go_mod, _gemfile)
"""These can also read a piece of a file."""
