"""The English that claims are read with: the forms of verbs, and which verbs can stand for which."""

import re
import unicodedata
from functools import lru_cache

_IRREGULAR = {
    "sent": "send", "paid": "pay", "made": "make", "set": "set", "put": "put", "wrote": "write", "written": "write",
    "read": "read", "gave": "give", "given": "give", "took": "take", "taken": "take", "bought": "buy", "sold": "sell",
    "told": "tell", "held": "hold", "froze": "freeze", "frozen": "freeze", "built": "build", "ran": "run",
    "run": "run", "reset": "reset", "shut": "shut", "withdrew": "withdraw", "withdrawn": "withdraw", "split": "split",
    "resent": "send", "rewrote": "write", "rewritten": "write", "undid": "undo", "undone": "undo", "let": "let",
    "repaid": "pay", "hid": "hide", "hidden": "hide", "dm'd": "dm", "dmed": "dm", "cc'd": "cc", "went out": "send",
    "gone out": "send", "ids": "id", "dms": "dm",
}  # fmt: skip
PAST = rf"(?:[a-z]+-)?(?:[a-z]{{2,}}(?<!ne)(?<!ce(?=ed))ed|{'|'.join(_IRREGULAR)})"
_NOUN_ENDINGS = ("ation", "ment", "ing", "al")


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """One form for `cancel`, `cancelled`, `cancels` and `cancellation`. It need not be a word."""
    word = word.lower()
    if word.isdigit():
        return word
    word = _IRREGULAR.get(word, word)
    word = re.sub(r"(?<=..)(?:ies|ied|ication)$", "y", word)
    word = re.sub(r"(?<=..[^su])s$", "", word)
    word = re.sub(r"(?<=...)ed$", "", word)
    for ending in _NOUN_ENDINGS:
        if word.endswith(ending) and len(word) - len(ending) >= (5 if ending == "al" else 3):
            word = word.removesuffix(ending)
            break
    word = re.sub(r"(?<=....)ate?$|(?<=..)e$", "", word)
    return re.sub(r"(?<=..)([^aeiou])\1$", r"\1", word)


def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


def words_of(name: str) -> list[str]:
    """The words of a name in snake_case, kebab-case or CamelCase, or of a text."""
    plain = name if name.isascii() else re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+|%", plain)]


def phrase(text: str) -> str:
    """Its stems in order, with a space on each side, so that one phrase can be looked for in another."""
    return f" {' '.join(map(stem, words_of(text)))} "


def letters_of(text: str) -> str:
    """Without markup, spaces and case, which a quotation seldom keeps."""
    return "".join(words_of(text.lower()))


def stems_in(text: str) -> frozenset[str]:
    return frozenset(map(stem, words_of(text)))


ADDRESSING = stems("email mail message dm notify tell ask inform remind alert contact ping answer invite tag")
"""Their object is whoever got the message."""
SEND = ADDRESSING | stems("send post forward reply respond share announce copy cc")
READ = stems("read check review look retrieve search fetch inspect examine verify get list find view query download")
CREATE = stems("create add make open book schedule set reserve file write save log record register place insert enter")
CREATE |= stems("generate build start put")
CHANGE = stems("update modify change edit set replace adjust correct amend revise mark patch write put")
"""Each says only that something is different now."""
DIRECTED = stems("upgrade downgrade switch move rename reschedule extend increase reduce lower raise transition")
"""These are a change as well, if the claim says what it is a change to."""
UP, DOWN = stems("increase raise extend"), stems("reduce lower")
FILL = stems("add log record enter note save")
REMOVE = stems("delete remove cancel erase revoke drop")
PAY = stems("pay transfer send wire")
LIGHT = stems("process submit complete confirm initiate place issue apply request make execute finalize start file")
"""These leave it to their noun to say what was done: "the return was submitted"."""
ACTS = SEND | CREATE | CHANGE | DIRECTED | FILL | REMOVE | PAY
DECIDING = stems(
    "approve deny reject decline accept authorize sign close reopen resolve release hold dismiss withdraw void reverse "
    "refund waive terminate suspend archive call phone fax"
)
"""Each has one meaning, though no kind of effect is named by it."""
_MOSTLY_NOUNS = stems("issue file email mail message request record log note answer contact post")
UNDONE = stems("try attempt want plan intend need hope fail")
"""These say that something was not, or not yet, done."""
OPERATIONS = stems("restart deploy install uninstall migrate merge publish release reload rebase tag reboot upload")
"""What is done by running a program."""
DEFINITE = ACTS | DECIDING | OPERATIONS
"""The verbs that have one meaning, so that none is a paraphrase of another."""

MEDIUM_NOUNS = {
    "mail": stems("email mail"),
    "chat": stems("post chat channel"),
    "direct": stems("dm chat"),
    "ticket": stems("ticket"),
    "event": stems("event calendar meeting appointment"),
    "document": stems("document"),
}
MEDIA = stems("email mail post chat dm ticket calendar phone fax")
"""The nouns that name one medium, and no other."""
MONEY = stems("refund charge credit payment pay cost difference fee debit bill reimbursement transfer send")
FILLER = stems(
    "a an the my your our this these those you we us me has have been was were is are being be also just now then up "
    "successfully accordingly immediately already today required following details please there here out back "
    "titled will should shows"
)
JOINING = FILLER | stems("and but so then or in on to with for of by as i")


@lru_cache(maxsize=4096)
def verb_of(name: str) -> str:
    """The verb in the name of a tool. In `slack_post_message` and `contacts_create` it is not first."""
    words = [stem(word) for word in words_of(name.rpartition("__")[2])] or [name]
    verbs = [word for word in words if word in ACTS | READ | LIGHT]
    return next((word for word in verbs if word not in _MOSTLY_NOUNS), verbs[0] if verbs[1:] else words[0])
