"""TOML into typed structs, with the line and a suggestion for each mistake."""

import re
import tomllib
import types
import unicodedata
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeVar, Union, get_args, get_origin

import msgspec

from stopgo.core.errors import did_you_mean
from stopgo.core.text import is_hidden
from stopgo.policy.problems import PolicyError, Problem

T = TypeVar("T")
Keys = tuple[str | int, ...]


class TomlFile:
    """The text of a TOML file, kept so that a problem can be given its line."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self._top: tuple[str, ...] = ()

    @cached_property
    def data(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text, parse_float=Decimal)
        except RecursionError:
            raise PolicyError(Problem(self.name, 1, "The file is nested too deep. Flatten it.")) from None
        except ArithmeticError:
            raise PolicyError(Problem(self.name, 1, "A number's exponent is out of range. Shorten it.")) from None
        except ValueError as error:
            line = re.search(r"at line (\d+)", str(error))
            number = int(line[1]) if line else self.text.rstrip().count("\n") + 1
            fix = _paste_fix(self.text.split("\n")[number - 1])
            raise PolicyError(Problem(self.name, number, f"This is not valid TOML: {error}.{fix}")) from None

    def read(self, kind: type[T]) -> T:
        return self.typed(self.data, kind)

    def typed(self, data: dict[str, Any], kind: type[T]) -> T:
        self._top = getattr(kind, "__struct_fields__", ())
        result: T = self._convert(data, kind, ())
        return result

    def problem(self, keys: Keys, message: str) -> Problem:
        """A problem at the line that sets these keys, as near as it can be found."""
        position, keys = self._after_header(keys)
        start = position
        previous = ""
        for key in keys:
            if isinstance(key, int):
                headers = list(re.compile(rf"\[\[[\w.]*\b{previous}\]\]").finditer(self.text, start))
                position = headers[key].start() if key < len(headers) else position
                continue
            previous = re.escape(key)
            start = position
            pattern = re.compile(rf"""(?m)^[^#\n]*?(?<![\w-])({previous})["']?\s*[=.\]]""")
            line_start = self.text.rfind("\n", 0, position) + 1
            if found := pattern.search(self.text, line_start):
                position, start = found.start(1), found.start()
        return Problem(self.name, self.text.count("\n", 0, position) + 1, message)

    def _after_header(self, keys: Keys) -> tuple[int, Keys]:
        """Where the table of these keys starts, and the keys below it. Its name may also be a key of an earlier one."""
        for length in range(len(keys), 1, -1):
            dotted = r"\.".join(rf"""["']?{re.escape(str(key))}["']?""" for key in keys[:length])
            if found := re.search(rf"(?m)^[ \t]*\[{dotted}\]", self.text):
                return found.end(), keys[length:]
        return 0, keys

    def _convert(self, value: Any, kind: Any, keys: Keys) -> Any:
        origin = get_origin(kind)
        arguments = get_args(kind)
        if origin in (Union, types.UnionType) and len(arguments) == 2 and arguments[1] is type(None):
            return self._convert(value, arguments[0], keys)
        if origin in (Union, types.UnionType) and isinstance(value, dict):
            # A setting that is a string or a table. msgspec alone would ignore a misspelt key of the table.
            tables = [each for each in arguments if isinstance(each, type) and issubclass(each, msgspec.Struct)]
            if len(tables) == 1:
                return self._convert(value, tables[0], keys)
        if origin is dict and isinstance(value, dict):
            return {key: self._convert(item, arguments[1], (*keys, key)) for key, item in value.items()}
        if origin is list and isinstance(value, list):
            return [self._convert(item, arguments[0], (*keys, index)) for index, item in enumerate(value)]
        try:
            if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and isinstance(value, dict):
                return self._struct(value, kind, keys)
            return msgspec.convert(float(value) if isinstance(value, Decimal) and kind is not Any else value, kind)
        except (ValueError, OverflowError, RecursionError, msgspec.ValidationError) as error:
            where = ".".join(key for key in keys if isinstance(key, str))
            fix = f" Use one of: {', '.join(map(str, arguments))}." if "Invalid enum" in str(error) else ""
            if isinstance(value, str) and re.match("Expected `(int|float|bool)`", str(error)):
                fix = " Write a value without quotes."
            elif origin is list and isinstance(value, dict):
                fix = f" Write [[{where}]], or put the table in a list."
            raise PolicyError(self.problem(keys, f"`{where}`: {error}.{fix}")) from None

    def _struct(self, table: dict[str, Any], kind: type[msgspec.Struct], keys: Keys) -> Any:
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        for key in table:
            if key not in fields:
                fix = " Move it above the first [table]." if key in self._top else did_you_mean(key, fields)
                raise PolicyError(self.problem((*keys, key), f"`{key}` is not a setting.{fix}"))
        for name, field in fields.items():
            if field.required and name not in table:
                raise ValueError(f"`{name}` is missing")
        return kind(**{key: self._convert(item, fields[key].type, (*keys, key)) for key, item in table.items()})


def _paste_fix(line: str) -> str:
    """A hint about what pasting from a document or a chat left in the line, which is hard to see."""
    if line.lstrip().startswith("```"):
        return " Remove the Markdown fence."
    for character in line.replace("\t", ""):
        if is_hidden(character) or character in "\u2018\u2019\u201c\u201d":
            name = unicodedata.name(character, "a control code").lower()
            return f" The line holds U+{ord(character):04X} ({name}). Type a plain space or quote in its place."
    return ""
