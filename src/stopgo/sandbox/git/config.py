"""Reads git's settings with git itself, and sorts them: which may enter the sandbox, and which may leave it."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from stopgo.core.text import visible
from stopgo.sandbox.backend import safe_path
from stopgo.sandbox.spec import Confinement, SandboxError

_SECONDS = 30
_PERSONAL = re.compile(
    r"(user|author|committer)\.(name|email)|init\.defaultbranch|safe\.directory|filter\.lfs\..*|alias\..*"
    r"|core\.(autocrlf|eol|safecrlf|whitespace|quotepath|commentchar|excludesfile|attributesfile)"
    r"|commit\.(cleanup|verbose)|diff\.(algorithm|renames|context)|merge\.(ff|conflictstyle|log)|fetch\.prune"
    r"|pull\.(ff|rebase)|push\.default|(rebase|rerere|status|log|apply|advice|color|i18n)\.\w+"
)
_CREDENTIAL = re.compile(r"credential\..*|.*\.(extraheader|\w*(token|secret|password|pass|apikey))")
# Signing fails without the user's keys. And `git submodule update` rewrites core.worktree if it is set.
_FAILS_INSIDE = re.compile(r"\w+\.gpgsign|core\.worktree")
_LOGIN = re.compile(
    r"(?i)(?<=http://)[^/\s]*@|(?<=https://)[^/\s]*@|(?<=://)[^/\s:]*:[^/\s]*@"
    r"|^[\w.-]+:[^/\s]*@(?=[\w.-]+:\d+/?$)"  # A proxy needs no scheme.
    r"|(?<=[?&])\w*(token|secret|password|key)=[^&\s]*"
)
_LONGEST_CONFIG = 1 << 20
_INERT = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks"
    r"|autocrlf|eol|sparsecheckout(cone)?)|extensions\.\w+|user\.(name|email)|(commit|tag)\.gpgsign|index\.sparse"
    r"|remote\..+\.(url|pushurl|fetch|mirror|tagopt|promisor|partialclonefilter)|branch\..+\.(remote|merge|rebase)"
    r"|submodule\.(.+\.)?(url|active|branch)|lfs\.repositoryformatversion|gc\.auto|(advice|color)\.\w+"
)


class Setting(NamedTuple):
    """One line of git's config. A key with no value means true."""

    key: str
    value: str | None
    scope: str = ""
    file: Path | None = None


class Git:
    """The machine's git, for commands that only read."""

    def __init__(self, confinement: Confinement) -> None:
        self.program = shutil.which("git", path=safe_path(confinement))

    def settings_at(self, folder: Path, *, strict: bool = False) -> list[Setting]:
        """Every setting in force there, with the one that wins last. With `strict`, git must be able to read them."""
        words = self._ask(folder, "config", "--list", "-z", "--show-scope", "--show-origin", strict=strict)
        return [
            _setting(line)._replace(scope=scope, file=folder / origin.removeprefix("file:"))
            for scope, origin, line in zip(words[::3], words[1::3], words[2::3], strict=False)
            if origin.startswith("file:")
        ]

    def settings_in(self, file: Path) -> list[Setting]:
        if not file.is_file():
            return []
        return list(map(_setting, self._ask(Path("/"), "config", "--list", "-z", "--file", str(file))))

    def ignored(self, top: Path, paths: list[Path]) -> set[Path]:
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        return set(map(Path, self._ask(top, "check-ignore", "-z", "--stdin", given=names))) if paths else set()

    def _ask(self, folder: Path, *arguments: str, given: bytes = b"", strict: bool = False) -> list[str]:
        if not self.program:
            return []
        # Reading the index would start the repository's own monitor program.
        command = [self.program, "-c", "core.fsmonitor=false", *arguments]
        env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
        try:
            done = subprocess.run(command, cwd=folder, env=env, input=given, capture_output=True, timeout=_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SandboxError(f"git could not read its settings in {folder}: {error}. Repair them.") from None
        if done.returncode and strict:
            cause = visible(os.fsdecode(done.stderr).strip()[:300])
            raise SandboxError(f"git could not read its settings in {folder}: {cause}. Repair them.")
        return [] if done.returncode else os.fsdecode(done.stdout).split("\0")[:-1]


def _setting(line: str) -> Setting:
    key, has_value, value = line.partition("\n")
    return Setting(key, value if has_value else None)


def last(settings: Iterable[Setting], key: str) -> str | None:
    return next((each.value for each in reversed(list(settings)) if each.key == key), None)


def personal(settings: Iterable[Setting]) -> Iterator[Setting]:
    """The user's name and habits. This is an allow-list, since any other key could hold a credential."""
    for setting in settings:
        is_script = setting.key.startswith("alias.") and (setting.value or "").startswith(("!", "-"))
        if setting.scope in ("system", "global") and _PERSONAL.fullmatch(setting.key) and not is_script:
            yield setting


def without_credentials(settings: Iterable[Setting]) -> list[Setting]:
    return [
        Setting(_LOGIN.sub("", each.key), each.value and _LOGIN.sub("", each.value))
        for each in settings
        if not _CREDENTIAL.fullmatch(each.key)
    ]


def may_hide_credentials(file: Path, settings: list[Setting]) -> bool:
    """Whether there may be one where git reads no setting: in a comment, or in a file that does not parse."""
    if not os.access(file, os.R_OK) or not file.is_file():
        return False
    with file.open("rb") as stream:
        text = os.fsdecode(stream.read(_LONGEST_CONFIG))
    return bool(_LOGIN.search(text) or (not settings and re.search(r"(?m)^\s*[^#;\s].*=", text)))


def workable(settings: Iterable[Setting]) -> list[Setting]:
    return [each for each in settings if not _FAILS_INSIDE.fullmatch(each.key)]


def inert(settings: Iterable[Setting]) -> list[Setting]:
    """The settings that are known to start no program, and to send no write elsewhere."""
    return [each for each in settings if _INERT.fullmatch(each.key)]


def as_file(settings: Iterable[Setting]) -> bytes:
    lines = []
    for key, value, *_ in settings:
        section, _, rest = key.partition(".")
        subsection, has_subsection, name = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]")
        lines.append(f"\t{name}" if value is None else f"\t{name} = {_quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
