"""Merges the stopgo.toml of each layer into one table, before it is typed."""

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from stopgo.policy.bases import Layer
from stopgo.policy.folder import CONFIG, Folder
from stopgo.policy.layers.marks import Key, split
from stopgo.policy.problems import Problem
from stopgo.policy.toml import Keys, TomlFile

Table = dict[str, Any]

_FIELD_PLACES = ("column", "path")
_SERVER_PLACES = ("command", "url", "builtin")


class _Header(Struct):
    """The settings that are about layers. They hold for one file, and are not inherited."""

    extends: list[str] = []
    overridable: list[str] = []
    drop: list[str] = []
    observe: bool = False
    enforce: list[str] = []


@dataclass(frozen=True)
class LayerSettings:
    """The stopgo.toml of one layer."""

    layer: Layer
    toml: TomlFile
    table: Table
    """Without the header, and with paths made relative to the policy."""
    overridable: list[str]
    drop: list[str]

    def extends(self, other: "LayerSettings") -> bool:
        return other.layer.prefix in self.layer.bases

    def refusal(self, what: str, mark: str) -> str:
        """The message for a layer that does something to this base which the base has not allowed."""
        fix = f"Take that out, or have the base add `{mark}` to `overridable` in {self.toml.name}."
        return f"{what} The base `{self.layer.name}` does not allow it. {fix}"


class MergedToml(TomlFile):
    """The settings of all layers as one file. A problem is placed in the layer that gave the value."""

    def __init__(self, layers: Sequence[LayerSettings]) -> None:
        own = layers[-1].toml
        super().__init__(own.name, own.text)
        self.layers = layers
        self.data = merge(layers) | _header_of(own)

    def problem(self, keys: Keys, message: str) -> Problem:
        for length in range(len(keys), 0, -1):
            for each in reversed(self.layers):
                if own_keys := self._keys_in(each.table, keys[:length]):
                    return each.toml.problem((*own_keys, *keys[length:]), message)
        return super().problem(keys, message)

    def layers_with(self, keys: Keys) -> set[str]:
        """The prefixes of the layers that set anything at this place."""
        return {each.layer.prefix for each in self.layers if self._keys_in(each.table, keys)}

    def only_own(self, keys: Keys) -> Keys | None:
        """The same place in the policy's own file. None unless it is set there, and in no base."""
        return self._keys_in(self.layers[-1].table, keys) if self.layers_with(keys) == {""} else None

    def _keys_in(self, table: Any, keys: Keys) -> Keys | None:
        """The same place in one layer. An item of a merged list has another index there."""
        merged: Any = self.data
        found: list[str | int] = []
        for key in keys:
            try:
                merged = merged[key]
                own_key = key if isinstance(key, str) else table.index(merged)
                table = table[own_key]
            except (LookupError, TypeError, ValueError, AttributeError):
                return None
            found.append(own_key)
        return tuple(found)


def read_layers(folder: Folder) -> list[LayerSettings]:
    layers = []
    for layer in folder.layers:
        toml = TomlFile(layer.prefix + CONFIG, folder.text(layer.prefix + CONFIG))
        header = toml.typed(_header_of(toml), _Header)
        table = {key: copy.deepcopy(value) for key, value in toml.data.items() if key not in _Header.__struct_fields__}
        if layer.prefix:
            _move_paths(table, str(layer.path if layer.pack else layer.path.relative_to(folder.path)))
        layers.append(LayerSettings(layer, toml, table, header.overridable, header.drop))
    return layers


def _header_of(toml: TomlFile) -> Table:
    return {key: value for key, value in toml.data.items() if key in _Header.__struct_fields__}


def _move_paths(table: Table, base: str) -> None:
    """Keep a base's relative paths pointing into its own folder. A value of a wrong type is reported later."""
    files = value_at(table, ("handbook", "files"))
    if isinstance(files, list):
        files[:] = [os.path.join(base, name) if isinstance(name, str) else name for name in files]
    for server in _tables_in(table, ("servers",)):
        if "command" in server:
            server.setdefault("cwd", "")
        if isinstance(server.get("cwd"), str):
            server["cwd"] = os.path.join(base, server["cwd"])
    remotes = [
        each for key in (("broker", "routes"), ("authorizers",), ("servers",)) for each in _tables_in(table, key)
    ]
    remotes += [value_at(table, key) for key in (("broker", "proxy"), ("sign_in",), ("jwt",))]
    for remote in remotes:
        for name in ("ca_file", "token_file") if isinstance(remote, dict) else ():
            if isinstance(remote.get(name), str) and not remote[name].startswith(("~", "${")):
                remote[name] = os.path.join(base, remote[name])


def _tables_in(table: Table, key: Key) -> list[Table]:
    found = value_at(table, key)
    return [each for each in found.values() if isinstance(each, dict)] if isinstance(found, dict) else []


def value_at(table: Any, key: Key) -> Any:
    """None if it is not set. TOML has no null."""
    for part in key:
        table = table.get(part) if isinstance(table, dict) else None
    return table


def leaves(table: Table, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Each value that is not a table, and each empty table. A field that is a bare name is given as its `column`."""
    for name, value in table.items():
        key = (*above, name)
        if is_field(key) and isinstance(value, str):
            value = {"column": value}
        if isinstance(value, dict) and value:
            yield from leaves(value, key)
        else:
            yield key, value


def is_field(key: Key) -> bool:
    return len(key) == 4 and key[0] == "records" and key[2] == "fields"


def is_contract(key: Key) -> bool:
    return len(key) == 3 and key[0] == "records" and key[2] == "contract"


def merge(layers: Sequence[LayerSettings]) -> Table:
    merged: Table = {}
    for each in layers:
        for key in map(split, each.drop):
            holder = value_at(merged, key[:-1])
            if key and isinstance(holder, dict):
                holder.pop(key[-1], None)
        merged = _merged((), merged, copy.deepcopy(each.table))
    return merged


def _merged(key: Key, old: Any, new: Any) -> Any:
    if is_contract(key) and isinstance(old, list) and isinstance(new, list):
        return [*old, *(item for item in new if item not in old)]
    if is_field(key) and (isinstance(old, dict) or isinstance(new, dict)):
        old = {"path": old} if isinstance(old, str) else old
        if isinstance(new, str):
            new = {"path" if value_at(old, ("path",)) else "column": new}
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    if is_field(key) and any(place in new for place in _FIELD_PLACES):
        old = {name: value for name, value in old.items() if name not in _FIELD_PLACES}
    if len(key) == 2 and key[0] == "servers" and any(place in new for place in _SERVER_PLACES):
        return new  # Another server must not be handed the credentials of the one that it replaces.
    return old | {name: _merged((*key, name), old.get(name), value) for name, value in new.items()}
