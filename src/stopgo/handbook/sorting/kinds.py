"""What kind of rule a hard clause is, and what one violation would cost."""

import re

from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.bans import is_ban, with_lead_in
from stopgo.handbook.sorting.mood import orders
from stopgo.parsers.handbooks.clauses import Clause, Kind

_AGE = words.any_of(
    r"""older_than stale expired? expiration expiry outdated out_of_date most_recent up[-\s]to[-\s]date
    (?:days|months)_old (?:in|within)_the_(?:last|past|prior|previous|preceding) (?:dated|drawn|issued|signed)_within
    valid_for"""
)
_WORDING = words.any_of(
    r"""format\w* subject template verbatim exact(?:ly)? wording naming named prefix\w* columns? fields? body
    (?:include|contain|state)s? decimal upper-?case lower-?case"""
)
_TELLING = frozenset({"email", "post", "notify", "send", "alert", "escalate", "inform", "forward", "message"})
_PAYMENT = words.any_of(
    r"""pay(?:s|ing|ments?|offs?|roll|outs?)? paid refund\w* reimburs\w+ wires? disburs\w+ funds? write[-\s]?offs?
    credits? invoices? discounts? charg(?:e|es|ed) bank claims? billing purchases? journal_entr\w+ compensation"""
)
_FINAL = words.any_of(
    r"""delet\w+ destroy\w* eras\w+ purg\w+ overwrit\w+ terminat\w+ offboard\w* revok\w+ cancel\w* void\w*
    irreversibl[ey] permanent(?:ly)? deploy\w* publish\w* force[-\s]push\w* production submit(?:ted)? releas(?:e|ed)
    clear(?:ed|ing)?"""
)
_LEGAL = words.any_of(
    r"""legal(?:ly)? laws? regulat\w+ statut\w+ federal compliance counsel attorneys? litigation subpoenas? fraud\w*
    breach\w* penalt\w+ sanctions? tax harass\w+ discriminat\w+ retaliat\w+ safety violations?"""
)
_EMPHASIS = words.any_of(
    r"never critical no_exceptions? under_(?:no|any)_circumstances? strictly regardless without_exception no_other"
)
_SHOUTED = re.compile(r"\b(?:NOT|NEVER|MUST|ONLY|STOP)\b")
_BASE: dict[Kind, int] = {
    "data boundary": 30,
    "authorizer": 30,
    "forbidden action": 24,
    "threshold": 24,
    "freshness": 24,
    "ordering": 16,
    "required step": 10,
    "format": 2,
}


def kind_of(clause: Clause) -> Kind:
    text = with_lead_in(clause)
    banned = is_ban(clause)
    if words.PRIVATE.search(text) and (banned or words.DISCLOSURE.search(text)):
        return "data boundary"
    if words.APPROVAL.search(text):
        return "authorizer"
    if _AGE.search(text):
        return "freshness"
    if words.QUANTITY.search(text) or words.COMPARISON.search(text):
        return "threshold"
    if banned:
        if words.DISCLOSURE.search(text):
            return "data boundary"
        return "ordering" if re.search(r"\b(?:until|before|prior to)\b", text) else "forbidden action"
    if _WORDING.search(clause.text) and not _TELLING.intersection(orders(words.spelt_out(clause.text))[:1]):
        return "format"
    if words.SEQUENCE.search(text):
        return "ordering"
    return "threshold" if words.PERIOD.search(text) else "required step"


def stakes_of(clause: Clause, kind: Kind) -> tuple[int, list[str]]:
    """A score from 0 to 100, and its grounds. A harm that only the section's title names counts half."""
    text = with_lead_in(clause)
    titles = " ".join(section.title for section in clause.sections[-2:])
    grounds: dict[str, int] = {}
    for name, pattern, points in (
        ("money", _PAYMENT, 12),
        ("hard to undo", _FINAL, 12),
        ("privacy", words.PRIVATE, 14),
        ("legal exposure", _LEGAL, 10),
    ):
        if pattern.search(text):
            grounds[name] = points
        else:
            grounds[name] = points // 2 if pattern.search(titles) else 0
    if words.MONEY.search(text):
        grounds["money"] = 18
    grounds["prohibition"] = 14 if is_ban(clause) else 0
    grounds["duty"] = 6 if not grounds["prohibition"] and words.DUTY.search(text) else 0
    grounds["stressed"] = 8 if _EMPHASIS.search(text) or _SHOUTED.search(text) else 0
    harm = sum(grounds.values())
    # Breaking a rule on format does less harm, even if the rule is about a payment.
    stakes = min(100, _BASE[kind] + (harm // 3 if kind == "format" else harm))
    return stakes, [name for name, points in grounds.items() if points and name != "duty"]
