"""Tools, as a server lists them and as stopgo.lock pins them."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.jsonschema import without_prose
from stopgo.core.text import decode

DEFAULT_SERVER = "default"
BROKER_REQUEST = "broker/request"
MAX_TOOL_NAME = 64
FUNCTION_MARK = "x-stopgo-function"
"""A key that marks the schema of a Python function. It is not part of the digest."""
_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")
_PINNED = ("title", "description", "inputSchema", "outputSchema", "annotations")


class Tool(Struct, frozen=True):
    """A tool's server, its argument schema, and a digest of its definition."""

    server: str
    digest: str
    read_only: bool | None
    """The server's `readOnlyHint`, if it gives one."""
    schema: Any

    @property
    def is_function(self) -> bool:
        return isinstance(self.schema, dict) and FUNCTION_MARK in self.schema


def _method(**properties: str) -> Tool:
    fields = {name: {"type": kind} for name, kind in properties.items()}
    return Tool(DEFAULT_SERVER, "", True, {"type": "object", "properties": fields})


_BROKER_TEXTS = ("route", "method", "scheme", "host", "path", "query", "body_sha256", "not_granted")

METHODS = {
    BROKER_REQUEST: _method(**dict.fromkeys(_BROKER_TEXTS, "string"), port="integer", body_bytes="integer"),
    "files/commit": _method(tool="string", arguments="object", command="array", workspace="string", changes="array"),
    "run/finish": _method(report="string"),
    "resources/read": _method(uri="string"),
    "resources/subscribe": _method(uri="string"),
    "prompts/get": _method(name="string", arguments="object"),
    "completion/complete": _method(ref="object", argument="object", context="object"),
    "sampling/createMessage": _method(messages="array", systemPrompt="string", maxTokens="integer"),
}
"""What is judged besides tools: MCP methods that reach data or a model, what leaves a sandbox, and a run's end."""


def tool_from(definition: Mapping[str, Any], server: str = DEFAULT_SERVER) -> Tool:
    annotations = definition.get("annotations")
    hint = annotations.get("readOnlyHint") if isinstance(annotations, dict) else None
    return Tool(
        server,
        jsonio.digest({key: definition[key] for key in _PINNED if definition.get(key) is not None}),
        hint if isinstance(hint, bool) else None,
        without_prose(definition.get("inputSchema") or {"type": "object"}),
    )


def server_of(name: str, servers: Iterable[str]) -> str:
    prefix, separator, _ = name.partition("__")
    return prefix if separator and prefix in servers else DEFAULT_SERVER


def name_warning(name: str) -> str | None:
    if len(name) <= MAX_TOOL_NAME:
        return None
    return (
        f"The name `{name}` has {len(name)} characters. Many models and hosts refuse or shorten a tool's name over "
        f"{MAX_TOOL_NAME}. Give its server a shorter name in stopgo.toml."
    )


def names_matching(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if matches(pattern, name)]


def matches(pattern: str, name: str) -> bool:
    """`pattern` is a name, in which `*` stands for anything. A `*` never matches one of `METHODS`."""
    return pattern == name or ("*" in pattern and name not in METHODS and bool(_glob(pattern).fullmatch(name)))


@lru_cache(maxsize=1024)
def _glob(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL)


def read_definitions(path: Path) -> list[dict[str, Any]]:
    """Tool definitions from a file: MCP's `tools/list`, or OpenAI's or Anthropic's list of tools."""
    try:
        with path.open("rb") as file:
            raw = file.read(jsonio.MAX_BYTES + 1)
        if len(raw) > jsonio.MAX_BYTES:
            raise ValueError("it is over the limit of 16 MiB")
        data = jsonio.loads(decode(raw))
    except UnicodeError:
        raise StopgoError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise StopgoError(f"{path} cannot be read as a list of tools: {error}. Give plain JSON.") from None
    for key in ("result", "tools"):
        data = data.get(key, data) if isinstance(data, dict) else data
    if not isinstance(data, list):
        raise StopgoError(f'{path} holds no list of tools. Expected {{"tools": [{{"name": ...}}]}}.')
    definitions: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(data, 1):
        entry = entry.get("function", entry) if isinstance(entry, dict) else None
        if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or entry["name"] in definitions:
            raise StopgoError(f"{path}: tool {number} has no name, or the name of an earlier tool.")
        definitions[entry["name"]] = {**entry, "inputSchema": _schema_in(entry, f"{path}: `{entry['name']}`")}
    return list(definitions.values())


def _schema_in(entry: dict[str, Any], where: str) -> Any:
    """A tool with no schema takes any arguments, so a schema must not be overlooked."""
    schemas = [entry[key] for key in _SCHEMA_KEYS if entry.get(key) is not None]
    if len(schemas) > 1 and schemas[0] != schemas[-1]:
        raise StopgoError(f"{where} has two schemas. Keep one of {', '.join(_SCHEMA_KEYS)}.")
    if schemas and not isinstance(schemas[0], dict):
        raise StopgoError(f"{where} has a schema that is not an object. Give its JSON Schema as an object.")
    if schemas:
        return schemas[0]
    for key in entry.keys() - _SCHEMA_KEYS:
        if re.search("(?i)^(?!output).*schema|param|^arg", key):
            raise StopgoError(f"{where} has `{key}`, which is not read. Name its schema `inputSchema`.")
    return None


def changes(old: Mapping[str, Tool], new: Mapping[str, Tool]) -> dict[str, str]:
    """Each tool that is new, changed or removed."""
    found = {}
    for name in sorted({*old, *new}):
        if name not in old:
            found[name] = "new"
        elif name not in new:
            found[name] = "removed"
        elif old[name].digest != new[name].digest:
            found[name] = "changed"
    return found
