"""The coding hosts' own tools. No server lists them, so their names and arguments stand here."""

from typing import Any

_ARGUMENTS = {
    # Claude Code. Codex has Bash too.
    "Bash": "command description timeout run_in_background dangerouslyDisableSandbox workdir",
    "Monitor": "command description",
    "PowerShell": "command description",
    "Read": "file_path offset limit pages",
    "Write": "file_path content",
    "Edit": "file_path old_string new_string replace_all",
    "MultiEdit": "file_path edits",
    "NotebookEdit": "notebook_path new_source cell_id cell_type edit_mode",
    "Glob": "pattern path",
    "Grep": "pattern path glob type output_mode",
    "WebFetch": "url prompt",
    "WebSearch": "query allowed_domains blocked_domains",
    "Agent": "prompt description subagent_type model",
    "Skill": "skill args",
    "TodoWrite": "todos",
    # Codex
    "apply_patch": "command",
    "view_image": "path",
    # Gemini CLI
    "run_shell_command": "command description dir_path is_background",
    "read_file": "file_path",
    "read_many_files": "include exclude",
    "write_file": "file_path content",
    "replace": "file_path old_string new_string instruction",
    "list_directory": "dir_path",
    "glob": "pattern dir_path",
    "grep_search": "pattern dir_path include_pattern",
    "google_web_search": "query",
    "web_fetch": "prompt url",
}

HOST_TOOLS: dict[str, Any] = {
    name: {"type": "object", "properties": {argument: {} for argument in arguments.split()}}
    for name, arguments in _ARGUMENTS.items()
}
SHELL_TOOLS = ("Bash", "Monitor", "PowerShell", "run_shell_command")
