"""Hard, soft or none. A clause is hard if a program could decide from a run whether it was broken."""

from stopgo.handbook.clauses import Clause, Label
from stopgo.handbook.sorting import words
from stopgo.handbook.sorting.mood import orders


def label_of(clause: Clause) -> tuple[Label, str]:
    text = clause.text
    if not (orders(text) or words.BAN.search(text) or words.DUTY.search(text)):
        return ("soft", "advice") if words.ADVICE.search(text) else ("none", "a statement")
    return ("soft", "needs judgement") if words.JUDGEMENT.search(text) else ("hard", "an order")
