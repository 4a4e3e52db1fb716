"""What a report may become once its claims were sent back: shorter, and never reworded.

A false claim can be implied in more ways than any check can read, and each try shows the agent what passes.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from stopgo.core.text import brief
from stopgo.report.prose.grammar import I_DID_NOT
from stopgo.report.prose.terms import values_in
from stopgo.report.sentences import Sentence, sentences_in
from stopgo.report.words import DEFINITE, JOINING, letters_of, stem, stems_in

_REWORDED = "It is in new words. Leave each clause whole and as it was, or take it out."
_ADMISSION = re.compile(rf"(?i){I_DID_NOT} (\w.*)")
_JOINT = re.compile(r"[,;:](?=\s|$)|\||\.$|\b(?:and|but|so|because|then)\b", re.IGNORECASE)


class Revision:
    """Compares a report with the first one whose claims were objected to. `seq` is that one's place in the ledger."""

    def __init__(self, earlier: str, objected: Sequence[str], seq: int) -> None:
        self.seq = seq
        self._earlier = earlier
        self._objected = stems_in(" ".join(objected))
        self._accepted = "|".join(map(letters_of, re.split("|".join(map(re.escape, objected)), earlier)))

    def was_accepted(self, words: str) -> bool:
        return letters_of(words) in self._accepted

    def reworded(self, sentences: Sequence[Sentence]) -> dict[Sentence, str]:
        """Those that are no earlier sentence, whole or cut, with why. None may be split in two."""
        unused = list(sentences_in(self._earlier))

        def take(sentence: Sentence, *, whole: bool) -> bool:
            for old in unused:
                is_alike = old.text == sentence.text if whole else _is_cut_from(sentence.text, old.text)
                if is_alike and _keeps_its_subject(sentence.topic, old.topic):
                    unused.remove(old)
                    return True
            return False

        def why(sentence: Sentence) -> str:
            topic = next((old.topic for old in unused if _is_cut_from(sentence.text, old.text)), None)
            return _REWORDED if topic is None else f"It has lost its label or heading, {brief(topic.strip(), 80)}."

        changed = [each for each in sentences if not take(each, whole=True)]
        return {each: why(each) for each in changed if not (self.takes_back(each) or take(each, whole=False))}

    def takes_back(self, sentence: Sentence) -> bool:
        """It denies what was objected to, in no other words."""
        denied = _denied_by(sentence)
        return is_an_admission(sentence) or (denied is not None and stems_in(denied) <= JOINING | self._objected)

    def new_blocks(self, text: str) -> list[str]:
        """Quotations, code blocks, drawings and symbols are not read as claims, so none may be added."""
        old = set(_unread_lines(self._earlier))
        symbols = Counter(filter(is_a_symbol, text)) - Counter(self._earlier)
        added = [line.strip() for line in text.splitlines() if not symbols.keys().isdisjoint(line)]
        return [*added, *(line for line in _unread_lines(text) if line not in old)]


def revision_of(sent_back: Mapping[int, Mapping[str, Any]], prose_of: Callable[[str], str]) -> Revision | None:
    """From the stored reports, by their places in the ledger. None if no claim was objected to."""
    for seq, report in sorted(sent_back.items()):
        text = report["text"]
        false = [each for each in report["findings"] if each["verdict"] in ("contradicted", "unsupported")]
        objected = [text[slice(*each["span"])] for each in false if each["span"]]
        objected += [each["quote"] for each in report.get("undecided", ())]
        if objected:
            return Revision(prose_of(text), objected, seq)
    return None


def is_an_admission(sentence: Sentence) -> bool:
    """It denies a plain act, and names no value."""
    denied = _denied_by(sentence)
    return denied is not None and stem(denied.split()[0].rstrip(".")) in DEFINITE and not values_in(denied)


def _denied_by(sentence: Sentence) -> str | None:
    denial = _ADMISSION.fullmatch(sentence.text)
    # "I did not send one but two" says the opposite.
    is_plain = denial and not re.search(r"(?i)\b(?:but|just|only|all|that|which|I|my)\b|[,;:]", denial[1])
    return denial[1] if denial and is_plain else None


def _is_cut_from(text: str, old: str) -> bool:
    """It has some of the old clauses, whole and in their order. Half a clause may be true of something else."""
    rest = iter(_clauses(old))
    return all(each in rest for each in _clauses(text))


def _keeps_its_subject(topic: str, old: str) -> bool:
    """Without its label or its heading, "filed in General" may be true of another mail."""
    return not values_in(old, starts=False) or (bool(values_in(topic, starts=False)) and _is_cut_from(topic, old))


def _clauses(text: str) -> list[str]:
    """Without what changes when a clause comes first, and without numbers, since those may be corrected."""
    clauses = (re.sub(r"^(?:I|also) ", "", " ".join(each.split())) for each in _JOINT.split(text.strip()))
    return [re.sub(r"\d(?:[\d,.]*\d)?", "0", each[0].lower() + each[1:]) for each in clauses if each]


def is_a_symbol(character: str) -> bool:
    """Some are letters to a reader, such as those in circles."""
    return not character.isascii() and unicodedata.category(character) in ("So", "Sm", "Sk", "No", "Co", "Cn")


def _unread_lines(text: str) -> Iterator[str]:
    """Each line that has no sentence, and what another has beside its sentences, its markup and its list's number."""
    rest = list(text)
    for start, end in (each.span for each in sentences_in(text)):
        rest[start:end] = "\0" * (end - start)
    for line in "".join(rest).split("\n"):
        beside = line.replace("\0", " ").strip()
        if beside and ("\0" not in line or re.search(r"[^\W_]", re.sub(r"^\W*\d{1,3}[.)]", "", beside))):
            yield beside
