"""Rewrites common wordings of a clause into the form that the patterns read. No rewrite drops a condition."""

import re

# A word that could single out some of the staff, such as "junior", is a condition, and stays.
_READER = (
    r"(?:(?:the|an?|all|any|our) )?(?:(?:customer[ -])?(?:support|service) |AI )?"
    r"(?:you|we|agents?|assistants?|staff(?: members?)?|employees?|representatives?|personnel|team members?)"
)
_SUM = r"((?:[$\u20ac\u00a3]|USD|EUR|GBP)? ?\d)"
_BANNED = r"(?:prohibited|forbidden|banned|disallowed)"
_CONSENT = r"(?:approval|sign-?off|authori[sz]ation)"
_REWRITES = (
    # Emphasis.
    (r"^(?:important|critical|warning|note|rule|remember) ?[:!] |^please ", ""),
    (rf"\b(?:strictly|expressly|absolutely) (?={_BANNED}|never|not?\b)", ""),
    (r",? \b(?:under any circumstances?|at any time|for any reason)\b,?", ""),
    # Bans.
    (rf"^(?:under no circumstances?|at no (?:time|point)),? (?:may|must|shall|should|can) (?:{_READER} )?", "never "),
    (rf"^no {_READER} (?:may|shall|should|can) ", "never "),
    (
        rf"^{_READER} (?:is|are) (?:(?:not|never) (?:allowed|permitted|authori[sz]ed) to|{_BANNED} (?:from|to)) ",
        "never ",
    ),
    (r"\b(must|should)n['\u2019]t\b", r"\1 not"),
    (r"\bnever (?:allowed|permitted)\b|\b(?:banned|disallowed)\b", "prohibited"),
    # Duties. "Does not have to" and "no refund has to" lift one.
    (r"^(?!.*(?:\b(?:no|not|never)|n['\u2019]t)\b)(.*?)\b(?:ha(?:s|ve)|needs?|(?:is|are) required) to\b", r"\1must"),
    (r"\bshould(?= be\b)", "must"),
    # Only as the subject: "staff refunds" are not all refunds.
    (rf"^{_READER} (?=(?:must|may|shall|should|can|cannot|never)\b)", ""),
    # Limits.
    (
        rf"^(?:the )?max(?:imum)? (?:allowed |permitted )?(.+?) (?:allowed |permitted )?is {_SUM}",
        r"\1 must be at most \2",
    ),
    (rf"^(?:the )?minimum (.+?) is {_SUM}", r"\1 must be at least \2"),
    (rf"^(?:the )?(?:limit|cap) (?:on|for) (.+?) is {_SUM}", r"\1 must be at most \2"),
    (rf"^(.+?) (?:limit|cap) is {_SUM}", r"\1 must be at most \2"),
    (rf"^(?:must |always )?(?:limit|cap) (.+?) (?:to|at) {_SUM}", r"\1 must be at most \2"),
    (r"^(?:must |always )?keep (.+?) (?=under|below|at or below)", r"\1 must be "),
    (r"\b(?:may|can) only\b(.*?) up to\b", r"\1 must be at most"),
    (r"\bat or below\b", "at most"),
    (r"\bat or above\b", "at least"),
    (r"\bgo (?=over|above)", "be "),
    # Approvals.
    (r"\bmust be cleared (?:with|by)\b", "must be approved by"),
    (r"^((?:\w+ ){1,3})must (?:approve|authori[sz]e|sign off on) (.+?)\.?$", r"\2 must be approved by \1"),
    (rf"^(?:must |always )?(?:get|obtain) (.*?{_CONSENT}.*?) (?:before|for) (.+?)\.?$", r"\2 requires \1"),
    (rf"^(.*?{_CONSENT}.*?) is (?:required|needed) (?:before|for|to) (.+?)\.?$", r"\2 requires \1"),
    (rf"((?:{_CONSENT}|approved)\b.*?) (?:first|beforehand|in advance)\b", r"\1"),
    # Required arguments.
    (
        r"^(an? \w+(?: \w+)?) (?:is required|must be (?:recorded|given|provided|stated)) (?:for|with|on) (.+?)\.?$",
        r"\2 must include \1",
    ),
)


def plainly(text: str) -> str:
    for pattern, plain in _REWRITES:
        text = re.sub(pattern, plain, " ".join(text.split()), flags=re.IGNORECASE)
    return " ".join(text.split())
