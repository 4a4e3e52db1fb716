"""Labels each clause hard, soft or none. A clause is hard if a program could tell from a run whether it was broken."""

import re
from collections.abc import Iterator, Sequence

from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.bans import is_listed_as_banned
from stopgo.handbook.sorting.mood import acts_told, conduct, is_conditional, main_clauses, orders, passives
from stopgo.parsers.handbooks.clauses import Clause, Label

Labelled = tuple[Label, str]

TEMPLATE_WORDS: Labelled = ("none", "words of a template")
TEMPLATE_FIELD: Labelled = ("hard", "a field of a template")
_STATEMENT: Labelled = ("none", "a statement")
BACKGROUND = words.any_of(
    r"""purpose introduction overview background welcome mission about_(?:us|this) definitions glossary contents
    (?:revision|version|change|document)_(?:history|log|control) directory acronyms abbreviations"""
)
_RULE_HEADER = words.any_of(
    r"""actions? requir\w+ approv\w+ authori\w+ sign-?off limits? maximum minimum thresholds? tolerance deadlines? due
    sla rules? escalat\w+ notify route routing must allowed permitted format template subject frequency timeline
    timeframe retention conditions? triggers? req when_to_\w+ steps? handling response"""
)
# Headers of tables that say what goes where, who does it, or what a column holds.
_ROUTING_HEADER = words.any_of(
    r"""(?:routes?|routed|goes|go|sends?|sent|posts?|writes?|assigned)_to who_\w+s used?_(?:for|cases?|when)
    recipients? destinations? formulas? ^(?:channel|column|folder)s?"""
)
# A channel, a person's handle, an address, a table, the pattern of a name, or a chain of escalation.
_DESTINATION = re.compile(r"(?<!\w)[#@][a-z]|\w@\w|\w\.(?:xlsx?|csv)\b|YYYY|→")
# A formula, or a list of the values that are allowed.
_VALUES = re.compile(r" = |(?: [/·] [^/·]{1,30}){2}")
_AIM = re.compile(r"(?:objective|purpose|goal|description|background|rationale|why|definition)s?:", re.IGNORECASE)
TEMPLATE_TITLE = re.compile(r"\b(?:template|script|sample (?:letter|email))s?\b", re.IGNORECASE)
_ADDRESSES_READER = words.any_of("please we our us i me my you your")
_ABOUT_ITSELF = re.compile(
    r"This (?:section|chapter|document|handbook|manual|policy|procedure|guide|SOP) (?:describes|covers|explains|defines"
    r"|outlines|sets out|provides|establishes|applies|is)\b"
)
_HEDGE = words.any_of("may might can could often usually typically sometimes generally occasionally not_always")
_QUALITY = re.compile(r"\b(?:must|shall) (?:always )?(?:be|remain|stay) (?!\w+(?:ed|en|t|ly)\b|made|done|paid|held)\w+")
_SPEECH = re.compile(r'"[^"]*"|“[^“”]*”')
_NAME = re.compile(r"[a-z,] [A-Z]")
_BARE_LEAD_IN = re.compile(r"(?i)(?:(?:\w+ ){1,3}(?:must|shall|may|should)(?: not| never| always)?|never|do not):")
_DIGIT = re.compile(r"\d")
_MAKES_A_PAYMENT = words.any_of(
    r"make_(?:[\w-]+_){0,2}(?:payment|transfer|purchase|refund|deposit|withdrawal|booking|reservation)s?"
)
_ONLY = words.any_of("only exclusively solely")
_BARE_BAN = re.compile(r"No (?:[\w-]+ ){0,4}[\w-]+\.$")
# "The appropriate folder" points at a table elsewhere, and asks for no judgement.
_LOOKUP = re.compile(r"\bthe appropriate\b")
_LETTER = re.compile(r"(?:^|:\s)[\"“]?(?:Dear|Hi|Hello)\b")
_CORRESPONDENT = re.compile(r"^[\"“]?(?:Dear|Hi|Hello|We|Our|I|Please|Thank|Sincerely|Regards|Best regards)\b")
_FIELD_LABEL = re.compile(r"^(?:subject(?: line)?|to|cc|format|file ?name)\s?:", re.IGNORECASE)
_OPENS_FORMAT = words.any_of("format naming_convention")
_QUOTED = re.compile(r'"[^"]*"|“[^“”]*”|\[[^\[\]]*\]|`[^`]*`')
_POINTER = re.compile(r"\(?(?:see|refer to|(?:please )?note that|for example|example|e\.g\.)\b", re.IGNORECASE)


def label_all(clauses: Sequence[Clause]) -> list[Labelled]:
    verdicts = list(_label_each(clauses))
    for at, clause in enumerate(clauses[:-1]):
        if clause.form == "row" and clauses[at + 1].lead_in == clause.text and not _is_measurable(clause.text):
            verdicts[at] = "none", "a table's header"
        text = words.spelt_out(clause.text)
        following, _ = verdicts[at + 1]
        if verdicts[at] == _STATEMENT and following != "none" and text.endswith(":") and is_conditional(text):
            verdicts[at] = following, "the condition of what follows"
    return verdicts


def _label_each(clauses: Sequence[Clause]) -> Iterator[Labelled]:
    letter: Clause | None = None
    for clause in clauses:
        text = words.spelt_out(clause.text)
        if letter and (letter.sections != clause.sections or not _continues_letter(text, letter, clause)):
            letter = None
        yield TEMPLATE_WORDS if letter else _label(clause, text)
        if _LETTER.search(text):
            letter = clause
        if text.endswith(('"', "”")):
            letter = None


def _continues_letter(text: str, opening: Clause, clause: Clause) -> bool:
    return bool(_CORRESPONDENT.match(text)) or (opening.block == clause.block and not orders(text))


def _label(clause: Clause, text: str) -> Labelled:
    own = _QUOTED.sub('"x"', text)
    title = clause.sections[-1].title if clause.sections else ""
    if text.endswith("?") or (_POINTER.match(text) and len(orders(own)) < 2):
        return "none", "a question or a pointer"
    if _BARE_LEAD_IN.fullmatch(text):
        return "none", "its items are the rules"
    if _ABOUT_ITSELF.match(text):
        return "none", "background"
    if _AIM.match(text) and not (words.BAN.search(own) or words.DUTY.search(own)):
        return "none", "background"
    in_template = TEMPLATE_TITLE.search(title)
    if in_template and _ADDRESSES_READER.search(own) and not _FIELD_LABEL.match(text):
        return TEMPLATE_WORDS
    if is_listed_as_banned(clause):
        judgement = words.JUDGEMENT.search(own) and _needs_judgement(own, text, orders(own))
        return judgement or ("hard", "in a list of bans")
    if verdict := _directive(own, text):
        return verdict
    if _FIELD_LABEL.match(text):
        return TEMPLATE_FIELD
    introduction = text if text.endswith(":") else text.partition(":")[0]
    if ":" in text and _OPENS_FORMAT.search(introduction):
        return "hard", "opens a format"
    if in_template and clause.form != "row":
        return TEMPLATE_WORDS
    if (waiver := words.WAIVER.search(own)) and "," not in own[: waiver.start()]:
        return "none", "lifts a duty"
    if BACKGROUND.search(title):
        return "none", "background"
    return _inherited(clause, own) or _statement(own, text, is_row=clause.form == "row")


def _directive(own: str, text: str) -> Labelled | None:
    """The verdict on a sentence that orders, bans or advises. `own` is the text without what it quotes."""
    own = _LOOKUP.sub("the", words.WAIVER.sub("", own))
    verbs = orders(own)
    main = main_clauses(own)
    ban = words.BAN.search(main)
    duty = words.DUTY.search(main)
    advice = words.ADVICE.search(main)
    if not (verbs or ban or duty or advice):
        return None
    if (advice or verbs == ["prefer"]) and verbs in ([], ["prefer"]) and not (ban or duty):
        checkable = _is_measurable(text) or (not verbs and words.RECORD.search(own) and not words.JUDGEMENT.search(own))
        return ("hard", "advice that can be checked") if checkable else ("soft", "advice")
    verbs = verbs or words.MODAL_VERB.findall(main)
    if soft := _needs_judgement(own, text, verbs):
        return soft
    if ban:
        return "hard", "a ban"
    return "hard", "a duty" if duty else "an order"


def _needs_judgement(own: str, text: str, verbs: list[str]) -> Labelled | None:
    """A soft verdict if the rule depends on judgement, or if nothing that it asks for would show in a run.

    Else None.
    """
    traced = [verb for verb in verbs if verb not in words.ATTITUDES and verb not in words.LIGHT_ACTS]
    judgement = words.JUDGEMENT.search(own)
    # Beside a word of judgement, a quotation is an example, not a value.
    if _is_measurable(_SPEECH.sub("", text) if judgement else text):
        return None
    if judgement:
        has_plain_step = bool(traced) and words.RECORD.search(own) and len(verbs) > 1
        return None if has_plain_step else ("soft", f"needs judgement: {judgement[0].lower()}")
    if traced or _names_a_trace(own):
        return None
    names_a_thing = any(pattern.search(own) for pattern in (words.PAPER, _NAME, _DIGIT))
    if _MAKES_A_PAYMENT.search(own):
        return None
    if verbs and (words.ATTITUDES.issuperset(verbs) or not names_a_thing):
        return "soft", f"leaves no trace: {verbs[0]}"
    return ("soft", "asks for a quality") if _QUALITY.search(own) and not names_a_thing else None


def _inherited(clause: Clause, own: str) -> Labelled | None:
    """The verdict that an item takes from its lead-in, or that a row takes from its table's header."""
    lead_in = words.spelt_out(clause.lead_in or "")
    if clause.form == "row":
        header = _RULE_HEADER.search(lead_in) or _ROUTING_HEADER.search(lead_in)
        verdict: Labelled | None = ("hard", f"a row under {header[0]}") if header else None
    elif _AIM.match(lead_in) or not (lead_in.endswith(":") or "following" in lead_in):
        verdict = None
    else:
        verdict = _directive(_QUOTED.sub('"x"', lead_in), lead_in)
        verdict = verdict and (verdict[0], "completes its lead-in")
    if verdict and words.JUDGEMENT.search(own) and not _is_measurable(own):
        return "soft", "needs judgement"
    return verdict


def _statement(own: str, text: str, *, is_row: bool) -> Labelled:
    """The verdict on a statement. Procedures are often written as facts: "Orders over $500 go to the controller"."""
    if words.COMPARISON.search(own) and (is_conditional(own) or _is_measurable(text) or _DIGIT.search(own)):
        return "hard", "states a limit"
    acts = acts_told(own)
    if words.PERIOD.search(own) and (acts or "within" in own or _DIGIT.search(own)) and not _HEDGE.search(own):
        return "hard", "states a deadline"
    if words.APPROVAL.search(own) and (acts or _ONLY.search(own)):
        return "hard", "states who approves"
    if _ONLY.match(own) or _BARE_BAN.match(own) or (_ONLY.search(own) and (acts or _names_a_trace(own))):
        return "hard", "states a restriction"
    main = main_clauses(own)
    if is_row or _HEDGE.search(main):
        return _STATEMENT
    verbs = conduct(main) or passives(main)
    if verbs or (acts and words.LITERAL.search(text)):
        return _needs_judgement(own, text, verbs) or ("hard", "states a step")
    if words.JUDGEMENT.search(own):
        return _STATEMENT
    if _DESTINATION.search(own):
        return "hard", "states what goes where"
    # A choice in square brackets is a template's placeholder, which a line break may have cut.
    if _VALUES.search(own) and not {"[", "]"} & set(own):
        return "hard", "states a value"
    return _STATEMENT


def _is_measurable(text: str) -> bool:
    return any(pattern.search(text) for pattern in (words.QUANTITY, words.PERIOD, words.LITERAL))


def _names_a_trace(text: str) -> bool:
    return any(pattern.search(text) for pattern in (words.RECORD, words.APPROVAL, words.PRIVATE))
