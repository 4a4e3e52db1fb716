"""What differs in stopgo.toml, and whether that is plainly neutral or plainly tighter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from stopgo.core.text import brief
from stopgo.office.settings import Contract
from stopgo.policy.compiled import Policy

Effect = Literal["neutral", "tighter", "looser", "not proved"]
Key = tuple[str, ...]


@dataclass(frozen=True)
class Note:
    """A change that is told in words, because no example call shows it."""

    effect: Effect
    text: str


def _lower(old: Any, new: Any) -> bool:
    return new is not None and (old is None or new < old)


def _higher(old: Any, new: Any) -> bool:
    return bool(new > old)


def _fewer(old: Any, new: Any) -> bool:
    return all(each in old for each in new)


_LIMITS = "sandbox.memory_mb sandbox.file_mb sandbox.open_files sandbox.processes sandbox.cpu_seconds"
_LIMITS += " broker.request_mb broker.reply_mb broker.connections brake.max_calls brake.max_denials review.expires"
_GRANTS = "sandbox.read sandbox.write sandbox.pass_env broker.tunnels broker.routes.*.methods broker.routes.*.paths"
_GRANTS += " sandbox.ports"
_CLAIMS = ("observe", "enforce", "require")
_TIGHTER: dict[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(_LIMITS.split(), _lower),
    **dict.fromkeys(_GRANTS.split(), _fewer),
    "overridable": _fewer,
    "sandbox.hide": lambda old, new: _fewer(new, old),
    "broker.routes.*": lambda old, new: new is None,
    "authorizers.*": lambda old, new: old is None,
    "authorizers.*.tools": lambda old, new: _fewer(new, old),
    "authorizers.*.observe": lambda old, new: not new,
    "reviewers.*.quorum": _higher,
    # A group with no members is open to everyone.
    "reviewers.*.members": lambda old, new: bool(new) and _fewer(old, new),
    "require_postgres": _higher,
    "review.audit": _higher,
    "report.claims": lambda old, new: _CLAIMS.index(new) > _CLAIMS.index(old),
    "principals.*.on_behalf_of": lambda old, new: old is None,
}
_NEUTRAL = ("handbook", "measures", "extends", "drop", "enforce")
"""What `extends`, `drop` and `enforce` do shows in the merged rules and settings, which are compared."""
_UNORDERED = ("roles", "members", "methods", "paths", "pass_env", "hide", "groups", "audit_tools", "overridable")
_NO_CONTRACT = msgspec.to_builtins(Contract())
_SECRET = {"env", "headers", "secret", "url", "command", "client_secret", "proxy", "token_command"}


def setting_changes(old: Policy, new: Policy) -> Iterator[Note]:
    before, after = _settings_of(old), _settings_of(new)
    for key, was, now in _differences((), before, after):
        if key[0] == "principals" and (len(key) == 2 or key[2] == "roles"):
            continue  # The proof covers these.
        if key[0] == "task" and None in (was, now) and not (old.source.declared.routes or new.source.declared.routes):
            continue  # The proof covers a task value that is added or removed, unless a route may read it.
        is_tighter = any(_matches(pattern, key) and test(was, now) for pattern, test in _TIGHTER.items())
        is_neutral = key[0] in _NEUTRAL or key == ("review", "wait")
        effect: Effect = "not proved"
        if is_neutral:
            effect = "neutral"
        elif key == ("observe",):
            effect = "looser" if now else "tighter"
        elif is_tighter:
            effect = "tighter"
        yield Note(effect, f"In stopgo.toml, `{'.'.join(key)}` {_describe(key, was, now)}.")
    shared = old.config.tools.keys() & new.config.tools.keys()
    # Of two patterns of one length, the later wins.
    orders = [
        sorted((name for name in each.config.tools if name in shared and "*" in name), key=len) for each in (old, new)
    ]
    if orders[0] != orders[1]:
        yield Note("not proved", "In stopgo.toml, the patterns under `tools` are in another order.")


def _settings_of(policy: Policy) -> Any:
    """A pack's folder is given by its name, since a snapshot of it lies elsewhere than the installed one."""
    settings = msgspec.to_builtins(policy.config)
    for record in settings["records"].values():  # A contract is shown with only the settings that it gives.
        record["contract"] = [
            {key: value for key, value in each.items() if value != _NO_CONTRACT[key]} for each in record["contract"]
        ]
    for pack in (layer for layer in policy.source.folder.bases if layer.pack):
        inside = f"{pack.path}/"
        settings["handbook"]["files"] = [name.replace(inside, pack.prefix) for name in settings["handbook"]["files"]]
        for server in settings["servers"].values():
            server["cwd"] = server["cwd"].replace(inside, pack.prefix)
    return settings


def _differences(key: Key, old: Any, new: Any) -> Iterator[tuple[Key, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in sorted({*old, *new}):
            yield from _differences((*key, name), old.get(name), new.get(name))
    elif key[-1] in _UNORDERED and isinstance(old, list) and isinstance(new, list):
        if set(map(repr, old)) != set(map(repr, new)):
            yield key, old, new
    elif repr(old) != repr(new):  # To Python, 1 equals true.
        yield key, old, new


def _matches(pattern: str, key: Key) -> bool:
    parts = pattern.split(".")
    return len(parts) == len(key) and all(part in ("*", name) for part, name in zip(parts, key, strict=True))


def _describe(key: Key, old: Any, new: Any) -> str:
    """The diff may be posted in public, so a value that could be a credential is not quoted."""
    if _SECRET.intersection(key) or isinstance(old, dict) or isinstance(new, dict):
        if old is None:
            return "was added"
        return "was removed" if new is None else "has changed"
    was, now = ("not set" if each is None else brief(each, 200) for each in (old, new))
    return f"was {was}, and is {now}"
