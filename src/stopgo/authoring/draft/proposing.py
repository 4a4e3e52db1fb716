"""Drafts one subject until it passes validation or no tries are left."""

from collections.abc import Sequence
from dataclasses import dataclass

from stopgo.authoring.draft.coding_rules import draft_for
from stopgo.authoring.draft.draft import Cannot
from stopgo.authoring.draft.plain import draft_plainly
from stopgo.authoring.draft.prompt import BadReply, feedback, read_reply, request_for, system_prompt
from stopgo.authoring.draft.subjects import Subject
from stopgo.authoring.draft.validation import Checked, DraftValidator
from stopgo.authoring.models import CutOff, Message, Model
from stopgo.authoring.survey import Survey
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.compiled import Policy


@dataclass(frozen=True)
class Proposal:
    """A draft that passed validation, and how many tries it took."""

    checked: Checked
    tries: int


def is_ban(policy: Policy, handbooks: Sequence[str], clause: Clause) -> bool:
    try:
        return draft_for(clause, policy, handbooks) is not None
    except Cannot:
        return True


def propose(validator: DraftValidator, subject: Subject, handbooks: Sequence[str] = ()) -> Proposal:
    """Drafts one clause with no model. `handbooks` are the files of `--handbook`. Raises `Cannot` if none passes."""
    [clause], policy = subject.wanted, validator.policy
    draft = draft_for(clause, policy, handbooks)
    if draft is None and not policy.typed:
        raise Cannot("It is no ban on a command, a file or a URL, and the policy lists no tools to draft for.")
    draft = draft or draft_plainly(clause, subject.cite, policy, validator.judge, validator.principal)
    checked = validator.check(draft)
    if checked.problems:
        raise Cannot(f"Its plain draft fails the checks: {_listed(list(map(str, checked.problems)))}")
    return Proposal(checked, 1)


def propose_with_model(
    validator: DraftValidator, subject: Subject, model: Model, tries: int, survey: Survey | None = None
) -> Proposal:
    """Raises `Cannot` if no draft passes."""
    index = validator.handbook_index
    request: Message = {"role": "user", "content": request_for(subject, index, validator.policy, survey)}
    messages = [request]
    problems: list[str] = []
    for number in range(1, tries + 1):
        try:
            reply = model.ask(system_prompt(), messages)
            checked = validator.check(read_reply(subject.name, reply))
            problems = [*map(str, checked.problems), *(checked.effect.doubts if checked.effect else ())]
            others = [cite for cite in checked.clauses if not set(index.find(cite)) <= set(subject.section)]
            problems += [f"Cite only the clauses that you were given, and not `{other}`." for other in others]
        except CutOff:
            reply = "(cut off)"
            problems = ["The reply was cut off. Write less."]
        except BadReply as error:
            problems = [str(error)]
        if not problems:
            return Proposal(checked, number)
        # Only the last try is kept, so that the request does not grow.
        messages = [request, {"role": "assistant", "content": reply}, {"role": "user", "content": feedback(problems)}]
    raise Cannot(f"No draft passed, and all tries ({tries}) are spent. The last: {_listed(problems)}")


def _listed(problems: list[str]) -> str:
    return " ".join(problem[:300] for problem in problems[:3])
