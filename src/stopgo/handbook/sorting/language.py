"""Finds the parts of a handbook that are not in English, where the sorter would miss every rule."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

from stopgo.core.sentences import ends_sentence
from stopgo.handbook.sorting import words
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.parsers.untrusted import quoted

# Words that are common in English, and rare in other languages.
_ENGLISH = words.ACTS | words.ATTITUDES | words.word_set(
    """the and that this these those with without within from into must shall should may can cannot could would not
    never always only are were been being has have does it its they their them you your our when where which who what if
    unless until before after than then any every each other more less above below between through about or be please"""
)  # fmt: skip
# Words that English shares with other languages. They count as English only if nothing else suggests otherwise.
_SHARED = words.word_set("a an in is of to for on at by as no do all will was we so over under per up out i")
# The commonest words of other languages in the Latin alphabet: German, Dutch and the Nordic ones; French, Spanish,
# Portuguese, Italian and Romanian; the Slavic ones; and Finnish, Hungarian, Turkish, Indonesian, Tagalog and Swahili.
_FOREIGN = words.word_set(
    """der die das den dem des ein eine einen einem einer und oder nicht nie niemals kein keine ist sind wird werden
    muss darf soll mit von vom zu zum zur im bei nach vor auf aus nur sich sie wenn ohne durch alle immer
    de het een en van niet nooit geen moet moeten mag mogen worden wordt zijn voor naar aan op te bij boven
    och og att av ikke inte ska skal aldrig aldri eller som til er det ett med
    le la les du un une et ou ne pas jamais doit doivent est sont au aux dans pour par sur avec sans que qui tout toute
    el los las una del al y se es debe deben nunca por para con sin su sus antes
    os da dos um uma em ao deve devem com sem pelo pela ser
    il lo gli di della delle dei degli dal dalla che non mai devono essere sono si nu sau trebuie pentru cu
    nie jest sie musi przez dla od na ze nigdy je jsou nikdy pro nebo mora biti ili za
    ja ei tai ovat tulee az egy nem kell ve bir bu ile veya asla
    yang dan untuk dengan tidak harus dari oleh ke atau ang ng mga sa ay dapat ya wa kwa lazima katika"""
)
_WORD = re.compile(r"[^\W\d_]+")
_NOT_PROSE = re.compile(
    r"(?a:(?<![!-~])[!-~]*?\w[./@_\\=\d]\w[!-~]*)"  # Code and addresses.
    r"|(?<=\w) (?:van|von|de|del|da|di|dos)(?: la| der| den)? (?=[A-Z])"  # As in "Ana de la Cruz".
)
_QUOTATION = re.compile(
    r'"[^"]{1,200}"|[\u201c\u201e][^\u201c\u201d]{1,200}[\u201c\u201d]|\u00ab[^\u00bb]{1,200}\u00bb'
)
_FEWEST_SIGNS = 2
_LETTERS_IN_A_WORD = 4
"""For scripts that have no capitals, some of which have no spaces."""
_LONGEST_QUOTATION = 200
_LONG_WITHOUT_ENGLISH = 20
"""A passage with this many words and no English one is in another language, even if no word of it is known here."""
_MOST_PLACES = 10


def not_in_english(clauses: Sequence[Clause]) -> list[Clause]:
    """The clauses in another language, in order. Names, tables of codes and short quotations do not count."""
    leanings = [_leaning(clause.text[: words.MAX_CHARACTERS]) for clause in clauses]
    # With no English at all, one sign is enough.
    fewest = _FEWEST_SIGNS if any(leaning < 0 for leaning in leanings) else 1
    found: list[Clause] = []
    for is_english, group in groupby(range(len(clauses)), lambda at: leanings[at] < 0):
        places = list(group)
        foreign = [at for at in places if leanings[at] >= fewest]
        if is_english or (len(foreign) == 1 and _is_quotation(clauses, foreign[0])):
            continue
        if not foreign:
            prose = [at for at in places if _plain_words(clauses[at])]
            total = sum(_plain_words(clauses[at]) for at in prose)
            foreign = prose if total >= _LONG_WITHOUT_ENGLISH or (len(places) == len(clauses) and total > 7) else []
        sections = {clauses[at].sections for at in foreign}
        found += [clauses[at] for at in places if clauses[at].sections in sections]
    return found


def cannot_sort(name: str, foreign: Sequence[Clause], total: int) -> str:
    """The message that tells the user which clauses were not sorted."""
    fix = "The sorter reads English only. Give it a translation, or label those clauses with `stopgo sort --set`."
    if len(foreign) == total:
        return f"Cannot sort {quoted(name)}: it is not in English. {fix}"
    places = list(_places(foreign))
    more = f"; and {len(places) - _MOST_PLACES:,} more" if len(places) > _MOST_PLACES else ""
    listed = "; ".join(places[:_MOST_PLACES]) + more
    share = f"{len(foreign):,} of the {total:,} clauses"
    return f"Cannot sort {share} of {quoted(name)}, which are not in English: {listed}. {fix}"


def _places(clauses: Sequence[Clause]) -> Iterator[str]:
    for section, group in groupby(clauses, lambda clause: clause.section):
        start = f"from {quoted(next(group).text)}"
        yield f"section {quoted(section)}, {start}" if section else start


def _leaning(text: str) -> int:
    """Under 0 for English, and otherwise the number of signs of another language."""
    outside = _QUOTATION.sub(" ", text)
    if outside != text and _signs(outside) < 0:
        return -1
    return _signs(text)


def _signs(text: str) -> int:
    text = _NOT_PROSE.sub(" ", unicodedata.normalize("NFC", text))
    english = foreign = shared = caseless = 0
    for at, word in enumerate(_WORD.findall(text)):
        small = word.lower()
        if small in _ENGLISH or small.removesuffix("s") in _ENGLISH or small.removesuffix("ed") in _ENGLISH:
            english += 1
        elif small in _SHARED:
            shared += 1
        elif small == word.upper():
            caseless += len(word)
        elif word.islower() or (word.istitle() and at == 0) or (text.isupper() and ends_sentence(text)):
            # Any other word with a capital may be a name.
            foreign += (small in _FOREIGN and len(text) > 15) or (not word.isascii() and not word.istitle())
    if caseless > 2 * _LETTERS_IN_A_WORD or ends_sentence(text):
        foreign += caseless // _LETTERS_IN_A_WORD
    if foreign > english:
        return 0 if english and english + shared > foreign else foreign
    return -1 if english or shared > 1 else 0


def _plain_words(clause: Clause) -> int:
    """How many words of a sentence are in lower case, and so are not names."""
    count = sum(word.islower() for word in _WORD.findall(_NOT_PROSE.sub(" ", clause.text[: words.MAX_CHARACTERS])))
    return count if count > 2 and ends_sentence(clause.text) else 0


def _is_quotation(clauses: Sequence[Clause], at: int) -> bool:
    """Whether a clause is one short quotation after English text: in quotation marks, or introduced by a colon."""
    clause = clauses[at]
    above = clauses[at - 1] if at else None
    if above is None or above.sections != clause.sections or len(clause.text) > _LONGEST_QUOTATION:
        return False
    return bool(_QUOTATION.match(clause.text)) or (above.text.endswith(":") and clause.form == "sentence")
