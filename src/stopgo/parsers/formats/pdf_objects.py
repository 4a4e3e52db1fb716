"""Reads a PDF page's pictures, lines, form fields and annotations. It runs in the worker process."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pypdfium2  # type: ignore[import-untyped]
from pypdfium2 import raw

from stopgo.parsers.formats.marks import TICKED, UNTICKED

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""

_THIN = 2.5
_LARGE = 0.1
"""A share of the page. Pictures that cover less are taken for logos and signatures."""
_SCANT = 20
_TEXT_OVER_PICTURE = 100
_OUTLINED_LETTERS = 40
_MOST_DEPTH = 15
_MARKINGS = (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_REDACT, raw.FPDF_ANNOT_CARET)
_EMBEDDED = (raw.FPDF_ANNOT_FILEATTACHMENT, raw.FPDF_ANNOT_SOUND, raw.FPDF_ANNOT_MOVIE, raw.FPDF_ANNOT_RICHMEDIA)


@dataclass
class Objects:
    """What one page contains besides its text."""

    strokes: list[Box] = field(default_factory=list)
    """Thin lines, any of which may strike text through."""
    entries: list[tuple[Box, str]] = field(default_factory=list)
    """What was filled in or typed over the page."""
    comments: list[str] = field(default_factory=list)
    gaps: set[str] = field(default_factory=set)
    """The parts that were not read, as names of `Gap` members."""


def objects_of(page: Any, text_page: Any) -> Objects:
    found = Objects()
    _drawn(page, text_page, found)
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, at)
        _annotated(annotation, page.pdf.formenv, found)
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _drawn(page: Any, text_page: Any, found: Objects) -> None:
    pictures = []
    shapes = 0
    invisible = False
    for kind, handle, matrix in _leaves(page.raw, None, 0):
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            invisible |= raw.FPDFTextObj_GetTextRenderMode(handle) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
            continue
        left, bottom, right, top = box = _bounds(handle, matrix)
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            pictures.append(box)
        elif min(top - bottom, right - left) < _THIN:
            found.strokes.append(box)
        else:
            shapes += raw.FPDFPath_CountSegments(handle) // 6
    # Pictures with text over them do not count: they are letterheads, or scans that have had OCR.
    bare = [box for box in pictures if len(text_page.get_text_bounded(*box)) < _TEXT_OVER_PICTURE]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bare)
    if text_page.count_chars() < _SCANT and (pictures or shapes > _OUTLINED_LETTERS):
        found.gaps.add("SCAN")
    elif covered > _LARGE * page.get_width() * page.get_height():
        found.gaps.add("PICTURE")
    elif invisible and not pictures:
        found.gaps.add("INVISIBLE")


def _leaves(parent: Any, matrix: Any, depth: int) -> Iterator[tuple[int, Any, Any]]:
    """Each object's kind, its handle, and the matrix from its coordinates to the page's."""
    if depth > _MOST_DEPTH:
        raise ValueError(f"it has more than {_MOST_DEPTH} levels of nesting")
    count = raw.FPDFFormObj_CountObjects if depth else raw.FPDFPage_CountObjects
    get = raw.FPDFFormObj_GetObject if depth else raw.FPDFPage_GetObject
    for at in range(count(parent)):
        handle = get(parent, at)
        kind = raw.FPDFPageObj_GetType(handle)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            own = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(handle, own)
            inner = pypdfium2.PdfMatrix.from_raw(own)
            yield from _leaves(handle, inner.multiply(matrix) if matrix else inner, depth + 1)
        else:
            yield kind, handle, matrix


def _bounds(handle: Any, matrix: Any) -> Box:
    edges = [ctypes.c_float() for _ in range(4)]
    raw.FPDFPageObj_GetBounds(handle, *edges)
    left, bottom, right, top = (edge.value for edge in edges)
    return matrix.on_rect(left, bottom, right, top) if matrix else (left, bottom, right, top)


def _annotated(annotation: Any, form: Any, found: Objects) -> None:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
        return
    rect = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rect)
    left, right = sorted((rect.left, rect.right))
    bottom, top = sorted((rect.bottom, rect.top))
    is_field = kind == raw.FPDF_ANNOT_WIDGET
    text = _filled(annotation, form) if is_field else _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW):
        if text not in ("", UNTICKED):
            found.gaps.add("HIDDEN")
    elif kind in _MARKINGS or kind in _EMBEDDED:
        found.gaps.add("MARKING" if kind in _MARKINGS else "EMBEDDED")
    elif kind == raw.FPDF_ANNOT_STRIKEOUT:
        found.strokes += _middles(annotation, (left, bottom, right, top))
    elif text and (is_field or kind == raw.FPDF_ANNOT_FREETEXT):
        found.entries.append(((left, bottom, right, top), text))
    elif text:
        found.comments.append(text)


def _middles(annotation: Any, whole: Box) -> Iterator[Box]:
    """The line that a strike-out annotation draws through each stretch of text."""
    boxes = []
    for at in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        quad = raw.FS_QUADPOINTSF()
        raw.FPDFAnnot_GetAttachmentPoints(annotation, at, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        boxes.append((min(xs), min(ys), max(xs), max(ys)))
    for left, bottom, right, top in boxes or [whole]:
        yield left, (bottom + top) / 2, right, (bottom + top) / 2


def _filled(widget: Any, form: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return TICKED if raw.FPDFAnnot_IsChecked(form, widget) else UNTICKED
    if kind in (raw.FPDF_FORMFIELD_PUSHBUTTON, raw.FPDF_FORMFIELD_SIGNATURE):
        return ""
    if kind < 0:  # The document's form does not list it, and viewers still show it.
        return _string(raw.FPDFAnnot_GetStringValue, widget, b"V")
    options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
    chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, widget, at)]
    labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, at) for at in chosen)
    return labels or _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)


def _string(function: Callable[..., int], *arguments: object) -> str:
    """PDFium gives the size first, and then the text as UTF-16."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[: max(size - 2, 0)].decode("utf-16-le", "replace").split())
