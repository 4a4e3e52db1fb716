"""Finds what could keep a host from running an installed hook, or from giving it all that it needs."""

import json
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stopgo.core.text import decode
from stopgo.hosts.hooks.settings import Scope, settings_path, switch_in

_PROFILE = Path("/Library/Managed Preferences/com.anthropic.claudecode.plist")
_MANAGED_ONLY = ("allowManagedHooksOnly", "allow_managed_hooks_only")


def notes(host: str, scope: Scope) -> Iterator[str]:
    """Warnings about what `install` cannot check."""
    if host == "codex":
        if scope != "managed":
            yield "Codex skips a new or changed hook until you trust it: open /hooks in Codex."
        yield (
            "Use Codex 0.177.3 or later. Older ones, such as 0.147, do not tell a hook a command's `workdir`, "
            "so its relative paths are judged from the wrong folder."
        )
    elif host == "gemini":
        yield "Gemini runs no hook in a folder that you have not trusted."
        yield (
            "On GitHub Actions, Gemini keeps STOPGO_RUN, STOPGO_PRINCIPAL, STOPGO_TASK and STOPGO_SCOPE from hooks. "
            "Set GEMINI_CLI_STOPGO_RUN and so on there."
        )
    elif scope == "managed":
        yield (
            "Claude Code reads only one source of managed settings. Those from the claude.ai console or from a "
            "device profile (MDM) win over this file. /status shows which is in force."
        )


def obstacles(host: str, scope: Scope, path: Path) -> Iterator[str]:
    """Settings in the host's other files that keep the hook in `path` from running."""
    user, project, managed = (settings_path(host, each) for each in ("user", "project", "managed"))
    managed_files = [managed]
    other_files = [user, project]
    if host == "claude-code":
        remote = user.with_name("remote-settings.json")
        managed_files += [remote, *sorted(managed.with_name("managed-settings.d").glob("*.json"))]
        other_files.append(project.with_name("settings.local.json"))
        if scope == "managed" and (overriding := _overriding_source(remote)):
            yield f"Claude Code takes its managed settings from {overriding}, and skips {path}. Put the hooks there."
    elif host == "codex":
        other_files += [each.with_name("config.toml") for each in other_files]
    is_binding = scope == "managed" and host != "gemini"
    for file in dict.fromkeys(managed_files if is_binding else managed_files + other_files):
        settings = _read(file) if file != path else {}
        only = [
            name
            for name in _MANAGED_ONLY
            if settings.get(name) is True and file in managed_files and scope != "managed"
        ]
        if switch := switch_in(settings) or next(iter(only), None):
            yield f"`{switch}` in {file} can keep the hook from running."


def _overriding_source(remote: Path) -> Path | None:
    if settings := _read(remote):
        return None if settings.get("managedSourcesBehavior") == "merge" else remote
    return _PROFILE if sys.platform == "darwin" and _PROFILE.exists() else None


def _read(file: Path) -> dict[str, Any]:
    """A file that cannot be read counts as empty, since `install` does not change these files."""
    try:
        settings = (tomllib.loads if file.suffix == ".toml" else json.loads)(decode(file.read_bytes()))
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}
