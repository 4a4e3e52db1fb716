"""Leaves out the invariants of a base that a layer drops. They are read only by the proofs, so it is checked there."""

from collections.abc import Mapping

from stopgo.core.errors import did_you_mean
from stopgo.core.rules import Rule
from stopgo.policy.folder import Folder
from stopgo.policy.layers.marks import INVARIANTS, covers, split
from stopgo.policy.layers.settings import read_layers
from stopgo.policy.problems import PolicyError


def without_dropped(folder: Folder, invariants: Mapping[str, Rule]) -> list[Rule]:
    layers = {each.layer: each for each in read_layers(folder)}
    dropped = set()
    for layer in layers.values():
        for entry in (entry for entry in layer.drop if split(entry)[:1] == (INVARIANTS,)):
            name = ".".join(split(entry)[1:])
            base = layers[folder.layer_of(invariants[name].file)] if name in invariants else None
            if base is None or not layer.extends(base):
                message = f"No base has an invariant `{name}` to drop.{did_you_mean(name, invariants)}"
                raise PolicyError(layer.toml.problem(("drop",), message))
            if not covers(base.overridable, (INVARIANTS, name)):
                raise PolicyError(layer.toml.problem(("drop",), base.refusal(f"This drops `{entry}`.", entry)))
            dropped.add(name)
    return [rule for name, rule in invariants.items() if name not in dropped]
