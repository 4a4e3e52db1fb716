"""Reads a policy's settings, with those of its bases, without loading Cedar or its Python."""

from pathlib import Path

from stopgo.policy.bases import find_layers
from stopgo.policy.config import Config
from stopgo.policy.folder import CONFIG, Folder, read_limited
from stopgo.policy.problems import PolicyError, raise_any
from stopgo.policy.toml import TomlFile


def settings_at(path: Path) -> Config:
    """Reads no file but the stopgo.toml of each layer."""
    layers = find_layers(path)
    files = {layer.prefix + CONFIG: read_limited(layer.path, CONFIG, layer.prefix) for layer in layers}
    return read_settings(Folder(path, files, (), layers))[1]


def read_settings(folder: Folder) -> tuple[TomlFile, Config]:
    if not folder.bases:
        toml = TomlFile(CONFIG, folder.text(CONFIG))
        config = toml.read(Config)
        if config.drop:
            raise PolicyError(
                toml.problem(("drop",), "There is no base to drop from. Add `extends`, or remove `drop`.")
            )
        return toml, config
    # Imported late, so that a policy with no base starts no slower.
    from stopgo.policy.layers.limits import check_settings
    from stopgo.policy.layers.settings import MergedToml, read_layers

    merged = MergedToml(read_layers(folder))
    config = merged.read(Config)
    raise_any(check_settings(merged.layers))
    return merged, config
