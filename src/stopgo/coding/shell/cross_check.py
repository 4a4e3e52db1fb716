"""Checks our parse against tree-sitter-bash's, so that a bug in our parser cannot hide a command.

tree-sitter-bash is not the main parser, since it misreads some valid lines without an error. It takes `d` for an
argument in "a | b | c<newline>d e > f", ends a heredoc at an indented delimiter, and misses backticks in heredocs.
"""

import dataclasses
import re
from collections.abc import Sequence
from functools import cache

import tree_sitter
import tree_sitter_bash

from stopgo.coding.shell.syntax import Node, Simple, Text

_PLAIN_NAME = re.compile(rb"[\w./-]+")
_KEYWORDS = {"time", "coproc"}
"""Bash's own words, which that grammar takes for programs."""


def overlooked(text: str, statements: Sequence[Node]) -> set[str]:
    """The programs that tree-sitter-bash finds in the text, and that `statements` lack."""
    root = tree_sitter.Parser(_language()).parse(text.encode(errors="surrogatepass")).root_node
    if root.has_error:
        return set()
    theirs = set()
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type == "heredoc_redirect":
            return set()  # It may have ended the heredoc too early, and taken the rest for commands.
        waiting += node.named_children
        if node.type == "command_name" and node.text and _PLAIN_NAME.fullmatch(node.text):
            theirs.add(node.text.decode())
    return theirs - _KEYWORDS - _programs(statements)


def _programs(statements: Sequence[Node]) -> set[str]:
    found: set[str] = set()
    waiting: list[object] = list(statements)
    while waiting:
        item = waiting.pop()
        if isinstance(item, Simple) and item.words:
            found.add("".join(part.text for part in item.words[0] if isinstance(part, Text)))
        if isinstance(item, list | tuple):
            waiting += item
        elif dataclasses.is_dataclass(item):
            waiting += vars(item).values()
    return found


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())
