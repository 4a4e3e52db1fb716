"""Detects and repairs text that a PDF draws correctly but stores as the wrong characters."""

import re
from collections import Counter, defaultdict

from stopgo.parsers.formats.gaps import Gap, Gaps
from stopgo.parsers.formats.pdf_pages import Page

# What commonly stands around each ligature in English. The first wins a tie.
_AROUND = {
    "tti": r"(?:\b[sgl]e|mi|\b[pc]u|\bspli)_ng",
    "ti": r"[acpnuise]_on|_v[ei]|[a-z]_ng|_me\b|_mel|[ni]_al|[an]_en[tc]|[on]_f[iy]|_ty|_cal",
    "tt": r"wri_en|\ba_(?:ach|e[mn]|orn|rib)|\b(?:le|ma|be|la|pa)_er|mi_e[de]|li_le",
    "ft": r"\ba_er|\bo_en|so_ware|\b(?:dra|shi|gi|le)_(?:s?\b|ed|ing)",
    "tf": r"(?:pla|por)_o[rl]|[a-z]_(?:ul\b|all|ield)",
    "fi": r"_(?:rst|rm|nal|nanc|eld|le[ds]?\b|nd)|(?:ci|ti|ri|ne)_(?:c|ed|t)",
    "fl": r"_(?:ag|ow|ight|oor)|(?:re|con)_[ei]ct",
    "ff": r"\b(?:e|a)_ect|sta_|di_er|\bo_er",
    "ffi": r"\b(?:o|e|su|di)_c[eiu]",
}
_SIGNS = {ligature: re.compile(around) for ligature, around in _AROUND.items()}
_STRAY = re.compile(r"[^a-z\s.,\-/@'\u2019_()\[\]\u2013\u2014\u00df-\u024f\ufffe](?<=[a-z].)(?=[a-z])")
_UNREADABLE = re.compile(r"[\ufffd\x00-\x08\x0e-\x1b\ue000-\uf8ff]")
_FEWEST_SIGNS = 3
_AGREEMENT = 0.4

Glyph = tuple[str, str, int]


def has_damaged_ligatures(pages: list[Page]) -> bool:
    text = "\n".join(run.text for page in pages for run in page.runs)
    votes = [_fitting(text, stray.start()) for stray in _STRAY.finditer(text)]
    return sum(map(bool, votes)) >= max(_FEWEST_SIGNS, _AGREEMENT * len(votes))


def damaged_pages(pages: list[Page]) -> list[int]:
    """The numbers of the pages with a damaged ligature, if the document has enough of them to tell."""
    if not has_damaged_ligatures(pages):
        return []
    return [page.number for page in pages if any(_shows_damage(run.text) for run in page.runs)]


def repair_ligatures(pages: list[Page]) -> set[int]:
    """Restores damaged ligatures in place, and returns the numbers of the pages that had one.

    A font stores a ligature as the same wrong character throughout, so the words around it vote on which ligature it
    is. Its width tells it apart from the real character.
    """
    places = defaultdict(list)
    runs = [(page.number, run) for page in pages for run in page.runs]
    for _, run in runs:
        for at, (character, (font, width)) in enumerate(zip(run.text, run.glyphs, strict=False)):
            places[character, font, width].append((run.text, at))
    widths: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for character, font, width in places:
        widths[character, font].append(width)
    meant: dict[Glyph, str] = {}
    for (character, font, width), found in places.items():
        second = width > 1.15 * min(widths[character, font])
        if not width or character.isspace() or (character.islower() and not second):
            continue
        votes = Counter(ligature for text, at in found for ligature in _fitting(text, at))
        ligature = max(_AROUND, key=votes.__getitem__)
        inside = any(text[at - 1 : at].islower() and text[at + 1 : at + 2].islower() for text, at in found)
        if (second or inside) and votes[ligature] > _AGREEMENT * len(found):
            meant[character, font, width] = ligature
    repaired = set()
    for number, run in runs:
        text = "".join(meant.get((own, *glyph), own) for own, glyph in zip(run.text, run.glyphs, strict=True))
        if text != run.text or _shows_damage(text):
            repaired.add(number)
        run.text = text
    return repaired


def note_unreadable(pages: list[Page], gaps: Gaps) -> None:
    for page in pages:
        # A line's first character may be a bullet from a font of symbols.
        if any(_UNREADABLE.search(run.text, 1) for run in page.runs):
            gaps.add(Gap.CHARACTERS, page.number)


def _shows_damage(text: str) -> bool:
    return any(_fitting(text, stray.start()) for stray in _STRAY.finditer(text))


def _fitting(text: str, at: int) -> list[str]:
    around = f"{text[max(at - 6, 0) : at]}_{text[at + 1 : at + 7]}".lower()
    return [ligature for ligature, sign in _SIGNS.items() if sign.search(around)]
