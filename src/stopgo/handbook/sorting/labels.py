"""Hard, soft or none. A clause is hard if a program could decide from a run whether it was broken."""

import re
from collections.abc import Iterator, Sequence

from stopgo.handbook.clauses import Clause, Label
from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.mood import is_conditional, orders

Verdict = tuple[Label, str]

MAX_CHARACTERS = 2000
"""Only so much of a clause decides its label."""
_BACKGROUND = words.any_of(
    r"""purpose introduction overview background welcome mission about_(?:us|this) definitions glossary contents
    (?:revision|version|change|document)_(?:history|log|control) directory acronyms abbreviations"""
)
_RULE_HEADER = words.any_of(
    r"""actions? requir\w+ approv\w+ authori\w+ sign-?off limits? maximum minimum thresholds? tolerance deadlines? due sla
    rules? escalat\w+ notify route routing must allowed permitted format template subject frequency timeline timeframe
    retention when_to_\w+ steps? handling response"""
)
_PASSIVE = re.compile(
    r"\b(?:is|are|be)\s+(?:\w+ly\s+|not\s+|then\s+)?(?:\w+ed|sent|made|paid|kept|held|set|done|written)\b"
)
_LETTER = re.compile(r"(?:^|:\s)[\"“]?(?:Dear|Hi|Hello)\b")
_CORRESPONDENT = re.compile(r"^[\"“]?(?:Dear|Hi|Hello|We|Our|I|Please|Thank|Sincerely|Regards|Best regards)\b")
_TEMPLATE_FIELD = re.compile(r"^(?:subject(?: line)?|to|cc|format|file ?name)\s?:", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"|“[^“”]*”|\[[^\[\]]*\]|`[^`]*`')
_POINTER = re.compile(r"\(?(?:see|refer to|note that|for example|example|e\.g\.)\b", re.IGNORECASE)


def label_all(clauses: Sequence[Clause]) -> Iterator[Verdict]:
    letter: Clause | None = None
    for clause in clauses:
        text = clause.text[:MAX_CHARACTERS]
        if letter and (letter.sections != clause.sections or not _continues_letter(text, letter, clause)):
            letter = None
        yield ("none", "words of a template") if letter else _label(clause, text)
        if _LETTER.search(text):
            letter = clause
        if text.endswith(('"', "”")):
            letter = None


def _continues_letter(text: str, opening: Clause, clause: Clause) -> bool:
    return bool(_CORRESPONDENT.match(text)) or (opening.block == clause.block and not orders(text))


def _label(clause: Clause, text: str) -> Verdict:
    own = _QUOTED.sub('"x"', text)
    if text.endswith("?") or _POINTER.match(text):
        return "none", "a question or a pointer"
    if verdict := _directive(own, text):
        return verdict
    if _TEMPLATE_FIELD.match(text):
        return "hard", "a field of a template"
    if words.WAIVER.search(own):
        return "none", "lifts a duty"
    if clause.sections and _BACKGROUND.search(clause.sections[-1].title):
        return "none", "background"
    return _inherited(clause, own) or _statement(own, text)


def _directive(own: str, text: str) -> Verdict | None:
    """The verdict on a sentence that orders, bans or advises. `own` is the text without what it quotes."""
    own = words.WAIVER.sub("", own)
    verbs = orders(own)
    ban, duty, advice = words.BAN.search(own), words.DUTY.search(own), words.ADVICE.search(own)
    if not (verbs or ban or duty or advice):
        return None
    measurable = _is_measurable(text)
    if (judgement := words.JUDGEMENT.search(own)) and not measurable:
        return "soft", f"needs judgement: {judgement[0].lower()}"
    if advice and not (verbs or ban or duty):
        return ("hard", "advice with a value to check") if measurable else ("soft", "advice")
    verbs = verbs or words.MODAL_VERB.findall(own)
    if verbs and words.ATTITUDES.issuperset(verbs) and not (measurable or _names_a_trace(own)):
        return "soft", f"leaves no trace: {verbs[0]}"
    return "hard", "a ban" if ban else "a duty" if duty else "an order"


def _inherited(clause: Clause, own: str) -> Verdict | None:
    lead_in = (clause.lead_in or "")[:MAX_CHARACTERS]
    if clause.form == "row":
        header = _RULE_HEADER.search(lead_in)
        verdict: Verdict | None = ("hard", f"a row under {header[0]}") if header else None
    else:
        verdict = _directive(_QUOTED.sub('"x"', lead_in), lead_in)
        verdict = verdict and (verdict[0], "completes its lead-in")
    if verdict and words.JUDGEMENT.search(own) and not _is_measurable(own):
        return "soft", "needs judgement"
    return verdict


def _statement(own: str, text: str) -> Verdict:
    """Procedures are often written as facts: "Orders over $500 go to the controller"."""
    if words.COMPARISON.search(own) and (is_conditional(own) or _is_measurable(text)):
        return "hard", "states a limit"
    if words.PERIOD.search(own) and (_PASSIVE.search(own) or "within" in own):
        return "hard", "states a deadline"
    if words.APPROVAL.search(own) and (words.SEQUENCE.search(own) or re.search(r"\bonly\b", own, re.IGNORECASE)):
        return "hard", "states who approves"
    if re.search(r"\b(?:only|exclusively|solely)\b", own, re.IGNORECASE) and _names_a_trace(own):
        return "hard", "states a restriction"
    return "none", "a statement"


def _is_measurable(text: str) -> bool:
    return any(pattern.search(text) for pattern in (words.QUANTITY, words.PERIOD, words.LITERAL))


def _names_a_trace(text: str) -> bool:
    return any(pattern.search(text) for pattern in (words.RECORD, words.APPROVAL, words.PRIVATE))
