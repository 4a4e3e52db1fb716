"""Guesses from its name what an unmapped tool does to the paths that it is given."""

from enum import Flag, auto

from stopgo.coding.calls.arguments import FILE_WORDS, FOLDER_WORDS, Arguments, words


class Effect(Flag):
    """What may happen to a path."""

    LIST = auto()
    READ = auto()
    SEARCH = auto()
    """Reading a folder with all that is in it."""
    WRITE = auto()
    MKDIR = auto()
    DELETE = auto()
    MOVE = auto()
    COPY = auto()


CHANGES = Effect.WRITE | Effect.MKDIR | Effect.DELETE | Effect.MOVE | Effect.COPY
_VERBS = {
    verb: effect
    for effect, verbs in {
        Effect.LIST: "list ls stat exist glob",
        Effect.READ: "read get view show load cat head tail preview inspect describe parse diff compare",
        Effect.SEARCH: "search grep find upload send attach share",
        Effect.WRITE: "write edit create make save update append insert replace put set patch apply modify overwrite "
        "touch chmod download export add",
        Effect.MKDIR: "mkdir",
        Effect.DELETE: "delete del remove rm rmdir unlink trash erase purge destroy wipe clean clear",
        Effect.MOVE: "move mv rename",
        Effect.COPY: "copy cp duplicate link symlink",
    }.items()
    for verb in verbs.split()
}
_OF_FILES = FILE_WORDS | FOLDER_WORDS | {"text", "content", "line", "block", "str", "multiple", "in", "to", "or", "new"}
_JOINS = {"and", "then", "to", "into", "as"}
_SELECTORS = ("action", "operation", "op", "command", "mode", "type")

FILESYSTEM_SERVER = {
    "read_file": Effect.READ,
    "read_text_file": Effect.READ,
    "read_media_file": Effect.READ,
    "read_multiple_files": Effect.READ,
    "write_file": Effect.WRITE,
    "edit_file": Effect.WRITE,
    "create_directory": Effect.MKDIR,
    "move_file": Effect.MOVE,
    "list_directory": Effect.LIST,
    "list_directory_with_sizes": Effect.LIST,
    "directory_tree": Effect.LIST,
    "search_files": Effect.LIST,
    "get_file_info": Effect.LIST,
}
"""The tools of MCP's reference filesystem server."""
FILESYSTEM_PATHS = frozenset({"path", "paths", "source", "destination"})
_FILESYSTEM_OPTIONS = {"head", "tail", "content", "edits", "dryRun", "sortBy", "pattern", "excludePatterns"}
_FILESYSTEM_ARGUMENTS = FILESYSTEM_PATHS | _FILESYSTEM_OPTIONS


def own_name(tool: str) -> str:
    """The tool's name without its server's prefix, which says nothing about what this one tool does."""
    return tool.rpartition("__")[2]


def is_about_files(tool: str) -> bool:
    parts = set(words(tool))
    return bool(parts & (FILE_WORDS | FOLDER_WORDS) or _of_verbs(parts) & (Effect.MOVE | Effect.COPY))


def effect_of(tool: str, arguments: Arguments, read_only: bool | None) -> Effect:
    """What the tool may do. If its name is not fully understood, assume that it does more, never less."""
    name = own_name(tool)
    if name in FILESYSTEM_SERVER and arguments.keys() <= _FILESYSTEM_ARGUMENTS:
        return FILESYSTEM_SERVER[name]
    if name.startswith("str_replace_") and arguments.get("command") == "view":  # Anthropic's text editor.
        return Effect.READ
    parts = set(words(name))
    effect = _of_verbs(parts)
    if not effect:
        effect = Effect.SEARCH if read_only else Effect.SEARCH | Effect.WRITE
    elif not parts <= _OF_FILES | _VERBS.keys():
        effect |= Effect.READ  # As `create_gist` and `list_symbols` do.
    if not effect & CHANGES and (read_only is False or (read_only is None and parts & _JOINS)):
        effect |= Effect.WRITE
    if effect & Effect.READ and parts & FOLDER_WORDS:
        effect |= Effect.SEARCH
    return effect


def selected(arguments: Arguments) -> Effect:
    """What an argument such as `action` asks for. The tool may ignore it, so it only adds to the tool's own effect."""
    chosen = (value for key in _SELECTORS if isinstance(value := arguments.get(key), str) and value.isidentifier())
    return _of_verbs({word for value in chosen for word in words(value)})


def _of_verbs(parts: set[str]) -> Effect:
    effect = Effect(0)
    for part in parts & _VERBS.keys():
        effect |= _VERBS[part]
    return effect
