"""Text that a PDF shows well but stores badly."""

import re
from collections import Counter, defaultdict
from itertools import groupby

from stopgo.handbook.reading.pages import Page, Run

# What commonly stands around each ligature in English.
_AROUND = {
    "ti": r"[acpnuise]_on|_v[ei]|[a-z]_ng|_me\b|_mel|[ni]_al|[an]_en[tc]|[on]_f[iy]|_ty|_cal",
    "tt": r"wri_en|\ba_(?:ach|e[mn]|orn|rib)|\b(?:le|ma|be|la|pa)_er|mi_e[de]|li_le",
    "ft": r"\ba_er|\bo_en|so_ware|\b(?:dra|shi|gi|le)_(?:s?\b|ed)",
    "tf": r"(?:pla|por)_o[rl]",
    "fi": r"_(?:rst|rm|nal|nanc|eld|le[ds]?\b|nd)|(?:ci|ti|ri|ne)_(?:c|ed|t)",
    "fl": r"_(?:ag|ow|ight|oor)|(?:re|con)_[ei]ct",
    "ff": r"\b(?:e|a)_ect|sta_|di_er|\bo_er",
    "ffi": r"\b(?:o|e|su|di)_c[eiu]",
}
_SIGNS = {ligature: re.compile(around) for ligature, around in _AROUND.items()}
_STRAY = re.compile(r"[^a-z\s.,\-/@'\u2019_()\[\]\u2013\u2014\u00df-\u024f\ufffe](?<=[a-z].)(?=[a-z])")
_UNREADABLE = re.compile(r"[\ufffd\x00-\x08\x0e-\x1b]|(?<=\w)[\ue000-\uf8ff]|\(cid:\d+\)")
_FEWEST_SIGNS = 3
_SCANT = 20


def mend(pages: list[Page]) -> list[str]:
    """Puts back the ligatures that were stored as other characters, and warns of all damage."""
    runs = [run for page in pages for run in page.runs]
    mended = _mend_ligatures(runs)
    scans = {page.number for page in pages if page.has_image and sum(len(run.text) for run in page.runs) < _SCANT}
    unreadable = {run.page for run in runs if _UNREADABLE.search(run.text, 1)}
    findings = (
        (scans, "Only a picture, perhaps a scan, is on {}. No rule there was read: run OCR on the file."),
        (mended, "Ligatures are damaged on {}. Most were put back, but some words may be wrong: export it again."),
        (unreadable, "Some characters cannot be read on {}. Check the clauses from there, or export it again."),
    )
    return [message.format(_named(numbers)) for numbers, message in findings if numbers]


def _mend_ligatures(runs: list[Run]) -> set[int]:
    """Each font stores a ligature as one wrong character throughout, so the words around it vote on which it is."""
    votes: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for run in runs:
        for stray in _STRAY.finditer(run.text):
            at = stray.start()
            around = f"{run.text[max(at - 6, 0) : at]}_{run.text[at + 1 : at + 7]}".lower()
            votes[run.font, stray[0]][next((name for name, sign in _SIGNS.items() if sign.search(around)), "")] += 1
    meant: defaultdict[str, dict[str, str]] = defaultdict(dict)
    signs = 0
    for (font, character), counts in votes.items():
        ligature = max(_AROUND, key=counts.__getitem__)
        if counts[ligature] > 0.4 * counts.total():
            meant[font][character] = ligature
            signs += counts[ligature]
    if signs < _FEWEST_SIGNS:
        return set()
    # A line may change font, so a character that is surely wrong in one font is suspect in all.
    anywhere = {character: ligature for known in meant.values() for character, ligature in known.items()}
    pattern = re.compile(rf"[{re.escape(''.join(anywhere))}](?=[a-z])")
    pages = set()
    for run in runs:
        known = anywhere | meant[run.font]
        if (text := pattern.sub(lambda stray: _put_back(stray, known), run.text)) != run.text:  # noqa: B023
            run.text = text
            pages.add(run.page)
    return pages


def _put_back(stray: re.Match[str], known: dict[str, str]) -> str:
    before, after = stray.string[stray.start() - 1 : stray.start()], stray.string[stray.end() : stray.end() + 6]
    starts_word = not stray[0].isalpha() and not before.isalnum() and re.match(r"(?!rd\b|th\b|[ap]m\b)[a-z]{2}", after)
    return known[stray[0]] if before.isalpha() or starts_word else stray[0]


def _named(numbers: set[int]) -> str:
    spans = [[page for _, page in span] for _, span in groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0])]
    listed = ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
    return f"page{'s' if len(numbers) > 1 else ''} {listed}"
