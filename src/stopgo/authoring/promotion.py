"""Edits a policy so that observed rules bind. It changes no file of a base, and keeps every comment."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import tomlkit

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.rules import Rule
from stopgo.policy.cedar_text import tokens_of
from stopgo.policy.folder import CONFIG
from stopgo.policy.layers.settings import MergedToml
from stopgo.policy.observing import declarations_of, is_named
from stopgo.policy.source import Source, read_source
from stopgo.policy.toml import Keys


def rules_named(source: Source, names: Sequence[str]) -> list[Rule]:
    forbids = [rule for rule in source.rules if rule.forbids]
    for name in names:
        if name.startswith("stopgo:"):
            raise StopgoError(f"`{name}` is a reason of stopgo's own. It binds again once observing ends: use --all.")
        if not any(is_named(rule, name) for rule in forbids):
            fix = did_you_mean(name, [rule.id for rule in forbids])
            raise StopgoError(f"There is no forbid rule or declaration `{name}`.{fix}")
    return [rule for rule in forbids if any(is_named(rule, name) for name in names)]


def edits_for(source: Source, rules: Sequence[Rule], *, ends_observing: bool) -> dict[str, str]:
    """The new text of each file that must change for these observed rules to bind."""
    folder = source.folder
    marked = [rule for rule in rules if "observe" in rule.tree.get("annotations", {})]
    own = [rule for rule in rules if not folder.layer_of(rule.file).prefix]
    in_cedar = [rule for rule in marked if rule in own and not rule.is_declared]
    texts = {CONFIG: folder.text(CONFIG)}
    for rule in sorted(in_cedar, key=lambda rule: -rule.line):  # From the end, so that the lines above stay put.
        texts[rule.file] = _without_annotation(texts.get(rule.file) or folder.text(rule.file), rule)
    settings = tomlkit.parse(texts[CONFIG])
    unmarked = [*in_cedar, *_unmark_declarations(source, settings, marked)]
    if ends_observing and source.config.observe:
        _switch_off(settings)
    if source.config.observe and not ends_observing:
        to_list = list(rules)
    else:
        to_list = [rule for rule in rules if rule not in unmarked and (rule in marked or rule not in own)]
    texts[CONFIG] = _with_listed(settings, to_list)
    return {name: text for name, text in texts.items() if text != folder.text(name)}


def write_edits(source: Source, edits: Mapping[str, str], promoted: int, check: Callable[[Source], object]) -> None:
    """Write the files. If the policy then fails `check`, or not just `promoted` more rules bind, put them back."""
    folder = source.folder
    written = []
    try:
        for name, text in edits.items():
            with folder.path_of(name).open("wb") as file:
                written.append(name)
                file.write(text.replace("\n", "\r\n" if b"\r\n" in folder.files[name] else "\n").encode())
        edited = read_source(folder.path)
        check(edited)
        if _count_observed(edited) != _count_observed(source) - promoted:
            raise StopgoError("It did not enforce exactly these rules. Make the change by hand.")
    except BaseException as error:
        for name in written:
            folder.path_of(name).write_bytes(folder.files[name])
        if isinstance(error, StopgoError | OSError):
            raise StopgoError(f"The edit was undone, and the policy is as it was.\n{error}") from None
        raise


def _count_observed(source: Source) -> int:
    return sum(rule.observed for rule in source.rules)


def _without_annotation(text: str, rule: Rule) -> str:
    line_start = sum(len(line) + 1 for line in text.split("\n")[: rule.line - 1])
    offset = text.index(rule.text, line_start)
    tokens = tokens_of(rule.text)
    first = next(at for at, pair in enumerate(pairwise(tokens)) if (pair[0].text, pair[1].text) == ("@", "observe"))
    last = tokens[first + 4] if tokens[first + 2].text == "(" else tokens[first + 1]
    before = text[: offset + tokens[first].start]
    after = text[offset + last.start + len(last.text) :].lstrip(" \t")
    if not after.startswith("\n"):
        return before + after
    before = before.rstrip(" \t")
    is_alone = before.endswith("\n") or not before
    return before + (after.partition("\n")[2] if is_alone else after)


def _unmark_declarations(source: Source, settings: Any, marked: Sequence[Rule]) -> list[Rule]:
    """Remove `observe` from each own declaration all of whose observed rules are to bind, and return those rules."""
    declared = declarations_of(source.config, source.toml)
    unmarked: list[Rule] = []
    for keys in dict.fromkeys(declared[rule.id] for rule in marked if rule.is_declared):
        siblings = [rule for rule in source.rules if rule.observed and declared.get(rule.id) == keys]
        own_keys: Keys | None = source.toml.only_own(keys) if isinstance(source.toml, MergedToml) else keys
        if own_keys and all(rule in marked for rule in siblings):
            table = settings
            for key in own_keys:
                table = table[key]
            _switch_off(table)
            unmarked += siblings
    return unmarked


def _switch_off(table: Any) -> None:
    """A line that has a comment stays, with the value false."""
    has_comment = re.search(r"""(?m)^[^#\n]*\bobserve["']?\s*=\s*true[ \t,]*#""", tomlkit.dumps(table))
    if has_comment:
        table["observe"] = False
    else:
        del table["observe"]


def _with_listed(settings: Any, rules: Sequence[Rule]) -> str:
    """The text of the settings, with the rules added to `enforce`."""
    for rule in rules:
        if "id" not in rule.tree.get("annotations", {}):
            raise StopgoError(f"The rule at {rule.id} has no @id, and `enforce` needs one. Add it.")
    ids = [rule.id for rule in rules]
    if "enforce" in settings:
        settings["enforce"].extend(ids)
    text: str = tomlkit.dumps(settings)
    if "enforce" in settings or not ids:
        return text
    # tomlkit would put a new key between the first table and the comment above it.
    line = f"enforce = {json.dumps(ids, ensure_ascii=False)}\n"
    beside = re.search(r"(?m)^observe\s*=.*\n", text) if "observe" in settings else None
    position = beside.end() if beside else 0
    return text[:position] + line + text[position:]
