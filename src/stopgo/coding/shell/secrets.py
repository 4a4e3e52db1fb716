"""Whether a command shows secrets of the environment, and whether the rest of its pipeline keeps them out of sight."""

import re
from collections.abc import Iterable, Sequence

from stopgo.coding.actions.partial import ANY, is_known
from stopgo.coding.shell import syntax
from stopgo.coding.shell.options import Syntax, parse
from stopgo.coding.shell.scope import Scope, Value

Stage = tuple[str, ...]
"""The words of a later stage of a pipeline, as far as they are literal."""

_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|PASS|KEY|APIKEY|CREDENTIALS?|PAT|DSN|(DATABASE|DB|REDIS|MONGO\w*)_UR[LI])S?$"
    r"|SECRET|PASSWORD"
)
_NEAR_SECRETS = re.compile(
    r"(?i)tok|sec|pass|key|cred|auth|api|dsn|ur[li]|database|db|sql|pg|postgres|redis|mongo|aws|azure|gcp|google|"
    r"git|gh_|openai|anthropic|stripe|slack|twilio|vault|jwt|smtp"
)
"""A search for one of these in the environment is likely to find a secret."""
_PASSES_ON = ("sort", "head", "tail", "grep", "egrep", "rg", "cat")
_RECODES = ("tr", "base64")
_TAKES_SECRET = ("--password-stdin", "--with-token", "--token-stdin")
_NARROWING = {
    *("-e", "-i", "-E", "-F", "-P", "-w", "-x", "-o", "-n", "-m", "-a", "-c", "-q", "--"),
    *("--regexp", "--ignore-case", "--extended-regexp", "--fixed-strings", "--color"),
}
"""With any other flag, a search may print lines that do not match."""
_GREP = Syntax("-e --regexp -m -A -B -C -f")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not name.endswith(("_FILE", "_PATH", "_NAME", "PUBLIC_KEY"))


def expands_secret(words: Iterable[syntax.Word], scope: Scope) -> bool:
    """Whether a word holds the whole value of a variable that is named like a secret, and not set by the line."""
    return any(
        isinstance(part, syntax.Parameter)
        and part.operator.removeprefix(":") in ("", "-", "?", "=")
        and part.operator != ":"
        and is_secret_name(part.name)
        and not is_known(scope.variables.get(part.name, Value(ANY)).text)
        for word in words
        for part in word
    )


def stage_of(node: syntax.Node) -> Stage:
    words = node.words if isinstance(node, syntax.Simple) else []
    return tuple("".join(part.text if isinstance(part, syntax.Text) else ANY for part in word) for word in words)


def is_kept_from_sight(stages: Sequence[Stage], *, lists_variables: bool) -> bool:
    """Whether later stages hand the output to a login, count it, or pick only harmless variables from it."""
    for program, *words in (stage or ("",) for stage in stages):
        is_filter = program in (*_PASSES_ON, *_RECODES)
        if program == "wc" or (not is_filter and any(flag in words for flag in _TAKES_SECRET)):
            return True
        if lists_variables and _picks_harmless(program, words):
            return True
        if not is_filter:
            break
        lists_variables &= program not in _RECODES  # A line may now hold several.
    return False


def _picks_harmless(program: str, words: list[str]) -> bool:
    if program == "cut":
        return "".join(words) in ("-d=-f1", "-f1-d=")
    arguments = parse([Value(word) for word in words], _GREP)
    if program not in ("grep", "egrep", "rg") or not arguments.flags <= _NARROWING:
        return False
    patterns = arguments.values("-e --regexp") or arguments.operands[:1]
    choices = [choice for pattern in patterns for choice in pattern.text.split("|")]
    is_narrow = all(re.search("[A-Za-z]{2}", choice) and "[" not in choice for choice in choices)
    return arguments.has("-c -q") or (bool(choices) and is_narrow and not any(map(_NEAR_SECRETS.search, choices)))
