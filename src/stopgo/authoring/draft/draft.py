"""Reads and writes drafts. A draft is a folder of declarations, rules, Python and examples, under fixed names."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.folder import CONFIG, read_limited, text_of

RULES, TESTS, PYTHON = "rules.cedar", "tests.toml", "actions.py"
FILES = (CONFIG, RULES, PYTHON, TESTS)
MAX_CHARACTERS = 64_000
MAX_EXAMPLE_CHARACTERS = 512_000
"""Examples enforce nothing, and those of a form repeat its whole text."""
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


class Cannot(Exception):
    """No draft can be made for a clause. The text says why."""


@dataclass(frozen=True)
class Draft:
    """A proposed addition to a policy: its name, and the text of each of its files."""

    name: str
    files: Mapping[str, str]

    @property
    def places(self) -> dict[str, str]:
        """Where each file goes in the policy. The declarations are merged into the file that is there."""
        places = {
            CONFIG: CONFIG,
            RULES: f"rules/{self.name}.cedar",
            PYTHON: f"actions/drafted_{self.name.replace('-', '_')}.py",
            TESTS: f"tests/{self.name}.toml",
        }
        return {file: place for file, place in places.items() if file in self.files}


def name_for(clause: Clause) -> str:
    section, _, digits = clause.id.rpartition("#")
    return "-".join(filter(None, [slug(section), digits]))


def slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()[:40]))


def folder_of(policy: Path, given: str) -> Path:
    """The folder drafts/NAME, or any folder if `given` has a `/`, since a guarded agent cannot write to the policy."""
    folder = Path(os.path.abspath(given)) if "/" in given else policy / "drafts" / given
    if not _NAME.fullmatch(folder.name):
        raise StopgoError(f"`{given}` cannot name a draft. Use up to 64 lower-case letters, digits, `-` and `_`.")
    if folder.is_symlink() or not folder.is_dir():
        others = did_you_mean(given, [each.name for each in policy.glob("drafts/*") if each != folder])
        raise StopgoError(f"There is no draft at {folder}. It must be a folder, and not a link.{others}")
    return folder


def read_draft(folder: Path) -> Draft:
    files = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.name == "__pycache__":
            continue
        if path.name not in FILES or path.is_symlink() or not path.is_file():
            raise StopgoError(f"A draft holds only the plain files {', '.join(FILES)}. Remove {path}.")
        files[path.name] = text_of(path.name, read_limited(folder, path.name)).replace("\r\n", "\n")
    return Draft(folder.name, files)


def write_draft(policy: Path, draft: Draft) -> Path:
    folder = policy / "drafts" / draft.name
    folder.mkdir(parents=True)
    for name in draft.places:
        (folder / name).write_text(draft.files[name], encoding="utf-8", errors="backslashreplace")
    return folder
