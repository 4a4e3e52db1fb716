"""The agent's word that a duty cannot be met: as a typed claim, or as a line of its own in a report's text."""

import re

from stopgo.core.errors import did_you_mean
from stopgo.core.shapes import Mismatch
from stopgo.core.text import brief
from stopgo.policy.compiled import Policy
from stopgo.policy.finish import is_duty
from stopgo.report.lines import START, LineKind
from stopgo.report.values import Claim

UNKNOWN_STEPS = "stopgo:procedure"
"""The one duty of stopgo's own that has an exit: a procedure's evidence could not be had."""
MAX_WHY = 2000
MAX_LINES = 200

_FORM = "stopgo cannot DUTY for SUBJECT: WHY"
_OFFER = "If a duty cannot be met or does not apply, hand it to a person with"
_TYPED = '{"kind": "cannot", "duty": DUTY, "why": WHY}'
_LINES = LineKind(
    re.compile(START + r"cannot\b(.*)$", re.I | re.M),
    _FORM,
    MAX_LINES,
    f"A report has at most {MAX_LINES} `stopgo cannot` lines. Leave out `for SUBJECT`.",
)
_REST = re.compile(r" ++(?P<duty>\S+?)(?: ++for ++(?P<subject>\S.{0,300}?))?: (?P<why>.*)")


def offer(*, typed: bool, has_subjects: bool) -> str:
    """The line that tells the agent of the exit. An agent that repeats it hands nothing over."""
    if typed:
        return f"{_OFFER} the claim {_TYPED}" + (', adding "subject" for just one case.' if has_subjects else ".")
    return f"{_OFFER} a line of its own: {_FORM if has_subjects else _FORM.replace(' for SUBJECT', '')}"


def duty_ids(policy: Policy) -> list[str]:
    own = [UNKNOWN_STEPS] if policy.config.procedures else []
    return [*(rule.id for rule in policy.source.rules if is_duty(rule)), *own]


def check_cannot(claim: Claim, policy: Policy) -> None:
    if claim.action or claim.values or claim.where:
        raise Mismatch("a `cannot` takes only `duty`, `why` and `subject`")
    known, duty, why = duty_ids(policy), claim.duty or "", (claim.why or "").strip()
    if duty not in known:
        raise Mismatch(f"{brief(duty, 80)} is no duty that can be handed over.{did_you_mean(duty, known)}")
    if why == "WHY" or not any(map(str.isalnum, why)):
        raise Mismatch("it needs a `why`. Say what stands in the way, for the person who takes it over")
    if len(why) > MAX_WHY:
        raise Mismatch(f"its `why` is over {MAX_WHY:,} characters. Shorten it")


def read_lines(text: str, policy: Policy) -> tuple[list[Claim], list[str], str]:
    """The claims, what is wrong with each line that cannot be read, and the text with all those lines blanked."""
    return _LINES.read(text, lambda words: _claims_in(words, policy)) if duty_ids(policy) else ([], [], text)


def _claims_in(words: str, policy: Policy) -> list[Claim]:
    found = _REST.fullmatch(re.sub(r"\*\*|`", "", words).rstrip("*_\r ") + " ")
    if found is None:
        raise Mismatch("it needs a duty's id, then a colon and the reason")
    if found["duty"] == "DUTY":  # The agent only repeats the offer.
        return []
    claim = Claim("cannot", duty=found["duty"], subject=found["subject"], why=found["why"].strip())
    check_cannot(claim, policy)
    return [claim]
