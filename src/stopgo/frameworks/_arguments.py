"""Converts a framework's validated arguments back to the JSON form that the rules were checked against."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from stopgo.core import jsonio
from stopgo.core.plain import plain


def judged(value: Any) -> Any:
    """JSON values, with each field under its alias. No serialiser of the tool's can hide or change one."""
    if isinstance(value, RootModel):
        return judged(value.root)
    if isinstance(value, BaseModel):
        return judged(aliased(dict(value), type(value).model_fields))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        values = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return judged(aliased(values, getattr(value, "__pydantic_fields__", {})))
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else str(plain(key)): judged(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [judged(item) for item in value]
    if hasattr(value, "get_secret_value"):
        return judged(value.get_secret_value())
    try:
        return plain(value)
    except jsonio.BadJson:
        if hasattr(value, "__next__"):  # Reading an iterator would use it up before the tool runs.
            raise
        return plain(to_jsonable_python(value))  # A URL, an address, a time of day.


def aliased(values: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """The values under their aliases, by pydantic's or pydantic-core's `fields`. Any other name would look absent."""
    return {_alias(fields.get(name)) or name: value for name, value in values.items()}


def _alias(field: Any) -> str | None:
    alias = field.get("validation_alias") if isinstance(field, dict) else getattr(field, "validation_alias", None)
    for choice in alias if isinstance(alias, list) else getattr(alias, "choices", [alias]):
        path = choice if isinstance(choice, list) else getattr(choice, "path", [choice])
        if len(path) == 1 and isinstance(path[0], str):
            return path[0]
    return None


def problem_in(error: Exception) -> str:
    """Why arguments did not validate. Values are left out, since one may be injected context."""
    errors = getattr(error, "errors", None)
    if not callable(errors):
        return str(error)[:500] or type(error).__name__
    return "; ".join(f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}" for each in errors()[:5])
