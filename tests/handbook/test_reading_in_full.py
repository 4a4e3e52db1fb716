"""A document is read as a person would read it. Or else a handbook has a warning, and evidence is unclear."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from document_files import (
    RAISED,
    field_sign,
    paragraph,
    pdf_file,
    picture,
    put,
    run,
    word_file,
    word_picture,
    word_table,
)
from stopgo.core.errors import StopgoError, Unclear
from stopgo.parsers.documents import document_text
from stopgo.parsers.handbooks import read_handbook

RULE = "Keep every receipt."
KEEP = paragraph(RULE)
LINE = put(700, RULE)
BOX = "/Rect[250 695 400 712]"


@pytest.fixture
def read(tmp_path):
    """The clauses' texts and the warnings."""

    def clauses(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        handbook = read_handbook(tmp_path / name)
        return [clause.text for clause in handbook.clauses], " ".join(handbook.warnings)

    return clauses


def built(name, content):
    if isinstance(content, bytes):
        return content
    return {"a.docx": word_file, "a.pdf": pdf_file}.get(name, str.encode)(content)


def raised_in_pdf(before, mark, after):
    return f"BT /F 11 Tf 72 700 Td ({before}) Tj /F 7 Tf 4 Ts ({mark}) Tj /F 11 Tf 0 Ts ({after}) Tj ET\n"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.docx", paragraph("Over $50", run("1", RAISED), run("2", RAISED), " is due."), "Over $50^12 is due."),
        ("a.docx", paragraph("Over $5", run("b", RAISED), " is due."), "Over $5^b is due."),
        ("a.docx", paragraph("Over $5", run("0", "<w:b/>"), " is due."), "Over $50 is due."),
        ("a.docx", paragraph("Pay on the 1", run("st", RAISED), "."), "Pay on the 1st."),
        ("a.html", "Over $50<sup><a href=#n>1</a></sup> is due.", "Over $50^1 is due."),
        ("a.html", "<style>.c{vertical-align:super}</style><span class=c>2</span>50 is due.", "^2 50 is due."),
        ("a.html", "Store H<sub>2</sub>O in bay 10<sub>2</sub>.", "Store H2O in bay 10_2."),
        ("a.pdf", raised_in_pdf("Over $50", "1", " is due."), "Over $50^1 is due."),
        ("a.pdf", raised_in_pdf("Over $50", "1", " is due.").replace("/F 7", "/F 11"), "Over $50^1 is due."),
        ("a.pdf", raised_in_pdf("The limit is $50", "12", "."), "The limit is $50^12."),
        ("a.pdf", raised_in_pdf("Pay on the 1", "st", " of May."), "Pay on the 1st of May."),
    ],
)
def test_a_mark_stays_apart_from_its_number(read, name, content, expected):
    assert read(name, built(name, content)) == ([expected], "")
    assert document_text(built(name, content), name) == expected


@pytest.mark.parametrize(
    "reference",
    [
        '<a role="doc-noteref" href="notes.html">4</a>',
        '<span role="doc-noteref"><b>4</b></span>',
        '<a role="doc-noteref"><sup>4</sup></a>',
        '<sup><a role="doc-noteref">4</a></sup>',
        '<a epub:type="noteref">4</a>',
        '<a rel="footnote">4</a>',
        "<a data-footnote-ref>4</a>",
        '<a class="footnote-ref">4</a>',
        '<span class="MsoFootnoteReference">4</span>',
        '<span class="note">4</span>',
        '<a href="#n4">4</a>',
        '<span style="vertical-align: 0.4em">4</span>',
        '<span style="position: relative; top: -0.5em">4</span>',
        '<span style="font-variant-position: super">4</span>',
    ],
)
@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_a_reference_to_a_note_stays_apart_however_it_is_marked(read, name, reference):
    text = f"Meals cost $70{reference} a day."
    assert read(name, text) == (["Meals cost $70^4 a day."], "")
    assert document_text(text.encode(), "a.html") == "Meals cost $70^4 a day."


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('Pay $70.<a href="#n4">4</a>', "Pay $70.^4"),
        ('Pay $70<sup><a href="#a">4</a>,<a href="#b">5</a></sup>', "Pay $70^4,5"),
        ('<a role="doc-backlink" href="#r4">4</a>50 miles count.', "^4 50 miles count."),
        ('See section <a href="#s4">4</a>.', "See section 4."),
        ('See <a role="doc-noteref" href="#n4">the fourth note</a>.', "See the fourth note."),
        ('Pay $7<span class="digit">0</span>.', "Pay $70."),
        ('Pay $<span style="vertical-align: top">70</span>.', "Pay $70."),
        ('<table><tr><td>70</td><td style="vertical-align: top">4</td></tr></table>', "70\t4"),
    ],
)
def test_only_a_notes_mark_is_raised(html, expected):
    assert document_text(html.encode(), "a.html") == expected


def test_a_sentence_ends_before_its_footnotes_mark(read):
    assert read("a.md", "Report gifts.<sup>1</sup> Keep cash.") == (["Report gifts.^1", "Keep cash."], "")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.docx", paragraph("Over $", run("200", "<w:strike/>"), "300 is due.")),
        ("a.docx", paragraph("Over $", run("200", "<w:dstrike/>"), run("300", '<w:strike w:val="0"/>'), " is due.")),
        ("a.docx", paragraph("Over $", run("200", '<w:rStyle w:val="Withdrawn"/>'), "300 is due.")),
        ("a.html", 'Over $<span style="text-decoration: line-through">200</span><u>300</u> is due.'),
        ("a.html", "<style>i,.old{text-decoration:line-through}</style>Over $<b class='x old'>200</b>300 is due."),
    ],
)
def test_struck_text_is_no_rule_and_unclear_evidence(read, name, content):
    assert read(name, built(name, content)) == (["Over $300 is due."], "")
    with pytest.raises(Unclear, match="struck through was left out: `200`"):
        document_text(built(name, content), name)


@pytest.mark.slow
def test_a_line_through_a_pdfs_text_strikes_it_and_one_under_it_does_not(read):
    text = put(700, "Over $200300 is due.")
    marked = pdf_file(text, annotations=["/Subtype/StrikeOut/Rect[105 698 123 710]"])
    for struck in (pdf_file(f"{text}105 703 18 0.6 re f"), marked):
        clauses, warning = read("a.pdf", struck)
        assert clauses == ["Over $300 is due."] and "page 1" in warning
    assert read("a.pdf", pdf_file(f"{text}105 698 18 0.6 re f")) == (["Over $200300 is due."], "")


CHOICES = (
    '<w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="Ann"/><w:listEntry w:val="Bo"/></w:ddList></w:ffData>'
)
NESTED_FIELD = [field_sign("begin"), field_sign("begin"), field_sign("separate"), "7", field_sign("end")]
TEXT_BOX = f"<w:r><w:pict><w:txbxContent>{paragraph('Never lend keys.')}</w:txbxContent></w:pict></w:r>"
PROMPT = f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Click here')}</w:sdtContent></w:sdt>"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (paragraph("Pay $5", TEXT_BOX, "0 a day."), ["Pay $50 a day.", "Never lend keys."]),
        (paragraph("Pay $", f"<w:del>{run('5')}</w:del>", f"<w:ins>{run('9')}</w:ins>", "."), ["Pay $9."]),
        (paragraph("Pay $", *NESTED_FIELD, field_sign("separate"), "40", field_sign("end"), "."), ["Pay $40."]),
        (paragraph("Ask ", field_sign("begin", CHOICES), field_sign("end"), "."), ["Ask Bo."]),
        (paragraph("Pay ", '<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>', " $5."), ["Pay \u2264 $5."]),
        (paragraph("Approved by:", PROMPT), ["Approved by:"]),
        (f"<w:sdt><w:sdtContent>{KEEP}</w:sdtContent></w:sdt>", [RULE]),
        (paragraph(RULE, word_picture(1)), [RULE]),
    ],
)
def test_word_is_read_as_it_is_shown(read, body, expected):
    assert read("a.docx", word_file(body)) == (expected, "")
    assert document_text(word_file(body), "a.docx").split("\n") == expected


def test_footnotes_and_sentences_in_a_footer_are_read(read):
    body = paragraph("Pay $50", '<w:r><w:footnoteReference w:id="2"/></w:r>', " a day.")
    data = word_file(body, footnote="Never in cash.", footer="Do not copy this page.")
    assert read("a.docx", data) == (["Do not copy this page.", "Pay $50 a day.", "Never in cash."], "")
    assert document_text(data, "a.docx") == "Pay $50 a day.\nNever in cash.\nDo not copy this page."
    assert "missing from the file: after `Pay $50`" in read("a.docx", word_file(body))[1]


def test_a_sentence_in_a_pdfs_running_footer_is_read_once(read):
    pages = (put(500, rule) + put(30, "Do not copy this page.", size=8) for rule in (RULE, "Lock the door."))
    assert read("a.pdf", pdf_file(*pages)) == (["Do not copy this page.", RULE, "Lock the door."], "")


def test_a_comment_is_evidence_and_no_rule(read):
    noted = pdf_file(LINE, annotations=[f"/Subtype/Text{BOX}/Contents(Not taxis.)"])
    for name, data, place in (
        ("a.docx", word_file(KEEP, comment="Not taxis."), "Not taxis"),
        ("a.pdf", noted, "page 1"),
    ):
        clauses, warning = read(name, data)
        assert clauses == [RULE] and place in warning
        assert document_text(data, name) == f"{RULE}\nNot taxis."


def test_a_merged_cell_is_read_in_each_of_its_rows(read):
    merged = "<w:tcPr><w:vMerge/></w:tcPr><w:p/>"
    files = {
        "a.docx": word_file(word_table(("Owner", "Cash"), (merged, "Wires"), ("", "Cards"))),
        "a.html": b"<table><tr><td rowspan=2>Owner<td>Cash<tr><td>Wires<tr><td><td>Cards</table>",
    }
    for name, data in files.items():
        assert read(name, data) == (["Owner | Cash", "Owner | Wires", "Cards"], "")
        assert document_text(data, name) == "Owner\tCash\nOwner\tWires\n\tCards"


def test_a_table_in_a_table_is_read(read):
    inner = word_table(("Clerk", "$1"), ("Owner", "$9"))
    assert read("a.docx", word_file(word_table(("Limits", inner)))) == (["Limits", "Clerk | $1", "Owner | $9"], "")


@pytest.mark.parametrize(
    "page",
    [
        f'<div class="expand-content" style="display: none;"><p>{RULE}</div>',
        f"<details><summary></summary>{RULE}</details>",
        f"<section hidden=until-found>{RULE}</section>",
        f"<button aria-controls=b></button><style>#b{{display:none}}</style><div id=b>{RULE}</div>",
        f"<style>@media print{{p{{display:none}}}}</style><img src=logo.png><img src=a.png width=16><p>{RULE}",
        "<p>Keep <select><option>no<option selected>every</select> <input value=receipt.><input type=hidden value=1>",
    ],
)
def test_collapsed_panels_and_filled_fields_are_read(read, page):
    assert read("a.html", page) == ([RULE], "")
    assert document_text(page.encode(), "a.html") == RULE


@pytest.mark.parametrize(
    ("annotation", "shown"),
    [
        ("/Subtype/Widget/FT/Tx/T(a)/V(123-45-6789)", "123-45-6789"),
        ("/Subtype/Widget/FT/Ch/Ff 131072/T(a)/Opt[[(1)(Ann)][(2)(Bo)]]/V(2)", "Bo"),
        ("/Subtype/Widget/FT/Btn/T(a)/V/Yes/AS/Yes/AP<</N<</Yes 5 0 R>>>>", "\u2612"),
        ("/Subtype/Widget/FT/Btn/T(a)/V/Off/AS/Off/AP<</N<</Yes 5 0 R>>>>", "\u2610"),
        ("/Subtype/FreeText/Contents(Typed in)", "Typed in"),
        ("/Subtype/Widget/FT/Tx/T(a)", ""),
        ("/Subtype/Link", ""),
    ],
)
def test_a_filled_field_is_read_beside_its_label(annotation, shown):
    data = pdf_file(put(700, "Answer:") + put(600, RULE), annotations=[annotation + BOX])
    assert document_text(data, "a.pdf") == f"Answer: {shown}".strip() + f"\n{RULE}"


def test_a_filled_field_is_part_of_its_clause(read):
    data = pdf_file(put(700, "The daily limit is"), annotations=[f"/Subtype/Widget/FT/Tx/T(a)/V($75.){BOX}"])
    assert read("a.pdf", data) == (["The daily limit is $75."], "")


FRACTION = "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"
ATTACHED = "/Names<</EmbeddedFiles<</Names[(terms.txt)<</Type/Filespec/F(terms.txt)>>]>>>>"
AFTER_RULE = f"after `{RULE}`"


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.docx", paragraph(RULE, run(" Or not.", "<w:vanish/>")), "`Or not.`"),
        ("a.docx", KEEP + paragraph(word_picture(5)), AFTER_RULE),
        ("a.docx", KEEP + '<w:altChunk r:id="x"/>', AFTER_RULE),
        ("a.docx", paragraph(RULE, "<w:r><w:object/></w:r>"), AFTER_RULE),
        ("a.docx", paragraph(RULE, '<w:r><w:sym w:font="Odd" w:char="F041"/></w:r>'), AFTER_RULE),
        ("a.docx", KEEP + paragraph(FRACTION), "`1 2`"),
        ("a.html", f"<p>{RULE}<div style='display:none'>Or not.</div>", "`Or not.`"),
        ("a.html", f"<p>{RULE}<span hidden>0</span>", "`0`"),
        ("a.html", f"<p>{RULE}<iframe src=b.html></iframe>", AFTER_RULE),
        ("a.html", f"<p>{RULE}<img src=limits.png>", AFTER_RULE),
        ("a.html", f"<p>{RULE}<svg><text>$5</text></svg>", AFTER_RULE),
        ("a.pdf", pdf_file(LINE, picture(600, 600)), "page 2"),
        ("a.pdf", pdf_file(LINE, picture(600, 600) + put(110, "Scanned at the front desk, 2 of 2")), "page 2"),
        ("a.pdf", pdf_file(put(700, f"{RULE} The limits are below.") + picture(500, 200)), "page 1"),
        ("a.pdf", pdf_file(f"{LINE}3 Tr {put(600, 'Approved.')}"), "page 1"),
        ("a.pdf", pdf_file(LINE + put(-200, "Approved.")), "page 1"),
        ("a.pdf", pdf_file(LINE, annotations=[f"/Subtype/Stamp/Name/Expired{BOX}"]), "page 1"),
        ("a.pdf", pdf_file(LINE, annotations=[f"/Subtype/FileAttachment{BOX}"]), "page 1"),
        ("a.pdf", pdf_file(LINE, annotations=[f"/Subtype/Widget/FT/Tx/T(a)/V(9)/F 2{BOX}"]), "page 1"),
        ("a.pdf", pdf_file(LINE, catalog=ATTACHED), "`terms.txt`"),
    ],
    ids=range(20),
)
def test_what_is_not_read_is_named(read, name, content, place):
    clauses, warning = read(name, built(name, content))
    assert RULE in clauses[0] and place in warning
    with pytest.raises(Unclear, match="only in part") as raised:
        document_text(built(name, content), name)
    assert place in str(raised.value)


@pytest.mark.slow
def test_a_logo_a_letterhead_and_a_scan_with_ocr_lose_nothing():
    lines = "".join(put(600 - 14 * at, f"Line {at} of the letter is here.") for at in range(6))
    for page in (picture(120, 60, 720) + lines, picture(600, 780, 0) + lines, f"{picture(600, 780, 0)}3 Tr {lines}"):
        assert document_text(pdf_file(page, ""), "a.pdf").count("letter") == 6


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("    Never lend the master key.", "`Never lend the master key.`"),
        ("| Role |\n|---|\n| Clerk | $100 |", "Clerk | $100"),
        ("![Limits](limits.png)", AFTER_RULE),
        ("```\nmake test\n```\n\n| Role |\n|---|\n| Clerk \\| Owner | |", None),
    ],
)
def test_what_markdown_drops_is_named(read, text, place):
    _, warning = read("a.md", f"{RULE}\n\n{text}")
    assert place in warning if place else not warning


def test_limits_on_dotted_lines_are_no_table_of_contents(read):
    limits = ["Meals ........ 50", "Hotels ........ 200", "Taxis ........ 300"]
    assert read("a.txt", "\n".join(limits)) == (limits, "")
    sections = "".join(f"\n\n# {line.split()[0]}\n\n{RULE}" for line in limits)
    assert read("a.txt", "\n".join(limits) + sections) == ([RULE] * 3, "")


def test_a_terminals_colour_codes_are_no_text(read):
    assert read("a.txt", "Pay $\x1b[32m50\x1b[0m a day.") == (["Pay $50 a day."], "")


def test_markup_that_swallows_text_is_refused(read):
    unclosed = word_file(paragraph(RULE, field_sign("begin"), "Or not."))
    for name, data in (("a.html", b"<p>Pay.<script><p>Or not."), ("a.docx", unclosed)):
        with pytest.raises(Unclear, match="never closed"):
            document_text(data, name)
        with pytest.raises(StopgoError, match="never closed"):
            read(name, data)


SENTENCES = [
    "Clerks must never send the file of any patient in group 101 to an address outside the company.",
    "Each of the 24 branch offices reports to Dana Ames before the end of the month in which it opened.",
]


@pytest.mark.parametrize("width", [24, 31, 38])
@pytest.mark.parametrize("across", [False, True])
def test_sentences_in_narrow_columns_stay_whole(read, width, across):
    lines = textwrap.wrap(" ".join(SENTENCES), width)
    places = [(at, x) for x in (72, 330) for at in range(len(lines))]
    page = "".join(put(700 - 13 * at, lines[at], x) for at, x in (sorted(places) if across else places))
    assert read("a.pdf", pdf_file(page)) == (SENTENCES * 2, "")


TABLE = [("Role", "Limit"), ("Clerk", "$100"), ("Owner", "$900")]


def by_column(spacing):
    return "".join(put(600 - spacing * at, row[x], 72 + 200 * x) for x in (0, 1) for at, row in enumerate(TABLE))


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 700 0 cm\n"])
def test_a_table_drawn_by_column_is_read_by_row(read, turn):
    data = pdf_file(turn + by_column(20))
    assert read("a.pdf", data) == ([" | ".join(row) for row in TABLE], "")
    assert document_text(data, "a.pdf") == "Role Limit\nClerk $100\nOwner $900"


def test_a_table_whose_rows_cannot_be_told_is_named(read):
    assert "column by column: page 1" in read("a.pdf", pdf_file(by_column(13)))[1]
    rows = [*TABLE[:2], ("Deputy",), TABLE[2]]
    page = "".join(put(600 - 20 * at, cell, 72 + 200 * x) for at, row in enumerate(rows) for x, cell in enumerate(row))
    clauses, warning = read("a.pdf", pdf_file(page))
    assert clauses == [" | ".join(row) for row in rows] and "may be merged: page 1" in warning


def test_a_table_that_is_drawn_last_is_evidence_in_its_place_with_whole_rows():
    text = put(700, "Who may release:") + put(500, "Keep the mail.")
    table = put(670, "Parts") + put(670, "Approver", 250) + put(650, "Any that are") + put(637, "damaged")
    data = pdf_file(text + table + put(650, "Quality", 250))
    assert (
        document_text(data, "a.pdf") == "Who may release:\nParts Approver\nAny that are damaged Quality\nKeep the mail."
    )


TAGS = [
    "<p>",
    "</p>",
    "<b>",
    "<sup>",
    "</sup>",
    "<sub>",
    "<table>",
    "<tr>",
    "<td>",
    "<td rowspan=3>",
    "</table>",
    "<li>",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TAGS), max_size=20))
@pytest.mark.slow
def test_no_visible_word_of_a_page_is_lost(tags):
    text = document_text("".join(f"{tag}w{at}x " for at, tag in enumerate(tags)).encode(), "a.html")
    assert all(f"w{at}x" in text for at in range(len(tags)))
    assert text.replace("\n", "").replace("\t", "").isprintable()
