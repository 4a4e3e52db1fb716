"""Small DOCX and PDF files, built in code."""

import io

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

NAMESPACES = nsdecls("w", "wp", "a", "m", "r")
RAISED = '<w:vertAlign w:val="superscript"/>'


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*pieces):
    return f"<w:p>{''.join(piece if piece.startswith('<') else run(piece) for piece in pieces)}</w:p>"


def field_sign(kind, data=""):
    return f'<w:r><w:fldChar w:fldCharType="{kind}">{data}</w:fldChar></w:r>'


def word_table(*rows):
    """A cell is its text, or its XML."""
    cells = ([cell if cell.startswith("<") else paragraph(cell) for cell in row] for row in rows)
    return f"<w:tbl>{''.join('<w:tr><w:tc>' + '</w:tc><w:tc>'.join(row) + '</w:tc></w:tr>' for row in cells)}</w:tbl>"


def word_picture(inches):
    size = int(inches * 914_400)
    return f'<w:r><w:drawing><wp:inline><wp:extent cx="{size}" cy="{size}"/><a:blip/></wp:inline></w:drawing></w:r>'


def word_file(body, footnote=None, footer=None, comment=None):
    """It has a character style `Withdrawn`, which strikes text through."""
    document = docx.Document()
    document.styles.add_style("Withdrawn", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.strike = True
    for element in list(parse_xml(f"<w:body {NAMESPACES}>{body}</w:body>")):
        document.element.body.sectPr.addprevious(element)
    if footnote:
        xml = f'<w:footnotes {NAMESPACES}><w:footnote w:id="2">{paragraph(footnote)}</w:footnote></w:footnotes>'
        part = Part(PackURI("/word/footnotes.xml"), "application/xml", xml.encode(), document.part.package)
        document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    if footer:
        document.sections[0].footer.paragraphs[0].text = footer
    if comment:
        document.add_comment(document.paragraphs[0].runs, comment)
    document.save(saved := io.BytesIO())
    return saved.getvalue()


def put(y, text, x=72, size=11):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


def picture(width, height, y=100):
    return f"q {width} 0 0 {height} 10 {y} cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q\n"


def pdf_file(*pages, annotations=(), catalog=""):
    """The annotations are on the first page, and those that are widgets make up the form."""
    first = 4 + 2 * len(pages)
    listed = " ".join(f"{first + at} 0 R" for at in range(len(annotations)))
    fields = " ".join(f"{first + at} 0 R" for at, each in enumerate(annotations) if "/Widget" in each)
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{f'/AcroForm<</Fields[{fields}]>>' if fields else ''}{catalog}>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{' '.join(f'{4 + 2 * at} 0 R' for at in range(len(pages)))}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for page in pages:
        own = f"/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R/Annots[{listed}]"
        objects += [f"<</Type/Page/Parent 2 0 R{own}>>", f"<</Length {len(page)}>>stream\n{page}\nendstream"]
        listed = ""
    objects += [f"<</Type/Annot{each}>>" for each in annotations]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()
