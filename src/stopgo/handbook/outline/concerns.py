"""Tells the clauses that could stop a call from the routine steps around them."""

from stopgo.handbook.outline.controls import Concern
from stopgo.handbook.outline.names import NameFinder
from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.bans import is_ban, with_lead_in
from stopgo.parsers.handbooks.clauses import Sorted

_HOLD = words.any_of(r"(?:\w+-)?holds? held stop halt pause freeze suspend wait await cease")
_PRECONDITION = words.any_of("before until unless without prior_to only already existing duplicates?")
_WRITE = words.any_of(
    "add(?:ing)? enter set updat(?:e|ing) edit write record log mark change overwrite delete append read-only"
)
_SEND = words.any_of("post send email forward routes? escalate notify cc dm")


def concern_of(each: Sorted, finder: NameFinder) -> Concern | None:
    """What a hard clause guards against. A routine step has no concern."""
    # An item shares the concern of its lead-in. A table's header names too many things to give one to its rows.
    text = with_lead_in(each.clause) if each.clause.form == "item" else words.spelt_out(each.clause.text)
    named = {kind for kind, _ in finder.find(text)}
    fits: dict[Concern, object] = {
        "ban": is_ban(each.clause),
        "approval": each.kind == "authorizer",
        "privacy": each.kind == "data boundary",
        "hold": _HOLD.search(text),
        "precondition": each.kind == "freshness" or _PRECONDITION.search(text),
        "limit": words.QUANTITY.search(text) or words.COMPARISON.search(text),
        "destination": _SEND.search(text) and ("@" in text or named & {"channels", "people", "templates"}),
        "write": _WRITE.search(text) and named & {"files", "sheets", "columns"},
    }
    return next((concern for concern, found in fits.items() if found), None)
