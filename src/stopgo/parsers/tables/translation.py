"""Checks that a formula is one that stopgo computes, and rewrites it for the engine.

The result names only allowed functions and plain ranges, so it reads nothing but the ranges that are listed with it.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from stopgo.core.errors import Unclear
from stopgo.parsers.tables import functions
from stopgo.parsers.tables.cells import LAST_COLUMN, LAST_ROW, Address, Area, letters
from stopgo.parsers.tables.engine import EACH_VALUE, ONE_VALUE
from stopgo.parsers.tables.references import area_in_table, area_of
from stopgo.parsers.tables.workbook import Workbook
from stopgo.parsers.untrusted import extra, quoted

# Excel has the same two limits.
MOST_LENGTH = 8_192
MOST_DEPTH = 64

_NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_REFERENCE = re.compile(
    r"""(?:(?P<sheet>'(?:[^']|'')++'|[^'!]++)!)?
    (?P<area>\$?[A-Z]{1,3}\$?[0-9]{1,7}(?::\$?[A-Z]{1,3}\$?[0-9]{1,7})?
             |\$?[A-Z]{1,3}:\$?[A-Z]{1,3}|\$?[0-9]{1,7}:\$?[0-9]{1,7})""",
    re.VERBOSE | re.IGNORECASE,
)
_IN_TABLE = re.compile(r"([\w.]++)(?:\[(.*)\])?")
_LINK = re.compile(r"'[^']*\[|\[[^]]*\].*!")
# These bind least tightly, so what stands between two of them is a whole operand.
_LOOSE_OPERATORS = frozenset({"=", "<>", "<", "<=", ">", ">=", "&"})
_ARITHMETIC = frozenset("+-*/^%")


class Range(NamedTuple):
    """An area of a sheet."""

    sheet: str
    area: Area


class Translation(NamedTuple):
    """A formula as the engine gets it, and everything that it reads."""

    text: str
    ranges: list[Range]


def engine_name(book: Workbook, title: str) -> str:
    """The engine's name for a sheet, which needs no quoting."""
    return f"Sheet_{book.titles.index(title)}"


def translate(book: Workbook, address: Address, formula: str) -> Translation:
    """Raises Unclear with the cause, as the rest of a sentence about the formula."""
    if len(formula) > MOST_LENGTH:
        raise Unclear(f"is longer than {MOST_LENGTH:,} characters")
    is_array = formula.startswith("{")
    if is_array and not formula.endswith("}"):
        raise Unclear("is an array formula that fills several cells")
    tokenizer = extra("openpyxl.formula.tokenizer")
    try:
        tokens = tokenizer.Tokenizer(formula[1:-1] if is_array else formula).items
    except (tokenizer.TokenizerError, IndexError):
        raise Unclear("is malformed") from None
    translator = _Translator(book, address, iter(tokens), is_array)
    text, end = translator.expression(functions.NUMBER, 0)
    if end or not text:
        raise Unclear("is malformed")
    return Translation(f"={text}", translator.ranges)


class _Translator:
    """Reads the tokens of one formula from left to right."""

    def __init__(self, book: Workbook, address: Address, tokens: Iterator[Any], is_array: bool) -> None:
        self._book = book
        self._address = address
        self._tokens = tokens
        self._is_array = is_array
        self.ranges: list[Range] = []

    def expression(self, kind: str, depth: int) -> tuple[str, str]:
        """An argument of this kind, and the `,` or `)` that ends it. That is empty at the formula's end."""
        if depth > MOST_DEPTH:
            raise Unclear(f"has more than {MOST_DEPTH} levels of nesting")
        operands: list[list[str]] = [[]]
        operators = []
        has_range = False
        end = ""
        for token in self._tokens:
            if token.value in (",", ")"):
                end = token.value
                break
            if token.value in _LOOSE_OPERATORS:
                operators.append(token.value)
                operands.append([])
            elif token.type == token.OPERAND and token.subtype == token.RANGE:
                text, is_range = self._reference(token.value)
                has_range |= is_range
                operands[-1].append(text)
            else:
                operands[-1].append(self._other(token, kind, depth))
        texts = ["".join(pieces).strip() for pieces in operands]
        is_alone = not operators and sum(piece != " " for piece in operands[0]) == 1
        # Elsewhere, what a range means depends on the version of the spreadsheet program.
        if has_range and kind != functions.ARRAY and not (kind == functions.RANGE and is_alone):
            raise Unclear("uses a range where one value belongs")
        if operators:
            texts = [_without_noise(text, kind) for text in texts]
        text = texts[0] + "".join(operator + each for operator, each in zip(operators, texts[1:], strict=True))
        if kind == functions.DATE and text:
            return f"({text})+0", end  # The engine reads text as a date only in arithmetic.
        return _without_noise(text, kind) if kind == functions.NUMBER else text, end

    def _other(self, token: Any, kind: str, depth: int) -> str:
        text: str = token.value
        if token.type == token.WSPACE:
            return " "
        if token.type == token.FUNC:
            return self._call(text.removesuffix("("), depth + 1)
        if text == "(":
            inner, end = self.expression(kind if kind == functions.ARRAY else functions.VALUE, depth + 1)
            if end != ")":
                raise Unclear("is malformed")
            return f"({inner})"
        if token.subtype == token.ERROR:
            raise Unclear(f"holds the error {quoted(text)}")
        if token.subtype in (token.TEXT, token.LOGICAL) or text in _ARITHMETIC or _NUMBER.fullmatch(text):
            return text
        raise Unclear(f"uses {quoted(text)}, which is not supported")

    def _call(self, written: str, depth: int) -> str:
        name = written.upper().removeprefix("_XLFN.")
        if name in functions.VOLATILE:
            raise Unclear(f"calls {name}, whose result changes by itself")
        if name not in functions.ARGUMENTS:
            raise Unclear(f"calls {quoted(name)}, which is not supported")
        kinds = functions.ARGUMENTS[name]
        if self._is_array and name == "SUM":
            kinds = functions.ARRAY
        arguments: list[str] = []
        ranges = []
        end = ","
        while end == ",":
            first = len(self.ranges)
            text, end = self.expression(kinds[len(arguments) % len(kinds)], depth)
            arguments.append(text)
            ranges.append(self.ranges[first:])
        if end != ")":
            raise Unclear("is malformed")
        if name in functions.STRETCHING and len(ranges) > 2 and len(set(map(_size, ranges[0] + ranges[2]))) > 1:
            raise Unclear(f"gives {name} ranges of different sizes")
        if name == "SUBTOTAL":
            self._check_subtotal([each for argument in ranges for each in argument])
        return f"{name}({','.join(arguments)})"

    def _check_subtotal(self, ranges: list[Range]) -> None:
        """SUBTOTAL skips filtered rows and other subtotals, and the engine does neither."""
        for title, area in ranges:
            sheet = self._book.sheets([title])[title]
            if sheet.has_hidden_rows:
                raise Unclear("calls SUBTOTAL on a sheet with hidden rows")
            if any(area.top <= row <= area.bottom and area.left <= at <= area.right for row, at in sheet.subtotals):
                raise Unclear("calls SUBTOTAL on other subtotals")

    def _reference(self, written: str) -> tuple[str, bool]:
        """A reference or a name as the engine gets it, and whether it has several cells."""
        if written.upper() in ("TRUE", "FALSE"):
            return written.upper(), False
        text = self._meaning(written)
        if _NUMBER.fullmatch(text):
            return f"({text})", False
        cells = self._range(text)
        self.ranges.append(cells)
        left, top, right, bottom = cells.area
        sheet = engine_name(self._book, cells.sheet)
        if (top, bottom) == (1, LAST_ROW):
            return f"{sheet}!{letters(left)}:{letters(right)}", True
        if (left, top) == (right, bottom):
            return f"{sheet}!{letters(left)}{top}", False
        return f"{sheet}!{letters(left)}{top}:{letters(right)}{bottom}", True

    def _meaning(self, written: str) -> str:
        """What a defined name stands for. Any other text is returned as it is."""
        meanings = self._book.defined_names.get(written.casefold())
        if not meanings or _REFERENCE.fullmatch(written):
            return written
        found = _REFERENCE.fullmatch(meanings[0])
        # A reference with no `$` in a name moves with the cell that uses the name.
        is_fixed = found and all(
            corner.count("$") == len(re.findall(r"[A-Za-z]+|\d+", corner)) for corner in found["area"].split(":")
        )
        if len(meanings) > 1 or not (is_fixed or _NUMBER.fullmatch(meanings[0])):
            raise Unclear(f"uses the name {quoted(written)}, which is not one fixed range or number")
        return meanings[0]

    def _range(self, text: str) -> Range:
        if _LINK.match(text):
            raise Unclear("reads another workbook")
        if found := _REFERENCE.fullmatch(text):
            title = self._address.sheet
            if found["sheet"]:
                name = found["sheet"].removeprefix("'").removesuffix("'").replace("''", "'").casefold()
                title = next((each for each in self._book.titles if each.casefold() == name), "")
            area = area_of(found["area"])
            if title and area.top >= 1 and area.bottom <= LAST_ROW and area.right <= LAST_COLUMN:
                return Range(title, area)
        elif found := _IN_TABLE.fullmatch(text):
            table = self._book.named_tables.get(found[1].casefold())
            if table and (part := area_in_table(table, found[2] or "", self._address.row)):
                return Range(table.sheet, part)
        raise Unclear(f"reads {quoted(text)}, which is not a range of one of the workbook's sheets")


def _without_noise(text: str, kind: str) -> str:
    """Only what is calculated has rounding noise. A plain reference is left alone, since it may be an empty cell."""
    function = EACH_VALUE if kind == functions.ARRAY else ONE_VALUE
    return f"{function}({text})" if "(" in text or not _ARITHMETIC.isdisjoint(text) else text


def _size(cells: Range) -> tuple[int, int]:
    return cells.area.right - cells.area.left, cells.area.bottom - cells.area.top
