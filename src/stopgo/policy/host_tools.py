"""The coding hosts' own tools. No server lists them, so their names and arguments are listed here."""

from typing import Any

_ARGUMENTS = {
    # Claude Code. Codex has Bash too.
    "Bash": "command description timeout run_in_background dangerouslyDisableSandbox workdir",
    "Monitor": "command description ws",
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
    "LSP": "operation filePath line character",
    "Artifact": "action file_path file_paths out_dir url title",
    "Projects": "method path local_path content query",
    "Workflow": "script scriptPath name args",
    "ExitWorktree": "action discard_changes",
    "ReadMcpResourceTool": "server uri",
    # Codex. Gemini CLI has read_mcp_resource too.
    "read_mcp_resource": "server uri",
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
    "search_file_content": "pattern dir_path include",
    "google_web_search": "query",
    "web_fetch": "prompt url",
}

HOST_TOOLS: dict[str, Any] = {
    name: {"type": "object", "properties": {argument: {} for argument in arguments.split()}}
    for name, arguments in _ARGUMENTS.items()
}
SHELL_TOOLS = ("Bash", "Monitor", "PowerShell", "run_shell_command")
RESOURCE_TOOLS = ("ReadMcpResourceTool", "read_mcp_resource")
OPENS_NO_FILE = (
    "WebSearch", "Agent", "Skill", "TodoWrite", "ReportFindings", "AskUserQuestion", "ExitPlanMode", "EnterWorktree",
    "ProposeSkills", "TaskCreate", "TaskUpdate", "ReadMcpResourceDirTool", "RemoteTrigger",
    "update_plan", "request_permissions", "request_user_input",
    "google_web_search", "get_internal_docs", "exit_plan_mode", "ask_user", "write_todos",
)  # fmt: skip
"""These can name a file or a command, and neither open nor run it."""
