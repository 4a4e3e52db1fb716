"""One name for each package, such as `pypi:requests`, however an installer or a manifest spells it."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from stopgo.coding.actions.partial import is_known, shown

UNKNOWN_PACKAGE = "*"

_ARCHIVE = re.compile(r"\.(whl|tgz|tar\.\w+|zip|gem|deb|rpm)$")
_LOCAL = re.compile(r"\.|/|~/|(file|link|workspace|portal|catalog):")


def package_in(registry: str, spec: str) -> str:
    """The package that a spec such as `Requests[socks]>=2` names. Empty for a folder of the project's own.

    A package from a URL or an archive goes by that, since its name says nothing of what is in it.
    """
    if not is_known(spec):
        name = re.match(r"(@?[\w./-]+)(==|@[\d^~])", spec)
        return package_in(registry, name[1]) if name else UNKNOWN_PACKAGE
    if url := re.search(r"[\w+]{1,20}://\S+|\bgit@\S+:\S+|\b(github|gitlab|bitbucket|gist):\S+", spec[:2000]):
        return f"{registry}:{url[0]}"
    if _ARCHIVE.search(spec):
        return f"{registry}:{spec}"
    if not spec or _LOCAL.match(spec):
        return ""
    if registry == "npm":
        return _npm(spec)
    if registry == "pypi" and re.match(r"[\w.-]+/", spec):
        return ""
    return f"{registry}:{_normal(registry, re.split(r'[][ <>=!~;@:(]', spec, maxsplit=1)[0])}"


def _npm(spec: str) -> str:
    name, _, version = spec[1:].partition("@")
    if version.startswith("npm:"):  # An alias installs another package under this name.
        return package_in("npm", version.removeprefix("npm:"))
    if _LOCAL.match(version):
        return ""
    return f"npm:{version if '/' in version else spec[0] + name}"


def _normal(registry: str, name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower() if registry == "pypi" and "/" not in name else name


def unlisted(packages: Iterable[str], allowed: list[str] | None) -> set[str]:
    """The known packages that no entry allows. With no list, every package is allowed."""
    if allowed is None:
        return set()
    known = (package for package in packages if package != UNKNOWN_PACKAGE)
    return {shown(package) for package in known if not any(_allows(entry, package) for entry in allowed)}


def _allows(entry: str, package: str) -> bool:
    registry, _, name = package.partition(":")
    pattern = entry.removeprefix(f"{registry}:")
    # `acme-*` is about names, and must not let in a URL or an archive that starts alike.
    is_located = ":" in name or _ARCHIVE.search(name) or (registry == "npm" and "/" in name and name[0] != "@")
    if is_located and "/" not in pattern:
        return False
    return fnmatchcase(name, _normal(registry, pattern))
