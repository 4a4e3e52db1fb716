"""Splits SQL text into statements, with comments removed and strings made harmless, before sqlglot sees it.

A statement can hide wherever a parser and a database disagree on the end of a string or a comment. So this follows each
database's own rules, and refuses text whose meaning depends on a server's settings.
"""

import re

from stopgo.core.errors import Unclear

MAX_CHARACTERS = 100_000
MAX_STATEMENTS = 100
MAX_NESTING = 20
MAX_NAME_BYTES = 63
"""PostgreSQL cuts a longer name short, so it would name something else."""

_WORD = r"[A-Za-z0-9_\x80-\U0010ffff][A-Za-z0-9_$\x80-\U0010ffff]*+"
_SINGLE = r"'(?:[^']|'')*+'"
_DOUBLE = r'"(?:[^"]|"")*+"'
_BACKTICKS = r"`(?:[^`]|``)*+`"
_SHARED = rf"|(?P<block>/\*)|(?P<word>{_WORD})|(?P<space>[ \t\r\n\f]+)|(?P<sign>.)"
_PIECES = {
    "postgres": (
        rf"(?P<line>--[^\r\n]*)|(?P<string>[Ee]?{_SINGLE})|(?P<name>{_DOUBLE})|(?P<odd>[Uu]&['\"]|`)"
        r"|(?P<dollar>\$(?:[A-Za-z_][A-Za-z0-9_]*)?\$)|(?P<parameter>\$[0-9]+)"
    ),
    "mysql": (
        r"(?P<line>(?:#|--(?=[ \t\r\n\f]|\Z))[^\n]*)|(?P<odd>/\*[Mm]?!|/\*\+)"
        rf"|(?P<string>{_SINGLE}|{_DOUBLE})|(?P<name>{_BACKTICKS})"
    ),
    "sqlite": (
        rf"(?P<line>--[^\n]*)|(?P<string>{_SINGLE})|(?P<name>{_DOUBLE}|{_BACKTICKS}|\[[^\]]*\])"
        # After a parameter's name, SQLite takes `(...)` as part of it, even with a quote inside.
        rf"|(?P<odd>[:@#$](?:{_WORD}|::|\$)++\(|#)|(?P<parameter>\${_WORD})"
    ),
}
_SIGNS = frozenset("()[],.;+-*/%<>=!~^&|?:@#")
_ESCAPED_QUOTE = re.compile(r"""(?<!\\)(?:\\\\)*+\\(['"])""")
_NUMBER = re.compile(r"(?:[0-9]+(?:[Ee][+-]?[0-9]+)?|0x[0-9A-Fa-f]+)(?![\w$])")
_COMMENT_MARK = re.compile(r"/\*|\*/")


def split(text: str, dialect: str) -> list[str]:
    """The text's statements. Raises `Unclear` if it is not certain where each begins and ends."""
    if len(text) > MAX_CHARACTERS:
        raise Unclear(f"the SQL has over {MAX_CHARACTERS:,} characters")
    if "\0" in text:
        raise Unclear("the SQL holds a NUL character")
    pattern = re.compile(_PIECES[dialect] + _SHARED, re.DOTALL)
    statements: list[list[str]] = [[]]
    position = depth = 0
    while found := pattern.match(text, position):
        piece, position = _piece(found, dialect)
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if not 0 <= depth <= MAX_NESTING or (depth and piece == ";"):
            raise Unclear(f"its brackets do not match, or are nested over {MAX_NESTING} deep")
        if piece == ";":
            statements.append([])
        else:
            statements[-1].append(piece)
    texts = [joined for pieces in statements if (joined := "".join(pieces).strip())]
    if not 0 < len(texts) <= MAX_STATEMENTS:
        raise Unclear(f"the SQL must have 1 to {MAX_STATEMENTS} statements")
    return texts


def _piece(found: re.Match[str], dialect: str) -> tuple[str, int]:
    """What to give the parser for a match, and where the next one starts."""
    piece, text, end = found[0], found.string, found.end()
    match found.lastgroup:
        case "line" | "space":
            return " ", end
        case "block":
            return " ", _end_of_comment(text, end, nests=dialect == "postgres")
        case "string":
            return _string(piece, dialect), end
        case "dollar" if (close := text.find(piece, end)) >= 0:
            return _harmless(text[end:close]), close + len(piece)
        case "word" if piece[0].isdigit() and not _NUMBER.match(text, found.start()):
            raise Unclear(f"databases differ on where the number in {piece[:20]!a} ends. Put a space after it")
        case "word" | "name":
            return _name(piece, is_quoted=found.lastgroup == "name"), end
        case "parameter":
            return "? ", end
        case "sign" if piece == "-" and text.startswith("-", end):
            return "- ", end  # To MySQL, `1--1` is a subtraction.
        case "sign" if piece in _SIGNS:
            return piece, end
    raise Unclear(f"it has {piece[:20]!a} outside a closed string. Write it in plain SQL")


def _end_of_comment(text: str, start: int, *, nests: bool) -> int:
    if not nests and (close := text.find("*/", start)) >= 0:
        return close + 2
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise Unclear("a comment is not closed")


def _string(piece: str, dialect: str) -> str:
    quote = piece[-1]
    if dialect != "sqlite" and quote in _ESCAPED_QUOTE.findall(piece):
        raise Unclear("a backslash before a quote depends on the server's settings. Write a quote as two quotes")
    content = piece[piece.index(quote) + 1 : -1]
    # With ANSI_QUOTES, MySQL reads "ssn" as a column.
    if quote == '"' and re.fullmatch(r"[^\W\d]\w*", content):
        return f"`{content}`"
    return _harmless(content)


def _harmless(content: str) -> str:
    """A string that ends in the same place for any parser. The rest is kept, since SQLite takes a string as a name."""
    return "'" + re.sub(r"['\\]", "?", content) + "'"


def _name(piece: str, *, is_quoted: bool) -> str:
    inner = piece[1:-1] if is_quoted else piece
    if not inner.isprintable() or re.search(r"""["'`\\]""", inner):
        raise Unclear("a name holds a quote, a backslash or a character that cannot be seen")
    if len(inner.encode()) > MAX_NAME_BYTES:
        raise Unclear(f"a name has over {MAX_NAME_BYTES} bytes")
    return piece
