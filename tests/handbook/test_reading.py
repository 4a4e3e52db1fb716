"""One small handbook, written here in each format, must give the same clauses."""

import io
import subprocess
import sys
import textwrap
from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.errors import StopgoError, Unclear
from stopgo.core.sentences import sentences
from stopgo.handbook.editions import compare, word_difference
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.clauses import Handbook, fingerprint, wording
from stopgo.parsers.handbooks.markup import html_blocks, markdown_blocks
from stopgo.parsers.handbooks.outline import clauses_of
from stopgo.parsers.handbooks.plain import text_blocks

REFUND = "A refund over $1,250.50 needs the approval of Dr. Ames, e.g. by mail, before any money is sent to the buyer."
MARKDOWN = f"""\
# 1 Money

## 1.1 Refunds

{REFUND} Keep the mail.

Before paying, do both:

1. Find the order.
2. Check the address.

## 1.2 Limits

| Role | Limit |
|---|---|
| Clerk | $100 |
| Owner | $900 |

# 2 People

2.1 Nobody approves their own claim.
"""
HTML = f"""<title>Unread</title><style>p {{}}</style><nav>Home</nav><h1>1 Money</h1><h2>1.1 Refunds</h2>
<p>{REFUND.replace("approval", "<b>appro</b>val")} Keep&nbsp;the mail.<p>Before paying, do both:
<ol><li>Find the order.<li><p>Check the address.</ol><h2>1.2 Limits</h2>
<table><tr><th>Role<th>Limit<tr><td>Clerk<td>$100<tr><td><p>Owner<td>$900</table>
<h1>2 People</h1><p>2.1 Nobody approves their own claim.<p hidden>Unless they wish to."""
TEXT = f"""\
Contents
1 Money ........ 1
2 People ....... 2

1 Money
=======

1.1 Refunds

{textwrap.fill(f"{REFUND} Keep the mail.", 64)}

Before paying, do both:
  1. Find the order.
  2. Check the address.

1.2 Limits

Role\tLimit
Clerk\t$100
Owner\t$900

2. People

2.1 Nobody approves their own claim.
"""
EXPECTED = [
    ("1.1", "sentence", None, None, REFUND),
    ("1.1", "sentence", None, None, "Keep the mail."),
    ("1.1", "sentence", None, None, "Before paying, do both:"),
    ("1.1", "item", "1.", "Before paying, do both:", "Find the order."),
    ("1.1", "item", "2.", "Before paying, do both:", "Check the address."),
    ("1.2", "row", None, None, "Role | Limit"),
    ("1.2", "row", None, "Role | Limit", "Clerk | $100"),
    ("1.2", "row", None, "Role | Limit", "Owner | $900"),
    ("2.1", "sentence", None, None, "Nobody approves their own claim."),
]
quick = settings(max_examples=80, derandomize=True, deadline=None)


def word() -> bytes:
    """Its headings are numbered through their styles, and no number is typed."""
    document = docx.Document()
    numbering = document.part.numbering_part.element
    levels = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="1"/><w:numFmt w:val="decimal"/><w:pStyle w:val="Heading{at + 1}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for at, text in enumerate(("%1", "%1.%2"))
    )
    numbering.insert(0, parse_xml(f'<w:abstractNum {nsdecls("w")} w:abstractNumId="70">{levels}</w:abstractNum>'))
    number = numbering.add_num(70).numId
    for style in ("Heading 1", "Heading 2"):
        document.styles[style].element.get_or_add_pPr().get_or_add_numPr().get_or_add_numId().val = number
    document.sections[0].header.paragraphs[0].text = "Quill and Co. handbook"
    document.add_heading("Money", 1)
    document.add_heading("Refunds", 2)
    document.add_paragraph(f"{REFUND} Keep the mail.")
    document.add_paragraph("Before paying, do both:")
    document.add_paragraph("Find the order.", "List Number")
    document.add_paragraph("Check the address.", "List Number")
    document.add_heading("Limits", 2)
    table = document.add_table(0, 2)
    for row in (("Role", "Limit"), ("Clerk", "$100"), ("Owner", "$900")):
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.add_heading("People", 1)
    listed = document.add_paragraph("Nobody approves their own claim.")._p.get_or_add_pPr().get_or_add_numPr()
    listed.get_or_add_numId().val, listed.get_or_add_ilvl().val = number, 1
    document.save(saved := io.BytesIO())
    return saved.getvalue()


def put(y: int, text: str, x: int = 72, size: int = 11) -> str:
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


def pdf(*pages: str) -> bytes:
    """Codes 1 and 2 draw ligatures, but are stored as `3` and `c`. Code 3 is stored well."""
    codes = "3 beginbfchar <01> <0033> <02> <0063> <03> <00660069> endbfchar"
    cmap = f"begincmap 1 begincodespacerange <00> <FF> endcodespacerange {codes}"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{' '.join(f'{5 + 2 * at} 0 R' for at in range(len(pages)))}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 4 0 R/Encoding<</Differences[1/w/m/fi]>>>>",
        f"<</Length {len(cmap)}>>stream\n{cmap}\nendstream",
    ]
    for page in pages:
        own = f"/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R"
        objects += [f"<</Type/Page/Parent 2 0 R{own}>>", f"<</Length {len(page)}>>stream\n{page}\nendstream"]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def printed() -> bytes:
    """A sentence and a table each cross a page, under a running header."""
    start, end = textwrap.wrap(f"{REFUND} Keep the mail.", 80)
    header = put(700, "Role") + put(700, "Limit", 250)
    pages = [
        put(700, "1 Money", size=18) + put(670, "1.1 Refunds", size=14) + put(650, start),
        put(700, end) + put(676, "Before paying, do both:")
        + put(660, "1.", 80) + put(660, "Find the order.", 104)
        + put(644, "2.", 80) + put(644, "Check the address.", 104)
        + put(610, "1.2 Limits", size=14) + header.replace("700", "590") + put(570, "Clerk") + put(570, "$100", 250),
        header + put(680, "Owner") + put(680, "$900", 250)
        + put(640, "2 People", size=18) + put(620, "2.1 Nobody approves their own claim."),
    ]  # fmt: skip
    return pdf(*(put(760, "Quill handbook", size=9) + page + put(30, str(at), 300) for at, page in enumerate(pages, 1)))


def read(folder: Path, name: str, content: str | bytes) -> Handbook:
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_handbook(folder / name)


def texts(handbook: Handbook) -> list[str]:
    return [clause.text for clause in handbook.clauses]


FORMATS = {
    "a.md": lambda: MARKDOWN,
    "utf-16.md": lambda: MARKDOWN.replace("\n", "\r\n").encode("utf-16"),
    "a.html": lambda: HTML,
    "a.txt": lambda: TEXT,
    "a.docx": word,
    "a.pdf": printed,
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_clauses(tmp_path: Path, name: str) -> None:
    handbook, plain = read(tmp_path, name, FORMATS[name]()), read(tmp_path, "plain.md", MARKDOWN)
    assert [(c.section, c.form, c.marker, c.lead_in, c.text) for c in handbook.clauses] == EXPECTED
    assert [(c.id, c.sections) for c in handbook.clauses] == [(c.id, c.sections) for c in plain.clauses]
    assert handbook.warnings == ()
    assert compare(plain, handbook) == []


def test_a_clause_has_the_page_where_it_starts(tmp_path: Path) -> None:
    assert [clause.page for clause in read(tmp_path, "a.pdf", printed()).clauses] == [1, 2, 2, 2, 2, 2, 2, 3, 3]


def test_words_drawn_one_by_one_make_a_sentence(tmp_path: Path) -> None:
    page = "".join(put(700, text, x) for text, x in (("Never", 72), ("share", 105), ("keys.", 136)))
    assert texts(read(tmp_path, "a.pdf", pdf(page))) == ["Never share keys."]


def test_two_columns_are_read_one_after_the_other(tmp_path: Path) -> None:
    columns = {72: ("Lock the door when you", "leave the shop."), 320: ("Count the till when you", "open the shop.")}
    page = "".join(put(700 - 13 * at, line, x) for x, lines in columns.items() for at, line in enumerate(lines))
    assert texts(read(tmp_path, "a.pdf", pdf(page))) == [" ".join(lines) for lines in columns.values()]


def test_damaged_ligatures_are_put_back_and_true_characters_kept(tmp_path: Path) -> None:
    damaged = put(700, r"Each ac\001on, op\001on and mee\001ng is logged a\002er 3 days, on the 3rd.")
    handbook = read(tmp_path, "a.pdf", pdf(put(700, "All is well here."), damaged))
    assert texts(handbook)[1] == "Each action, option and meeting is logged after 3 days, on the 3rd."
    assert [warning.partition(".")[0] for warning in handbook.warnings] == ["Ligatures are damaged on page 2"]


def test_a_ligature_that_is_stored_well_is_left_alone(tmp_path: Path) -> None:
    line = put(700, r"Each ac\001on, op\001on and mee\001ng is \003rst \003led, for now.")
    assert texts(read(tmp_path, "a.pdf", pdf(line))) == ["Each action, option and meeting is first filed, for now."]


def test_scanned_pages_are_named(tmp_path: Path) -> None:
    scan = "q 600 0 0 780 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
    (warning,) = read(tmp_path, "a.pdf", pdf(put(700, "Keep receipts."), scan, scan, "", scan)).warnings
    assert "pages 2-3, 5." in warning
    with pytest.raises(StopgoError, match="run OCR"):
        read(tmp_path, "a.pdf", pdf(scan))


def test_an_agents_file_keeps_its_prose_only(tmp_path: Path) -> None:
    text = "---\nname: x\n---\n# Git\n\n- Name it <ticket>.\n  - Not `main`.\n\n```\nrm it\n```\n<!-- Old. -->\n"
    first, second = read(tmp_path, "CLAUDE.md", text).clauses
    assert (first.section, first.text) == ("Git", "Name it <ticket>.")
    assert (second.lead_in, second.text) == (first.text, "Not main.")


def test_html_lists_count_as_a_browser_does(tmp_path: Path) -> None:
    page = '<ol start=4><li>One<ol type=i><li value=9>Two<li>Three</ol><li>Four</ol><ol type="a"><li>Five</ol>'
    assert [clause.marker for clause in read(tmp_path, "a.html", page).clauses] == ["4.", "ix.", "x.", "5.", "a."]


def test_ids_outlast_an_insertion_and_tell_repeats_apart(tmp_path: Path) -> None:
    old = read(tmp_path, "a.md", "# 3 Keys\n\n1. Ask.\n2. Ask.\n").clauses
    new = read(tmp_path, "a.md", "# 3 Keys\n\n1. Wait.\n2. Ask.\n3. Ask.\n").clauses
    name = f"3#{fingerprint(['Ask.'])[:6]}"
    assert [clause.id for clause in old] == [clause.id for clause in new[1:]] == [name, f"{name}-2"]


def test_an_appendix_does_not_lie_in_the_last_chapter(tmp_path: Path) -> None:
    (clause,) = read(tmp_path, "a.md", "# 7 Claims\n## APPENDIX B: Forms\n## Letter\nSign it.").clauses
    assert [section.name for section in clause.sections] == ["Appendix B", "Letter"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"not a PDF", "cannot be read as a PDF.*Export it again"),
        ("a.docx", b"not a zip", "cannot be read as a Word document.*Export it again"),
        ("a.txt", b"PK\x03\x04", "binary data"),
        ("a.rtf", b"text", "Save it as .pdf"),
        ("a.md", b"```\ncode\n```", "no sentences"),
        ("a.html", b"<p>One.\n<!-- Two.", "line 2 is never closed"),
        ("a.html", b"<div>" * 300, "levels of nesting"),
        ("a.md", b">" * 250 + b" Deep.", "levels of nesting"),
        ("a.txt", b"a" * 4_000_001, "4,000,000 characters. Split it"),
    ],
    ids=range(9),
)
def test_bad_files_are_refused_with_a_cause(tmp_path: Path, name: str, content: bytes, message: str) -> None:
    with pytest.raises(StopgoError, match=message):
        read(tmp_path, name, content)


@pytest.mark.slow
def test_only_pdf_and_docx_need_the_extra(tmp_path: Path) -> None:
    for name in ("a.md", "a.html", "a.txt", "a.pdf", "a.docx"):
        read(tmp_path, name, FORMATS[name]())
    program = """
import pathlib, sys
sys.modules.update(docx=None, pypdfium2=None, lxml=None)
from stopgo.parsers.handbooks import StopgoError, read_handbook
for path in sorted(pathlib.Path().iterdir()):
    try: print(len(read_handbook(path).clauses))
    except StopgoError as error: print(str(error).split()[-1])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ['".[documents]"', "9", "9", '".[documents]"', "9"]


def test_editions_differ_by_section_and_word(tmp_path: Path) -> None:
    text = MARKDOWN.replace("$100", "$1.00").replace("1.1 Refunds", "1.3 Refunds").replace("2.1 Nobody", "2.2 Anyone")
    changes = compare(read(tmp_path, "a.html", HTML), read(tmp_path, "b.md", text))
    assert [(change.kind, change.section, change.was) for change in changes] == [
        ("renumbered", "1.3", "1.1"),
        ("reworded", "1.2", None),
        ("added", "2.2", None),
        ("removed", "2.1", None),
    ]
    assert "[-$100-] {+$1.00+}" in changes[1].difference


def test_a_difference_is_short_and_ignores_layout() -> None:
    assert (
        word_difference(REFUND, REFUND.replace("Ames", "Boyd"))
        == "… approval of Dr. [-Ames,-] {+Boyd,+} e.g. by mail, …"
    )
    assert word_difference("Re-run the \ufb01le \u2264 5", "rerun  the file <= 5.") == ""
    assert word_difference("over > 5", "over \u2265 5") == "over [->-] {+\u2265+} 5"


@pytest.mark.parametrize(("old", "new"), [("-5 C", "5 C"), ("5-10 days", "510 days"), (".5%", "5%"), ("1/2", "12")])
def test_signs_within_numbers_are_wording(old: str, new: str) -> None:
    assert wording(old) != wording(new)


PIECES = [
    *"\n\n\t |#-*>.:`",
    "1.",
    "1.2 ",
    "Pay",
    " now",
    "<li>",
    "<ol>",
    "<td>",
    "<tr>",
    "<table>",
    "</p>",
    "<h2>",
    "\u2022",
]
soup = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40).map("".join)


@quick
@given(soup)
def test_any_text_gives_tidy_clauses_with_distinct_ids(text: str) -> None:
    for blocks in (text_blocks, markdown_blocks, html_blocks):
        try:
            clauses = clauses_of(blocks(text, "a"))
        except Unclear:
            assert "<" in text
            continue
        assert len({clause.id for clause in clauses}) == len(clauses)
        assert all(clause.text and clause.text == " ".join(clause.text.split()) for clause in clauses)


@quick
@given(soup.map(lambda text: " ".join(text.replace("\u2022", "").split())))
def test_splitting_loses_no_character(text: str) -> None:
    assert "".join(sentence for _, sentence in sentences(text)).replace(" ", "") == text.replace(" ", "")


@quick
@given(st.integers(30, 140))
def test_wrapping_changes_no_clause(width: int) -> None:
    text = f"{REFUND} {REFUND}"
    for blocks in (text_blocks, markdown_blocks):
        assert [clause.text for clause in clauses_of(blocks(textwrap.fill(text, width), "a"))] == [REFUND, REFUND]


@quick
@given(soup, soup)
def test_a_difference_is_shown_just_when_the_wording_differs(old: str, new: str) -> None:
    assert bool(word_difference(old, new)) == (wording(old) != wording(new))
