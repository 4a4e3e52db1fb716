"""The English that claims are read with: the forms of verbs, and which verbs can stand for which."""

import re
from functools import lru_cache

_IRREGULAR = {
    "sent": "send", "paid": "pay", "made": "make", "set": "set", "put": "put", "wrote": "write", "written": "write",
    "read": "read", "gave": "give", "given": "give", "took": "take", "taken": "take", "bought": "buy", "sold": "sell",
    "told": "tell", "held": "hold", "froze": "freeze", "frozen": "freeze", "built": "build", "ran": "run",
    "run": "run", "reset": "reset", "shut": "shut", "withdrew": "withdraw", "withdrawn": "withdraw", "split": "split",
    "resent": "send", "rewrote": "write", "rewritten": "write", "undid": "undo", "undone": "undo", "let": "let",
    "repaid": "pay", "hid": "hide", "hidden": "hide",
}  # fmt: skip
PAST = rf"(?:[a-z]+-)?(?:[a-z]{{2,}}(?<!ne)(?<!ce(?=ed))ed|{'|'.join(_IRREGULAR)})"
_NOUN_ENDINGS = ("ation", "ment", "ing", "al")


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """One form for `cancel`, `cancelled`, `cancels` and `cancellation`. It need not be a word."""
    word = word.lower()
    word = _IRREGULAR.get(word, word)
    word = re.sub(r"(?<=..)(?:ies|ied|ication)$", "y", word)
    word = re.sub(r"(?<=..[^su])s$", "", word)
    for ending in ("ed", *_NOUN_ENDINGS):
        if word.endswith(ending) and len(word) - len(ending) >= (5 if ending == "al" else 3):
            word = word.removesuffix(ending)
            break
    word = re.sub(r"(?<=....)ate?$|(?<=..)e$", "", word)
    return re.sub(r"(?<=..)([^aeiou])\1$", r"\1", word)


def spellings_of(root: str) -> list[str]:
    """Each word with this stem begins with one of these."""
    return [root.removesuffix("y"), *(word for word in _IRREGULAR if stem(word) == root)]


def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


def words_of(name: str) -> list[str]:
    """The words of a name in snake_case, kebab-case or CamelCase, or of a text."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def stems_in(text: str) -> frozenset[str]:
    return frozenset(map(stem, words_of(text)))


SEND = stems("send email mail post message dm forward reply notify tell share announce invite")
REMOVE = stems("delete remove cancel erase revoke drop")
READ = stems("read check review look retrieve search fetch inspect examine verify get list find view query")
CHANGE = stems(
    "update modify change edit set upgrade downgrade switch replace adjust correct amend revise rename move mark "
    "reschedule rebook patch append extend increase reduce lower raise transition write add fix"
)
FAMILIES = (
    CHANGE,
    stems("create add make open book schedule set reserve file write save log record register place insert generate"),
    SEND,
    REMOVE,
    stems("pay transfer send wire refund credit reimburse issue"),
    stems("transfer escalate hand"),
    stems("exchange swap"),
)
LIGHT = stems("process submit complete confirm initiate place issue apply request make execute finalize start file")
"""These leave it to their noun to say what was done: "the return was submitted"."""
OPERATIONS = stems("restart deploy install uninstall migrate merge publish release reload rebase tag reboot upload")
"""What is done by running a program."""

_ALIKE = (
    stems("email mail"),
    stems("webpage website site page"),
    stems("event meeting appointment calendar"),
    stems("reservation booking"),
    stems("transaction payment transfer money"),
    stems("file document"),
    stems("ticket issue"),
    stems("message dm note"),
    stems("agent representative human"),
    stems("bag baggage luggage"),
    stems("participant attendee"),
    stems("certificate voucher"),
)
SMALL = stems("a an the to from of for by in on at with and or my your our their its this that all both as it them")
MONEY = stems("refund charge credit payment pay paid cost difference fee debit bill reimbursement transfer send")


def with_alike(nouns: frozenset[str]) -> frozenset[str]:
    return nouns.union(*(group for group in _ALIKE if group & nouns))
