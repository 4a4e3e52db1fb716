"""Which settings a layer may give. Each layer is checked against every layer that does not itself extend it.

So two bases of one policy are checked against each other, and their order in `extends` cannot lift anything.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from stopgo.core.reviewers import DEFAULT_GROUP
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.policy.layers.marks import Key, covers, fits, spell, split
from stopgo.policy.layers.settings import LayerSettings, is_contract, is_field, leaves, merge, value_at
from stopgo.policy.problems import Problem
from stopgo.policy.tools import DEFAULT_SERVER

_NAMES = (
    "timezone",
    "servers",
    "handbook.files",
    "handbook.quote",
    "records.*.table",
    "records.*.sheet",
    "records.*.key",
    "records.*.fields.*.column",
    "records.*.fields.*.path",
)
"""Settings that say where something is. Any layer may rebind them, and also any `cite`."""

_CLOSED = (
    "reviewers.*",
    "principals.*",
    "lookups.*",
    "authorizers.*",
    "notify.*",
    "forms.*",
    "signoffs.*",
    "holds.*",
    "recipients.*",
    "actions.*",
    "procedures.*",
    "records.*.fields.*",
    "tools.*.*",
    "directory.groups.*",
    "calendar",
)
"""Tables that take no new key once a base has them, since the base relies on the defaults of the keys it left out."""

_RECORD_KEYS = ("optional", "repeats", "pattern", "items", "skip")
"""Keys that can hide a base's record from its rules: an absent table, a repeated key, a key that text does not name."""
_COMPUTED_FIELD_KEYS = ("collect", "total", "count", "after")
_PROVENANCE_KEYS = ("trusted", "confidential", "destination", "target", "file")

_GRANTS = ("former_names", "sandbox", "broker", "review.expires", "report.claims", "report.max_returns", "report.tool")
"""Settings that can loosen a base even though it does not mention them."""
_ONLY_TIGHTEN = ("sandbox.hide", "sandbox.cpu_seconds", "tools.*.confidential", "tools.*.destination", "tools.*.target")
_READ_LESS = ("harmless", "guess", "sets_up_shell", "valued", "runs", "runs_known", "script_flags", "package_flags")
"""The keys of a program that can keep one of its effects from being seen."""
_STRICT_TOOL_VALUES = (("read_only", False), ("trusted", False), ("staged", True))


def check_settings(layers: Sequence[LayerSettings]) -> Iterator[Problem]:
    for settings in layers[:-1]:
        base = _Base(settings, layers)
        for layer in layers:
            if layer is not settings and not settings.extends(layer):
                yield from base.check(layer)


class _Base:
    """One base, against which the other layers are checked."""

    def __init__(self, settings: LayerSettings, layers: Sequence[LayerSettings]) -> None:
        self._settings = settings
        self._own = dict(leaves(settings.table))
        self._whole = merge([each for each in layers if each is settings or settings.extends(each)])
        """What the base has when it is used alone, with all that it inherits."""
        self._values = dict(leaves(self._whole))

    def check(self, layer: LayerSettings) -> Iterator[Problem]:
        base = self._settings
        for dropped in map(split, layer.drop):
            lost = [key for key in self._own if dropped and key[: len(dropped)] == dropped]
            if not all(covers(base.overridable, key) for key in lost):
                yield layer.toml.problem(("drop",), base.refusal(f"This drops `{spell(dropped)}`.", spell(dropped)))
        for key, value in leaves(layer.table):
            if repr(self._values.get(key)) == repr(value):  # To Python, 1 equals true.
                continue
            if not covers(base.overridable, key) and (what := self._objection(key, value)):
                yield layer.toml.problem(key, base.refusal(what, spell(key)))

    def _objection(self, key: Key, value: Any) -> str | None:
        name = spell(key)
        if key[0] == "servers" and key[2:] in (("command",), ("url",)) and (*key[:2], "builtin") in self._own:
            return f"`{name}` replaces a built-in server, whose changes are judged before they are real."
        is_computed = is_field(key[:4]) and any((*key[:4], each) in self._own for each in _COMPUTED_FIELD_KEYS)
        if is_computed and key not in self._values:
            return f"`{name}` is a new key in a field that the base computes."
        if covers(_NAMES, key) or _is_cite(key) or (is_contract(key) and isinstance(value, list)):
            return None
        if value == {} and isinstance(value_at(self._whole, key), dict):
            return None
        if self._has(key) or any(self._own.get(key[:length], {}) != {} for length in range(1, len(key))):
            return f"This changes `{name}`."
        if key in self._values:
            return None  # The base only inherits it. The layer that set it decides.
        if key[0] == "procedures" and key[2:3] == ("steps",) and len(key) > 4 and not self._has(key[:4]):
            return None  # A new step only asks for more.
        for pattern in _CLOSED:
            table = key[: len(split(pattern))]
            if covers([pattern], key) and self._has(table):
                return f"`{name}` is a new key in the base's `{spell(table)}`."
        if key[0] == "tools":
            return self._tool_objection(key, value)
        return f"`{name}` can loosen the base's rules." if self._loosens(key, value) else None

    def _has(self, table: Key) -> bool:
        return any(key[: len(table)] == table for key in self._own)

    def _is_mapped(self, pattern: str) -> bool:
        """Whether it can name a tool of a server for which the base has a ready mapping, which brings settings."""
        servers = [key[1] for key in self._own if key[0] == "mappings" and len(key) == 2]
        return any(server == DEFAULT_SERVER or _overlap(pattern, f"{server}__*") for server in servers)

    def _tool_objection(self, key: Key, value: Any) -> str | None:
        if len(key) < 3:
            return None
        _, pattern, setting = key[:3]
        for other in self._own:
            is_rival = other[0] == "tools" and other[2:3] == (setting,) and _can_win(pattern, other[1])
            if is_rival and not covers(self._settings.overridable, other):
                return f"`{spell(key)}` would win over the base's `{spell(other[:3])}`."
        if self._is_mapped(pattern):
            return f"`{spell(key)}` would win over the base's ready mapping."
        if covers(_ONLY_TIGHTEN, key) or (setting, value) in _STRICT_TOOL_VALUES:
            return None
        if setting == "shell" and not any(fits(pattern, tool) for tool in HOST_TOOLS):
            return None
        return f"`{spell(key)}` can loosen the base's rules."

    def _loosens(self, key: Key, value: Any) -> bool:
        if key[0] == "principals":
            # A new principal would escape every forbid that is scoped to a role.
            return self._has(("principals",)) and value_at(self._whole, key[:2]) is None
        if key[0] == "reviewers" and len(key) > 1 and value_at(self._whole, key[:2]) is None:
            return self._has(("reviewers",)) and self._adds_reviewer(key, value)
        if key[0] == "jwt":
            return True  # A provider can name any principal.
        if key[0] == "sign_in":
            # A provider can vouch for any name that the base lists.
            return self._has(("reviewers",)) or self._has(("sign_in",))
        if key[0] == "notify" and key[2:3] == ("users",):
            # It would let a Slack account decide as one of the base's reviewers.
            return self._has(("reviewers",))
        if key[0] == "records" and len(key) == 3:
            return key[2] in _RECORD_KEYS and self._has(key[:2])
        if key[0] == "lookups" and key[2:3] in (("not_found",), ("side_effect",)) and self._is_mapped(key[1]):
            return True
        if key[0] == "lookups" and len(key) > 1 and value_at(self._whole, key[:2]) is None:
            # A lookup counts as a read. That matters to provenance, and to the audit of calls that write.
            labels = any(each[0] == "tools" and each[2:3] and each[2] in _PROVENANCE_KEYS for each in self._own)
            return labels or ("review", "audit") in self._own
        if key[:2] == ("coding", "programs"):
            return len(key) > 3 and key[3] in _READ_LESS
        if key[0] == "directory":
            return self._has(("directory",)) and key[1:2] != ("groups",)
        if key in (("review", "audit_tools"), ("review", "audit_group")):
            return ("review", "audit") in self._own
        return covers(_GRANTS, key) and not covers(_ONLY_TIGHTEN, key)

    def _adds_reviewer(self, key: Key, value: Any) -> bool:
        """A group with no members, and the default group, stand for everyone whom any group lists."""
        groups = {DEFAULT_GROUP: {}} | self._whole["reviewers"]
        kinds = ("members", "provider_groups")
        members = [
            [(kind, name) for kind in kinds for name in value_at(each, (kind,)) or []] for each in groups.values()
        ]
        everyone = [member for each in members for member in each]
        if not everyone:
            return False
        if key[1] == DEFAULT_GROUP:
            return True
        if len(key) != 3 or key[2] not in kinds:
            return False
        return not all(members) and any((key[2], name) not in everyone for name in value)


def _is_cite(key: Key) -> bool:
    """Only the `cite` of a declaration counts. Elsewhere it may be the name of a tool, a variable or a field."""
    if len(key) == 5 and key[::2] == ("procedures", "steps", "cite"):
        return True
    return (
        len(key) == 3
        and key[2] == "cite"
        and key[0] in ("forms", "signoffs", "holds", "recipients", "procedures", "measures")
    )


def _can_win(pattern: str, other: str) -> bool:
    """Whether some tool could match both patterns, and take its setting from the first."""
    is_as_specific = "*" not in pattern or ("*" in other and len(pattern) >= len(other))
    return is_as_specific and _overlap(pattern, other)


def _overlap(pattern: str, other: str) -> bool:
    """Whether some tool could match both. `other` holds a `*` if `pattern` does."""
    if "*" not in pattern:
        return fits(other, pattern)
    start, *_, end = pattern.split("*")
    other_start, *_, other_end = other.split("*")
    same_start = start.startswith(other_start) or other_start.startswith(start)
    return same_start and (end.endswith(other_end) or other_end.endswith(end))
