"""Adds stopgo's hooks to a host's settings file, or removes them, and keeps everything else."""

import json
import os
import re
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.hosts.hooks.answers import BEFORE_EVENTS
from stopgo.hosts.hooks.relay import BLOCKS

Scope = Literal["user", "project", "managed"]
MARK = "stopgo/hosts/hooks/client.py"
"""Tells our hooks from others, whichever installation wrote them."""
_BEGIN, _END = "# Begin stopgo hooks\n", "# End stopgo hooks\n"
# Without this, an interpreter that has gone exits 127, and every host then runs the call.
_CANNOT_RUN = "echo 'stopgo: deny. The hook could not be run. Run `stopgo install` again.' >&2"
_OR_BLOCK = f" || {{ [ $? = {BLOCKS} ] || {_CANNOT_RUN}; exit 2; }}"
# Gemini takes any status above 1 as a block, even of a prompt or a final message.
_OR_WARN = f" || {{ [ $? = {BLOCKS} ] && exit 2; exit 1; }}"


@dataclass(frozen=True)
class Host:
    """A coding host's hook events, and where it keeps its settings. `variable` can move the user's folder."""

    events: tuple[str, ...]
    folder: str
    file: str
    variable: str
    managed: tuple[str, str]
    """The path of the managed settings on Linux, and on macOS."""


HOSTS = {
    "claude-code": Host(
        (
            "PreToolUse",
            "PreSkillShellCommand",
            "PostToolUse",
            "PostToolUseFailure",
            "UserPromptSubmit",
            "Stop",
            "SubagentStop",
        ),
        folder=".claude",
        file="settings.json",
        variable="CLAUDE_CONFIG_DIR",
        managed=(
            "/etc/claude-code/managed-settings.json",
            "/Library/Application Support/ClaudeCode/managed-settings.json",
        ),
    ),
    "codex": Host(
        ("PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop", "SubagentStop"),
        folder=".codex",
        file="hooks.json",
        variable="CODEX_HOME",
        managed=("/etc/codex/requirements.toml", "/etc/codex/requirements.toml"),
    ),
    "gemini": Host(
        ("BeforeTool", "AfterTool", "BeforeAgent", "AfterAgent"),
        folder=".gemini",
        file="settings.json",
        variable="GEMINI_CLI_HOME",
        managed=("/etc/gemini-cli/settings.json", "/Library/Application Support/GeminiCli/settings.json"),
    ),
}


def settings_path(name: str, scope: Scope) -> Path:
    host = HOSTS[name]
    if scope == "managed":
        moved = os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") if name == "gemini" else None
        on_linux, on_macos = host.managed
        return Path(moved or (on_macos if sys.platform == "darwin" else on_linux)).absolute()
    if scope == "project":
        return Path.cwd() / host.folder / host.file
    moved = os.environ.get(host.variable)
    if moved and name != "gemini":  # Gemini's variable stands for the home, and the others' for the folder in it.
        return Path(moved).absolute() / host.file
    return Path(moved or Path.home()).absolute() / host.folder / host.file


def handlers(name: str, command: str, timeout: int) -> dict[str, dict[str, Any]]:
    """Our handler for each event."""
    found = {}
    for event in HOSTS[name].events:
        decides = event in BEFORE_EVENTS
        handler = {"type": "command", "command": command + (_OR_BLOCK if decides else _OR_WARN), "timeout": timeout}
        if name == "gemini":
            handler |= {"name": "stopgo", "timeout": timeout * 1000}
        elif decides:
            handler["onFailure"] = "block"
        found[event] = handler
    return found


def merged(path: Path, text: str, ours: dict[str, dict[str, Any]]) -> str:
    """The file's text with `ours` as its only stopgo hooks. With none, this uninstalls."""
    if path.suffix == ".toml":
        return _merged_toml(path, text, ours)
    settings = _read_json(path, text)
    hooks = {event: _without_ours(groups) for event, groups in settings.get("hooks", {}).items()}
    if not ours and hooks == settings.get("hooks", {}):
        return text
    for event, handler in ours.items():
        if not isinstance(hooks.setdefault(event, []), list):
            raise StopgoError(f"{path}: `hooks.{event}` is not a list. Fix it, then install again.")
        hooks[event].append({"hooks": [handler]})
    was_empty = [event for event, groups in settings.get("hooks", {}).items() if not groups]
    settings["hooks"] = {event: groups for event, groups in hooks.items() if groups or event in was_empty}
    if not settings["hooks"]:
        del settings["hooks"]
    indent = re.search(r"\n([ \t]+)\S", text)
    return json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def switches_off(path: Path, text: str) -> str | None:
    """A setting in the same file that keeps our hooks from running."""
    return switch_in(tomllib.loads(text) if path.suffix == ".toml" else _read_json(path, text))


def switch_in(settings: dict[str, Any]) -> str | None:
    config, features = (_table(settings, key) for key in ("hooksConfig", "features"))
    switches = {
        "disableAllHooks": settings.get("disableAllHooks") is True,
        "hooksConfig.enabled": config.get("enabled") is False,
        "hooksConfig.disabled": "stopgo" in str(config.get("disabled")),
        "features.hooks": features.get("hooks") is False,
    }
    return next((name for name, is_off in switches.items() if is_off), None)


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def open_to_others(path: Path) -> Path | None:
    """The file, or a folder above it, if someone besides root could change it. Gemini skips such managed settings."""
    present = (each for each in (path, *path.parents) if each.exists())
    return next((each for each in present if each.stat().st_uid != 0 or each.stat().st_mode & 0o022), None)


def _read_json(path: Path, text: str) -> dict[str, Any]:
    try:
        # Parse strictly first, since writing the file back would drop a duplicate key.
        jsonio.loads(text.strip() or "{}")
    except jsonio.BadJson as error:
        fix = "Fix it, or remove its comments, which would be lost"
        raise StopgoError(f"{path} cannot be merged: {error}. {fix}. Nothing was changed.") from None
    settings = json.loads(text.strip() or "{}")
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks", {}), dict):
        raise StopgoError(f"{path} must hold an object, and its `hooks` must be one. Nothing was changed.")
    return settings


def _without_ours(groups: Any) -> Any:
    if not isinstance(groups, list):
        return groups
    kept = []
    for group in groups:
        listed = group.get("hooks") if isinstance(group, dict) else None
        others = [each for each in listed if MARK not in str(each)] if isinstance(listed, list) else listed
        if others == listed:
            kept.append(group)
        elif others:
            kept.append({**group, "hooks": others})
    return kept


def _merged_toml(path: Path, text: str, ours: dict[str, dict[str, Any]]) -> str:
    """Our hooks are one marked block at the end of the file, so that the rest keeps its comments."""
    rest = re.sub(f"(?s){_BEGIN}.*?{_END}", "", text)
    try:
        lines = [] if "features" in tomllib.loads(rest) else ["[features]", "hooks = true"]
        for event, handler in ours.items():
            lines += [f"[[hooks.{event}]]", f"[[hooks.{event}.hooks]]"]
            lines += [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in handler.items()]
        block = _BEGIN + "\n".join(lines) + "\n" + _END if ours else ""
        if block and rest and not rest.endswith("\n"):
            rest += "\n"
        result = rest + block
        tomllib.loads(result)
    except tomllib.TOMLDecodeError as error:
        raise StopgoError(f"{path} cannot be merged: {error}. Nothing was changed.") from None
    return result
