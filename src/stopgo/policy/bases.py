"""Follows `extends` from a policy to the folders of its bases."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from stopgo.core.errors import did_you_mean
from stopgo.policy.files import CONFIG, read_limited, text_of
from stopgo.policy.problems import PolicyError
from stopgo.policy.toml import TomlFile

PACKS = Path(__file__).parent / "packs"
PACK_MARK = "stopgo:"
SNAPSHOTS = "stopgo.packs"
"""The folder beside the lock in which `stopgo accept` keeps a copy of each pack."""
MAX_DEPTH = 8
MAX_LAYERS = 32


@dataclass(frozen=True)
class Layer:
    """One folder of a policy: its own, or that of a base."""

    path: Path
    """As `extends` spells it. Links are not resolved, since a deploy may point one elsewhere."""
    prefix: str = ""
    """What comes before the names of its files: nothing, `../base/` or `stopgo:coding/`."""
    bases: frozenset[str] = frozenset()
    """The prefixes of the layers that it extends, directly or not."""

    @property
    def name(self) -> str:
        return self.prefix.removesuffix("/") or "."

    @property
    def pack(self) -> str | None:
        return self.name.removeprefix(PACK_MARK) if self.prefix.startswith(PACK_MARK) else None


class _Extends(Struct):
    """The one setting that is needed before the others can be read."""

    extends: list[str] = []


def pack_names() -> list[str]:
    return sorted(path.name for path in PACKS.iterdir() if (path / CONFIG).is_file())


def extends_in(toml: TomlFile) -> list[str]:
    if "extends" not in toml.text and "\\" not in toml.text:  # A quoted key can be spelt with escapes.
        return []
    return toml.typed({"extends": toml.data.get("extends", [])}, _Extends).extends


def find_layers(path: Path, *, accepted_packs: bool = False) -> tuple[Layer, ...]:
    """Each layer once, after its bases. With `accepted_packs`, a pack's snapshot is used where there is one."""
    finder = _Finder(path / SNAPSHOTS if accepted_packs else None)
    finder.visit(Layer(path), ())
    return tuple(finder.found.values())


class _Finder:
    """Walks the bases depth first."""

    def __init__(self, snapshots: Path | None) -> None:
        self._snapshots = snapshots
        self.found: dict[str, Layer] = {}
        """The layers by their real paths, so that a base which is reached twice is taken in once."""

    def visit(self, layer: Layer, above: tuple[str, ...]) -> Layer:
        real = os.path.realpath(layer.path)
        if real in self.found:
            return self.found[real]
        bases: set[str] = set()
        if (layer.path / CONFIG).is_file():
            name = layer.prefix + CONFIG
            toml = TomlFile(name, text_of(name, read_limited(layer.path, CONFIG, layer.prefix)))
            for entry in extends_in(toml):
                try:
                    base = self._locate(layer, entry)
                    self._check(base, entry, (*above, real))
                except ValueError as error:
                    raise PolicyError(toml.problem(("extends",), str(error))) from None
                base = self.visit(base, (*above, real))
                bases |= {base.prefix, *base.bases}
        self.found[real] = Layer(layer.path, layer.prefix, frozenset(bases))
        return self.found[real]

    def _locate(self, layer: Layer, entry: str) -> Layer:
        if entry.startswith(PACK_MARK):
            pack = entry.removeprefix(PACK_MARK)
            if self._snapshots and pack.isidentifier() and (self._snapshots / pack / CONFIG).is_file():
                return Layer(self._snapshots / pack, f"{entry}/")
            if pack not in pack_names():
                raise ValueError(f"There is no pack `{pack}`.{did_you_mean(pack, pack_names())}")
            return Layer(PACKS / pack, f"{entry}/")
        if entry.startswith(("/", "~")) or "://" in entry:
            raise ValueError(f'`{entry}` is not a relative path. Name a base from this folder, as in "../base".')
        if not os.path.isfile(layer.path / entry / CONFIG):
            fix = f'Write "{PACK_MARK}{entry}" for the pack.' if entry in pack_names() else "Give a base's folder."
            raise ValueError(f"`{entry}` is not a policy folder: it has no {CONFIG}. {fix}")
        prefix = posixpath.normpath(layer.prefix + entry) + "/"
        if prefix.startswith((PACK_MARK, "rules/", "actions/")):
            raise ValueError(f"A base cannot lie in `{prefix}`. Move it to a folder beside the policy.")
        return Layer(layer.path / entry, prefix)

    def _check(self, base: Layer, entry: str, above: tuple[str, ...]) -> None:
        real = os.path.realpath(base.path)
        if real in above:
            raise ValueError(f"`{entry}` leads back to this policy, in a circle. Remove one `extends`.")
        if real in self.found:
            return
        if len(above) >= MAX_DEPTH or len(self.found) + len(above) >= MAX_LAYERS:
            raise ValueError(f"A policy has at most {MAX_LAYERS} layers, {MAX_DEPTH} deep. Merge some of them.")
        if any(layer.prefix == base.prefix for layer in self.found.values()):
            raise ValueError(f"Through a link, `{base.name}` names two folders. Give their real places.")
