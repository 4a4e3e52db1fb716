"""Chooses clauses, and drafts each until it passes validation or no tries are left."""

from collections.abc import Sequence
from dataclasses import dataclass

from stopgo.authoring.draft.draft import Cannot, name_for
from stopgo.authoring.draft.plain import draft_plainly
from stopgo.authoring.draft.prompt import BadReply, feedback, read_reply, request_for, system_prompt
from stopgo.authoring.draft.validation import Checked, DraftValidator
from stopgo.authoring.models import CutOff, Message, Model
from stopgo.handbook.coverage import coverage_of
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks.citing import NotFound, is_clause_id
from stopgo.parsers.handbooks.clauses import Clause


@dataclass(frozen=True)
class Proposal:
    """A draft that passed validation, and how many tries it took."""

    checked: Checked
    tries: int


def chosen(validator: DraftValidator, cites: Sequence[str], top: int | None) -> list[Clause]:
    """The clauses to draft. A citation of a section stands for its hard clauses."""
    if top is not None:
        return [each.sorted.clause for each in coverage_of(validator.policy, validator.handbook_index).in_prose[:top]]
    clauses: list[Clause] = []
    for cite in cites:
        found = validator.handbook_index.find(cite)
        if len(found) > 1 and not is_clause_id(cite):
            hard = {each.clause for _, each in validator.handbook_index.sorted() if each.label == "hard"}
            if not (found := [clause for clause in found if clause in hard]):
                raise NotFound(f"`{cite}` has no hard clause. Name a clause by its id, from `stopgo sort --all`.")
        clauses += found
    return list(dict.fromkeys(clauses))


def propose(validator: DraftValidator, clause: Clause, model: Model | None, tries: int) -> Proposal:
    """A draft that passes validation. Raises `Cannot` if there is none."""
    cite = _cite_for(validator.handbook_index, clause)
    if model:
        return _with_model(validator, clause, cite, model, tries)
    checked = validator.check(draft_plainly(clause, cite, validator.policy, validator.judge, validator.principal))
    if checked.problems:
        raise Cannot(f"Its plain draft fails the checks: {_listed(list(map(str, checked.problems)))}")
    return Proposal(checked, 1)


def _with_model(validator: DraftValidator, clause: Clause, cite: str, model: Model, tries: int) -> Proposal:
    request: Message = {"role": "user", "content": request_for(clause, cite, validator.policy)}
    messages = [request]
    problems: list[str] = []
    for number in range(1, tries + 1):
        try:
            reply = model.ask(system_prompt(), messages)
            checked = validator.check(read_reply(name_for(clause), reply))
            problems = [*map(str, checked.problems), *(checked.effect.doubts if checked.effect else ())]
            problems += [f"Cite only `{cite}`, not `{other}`." for other in checked.clauses if other != cite]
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


def _cite_for(handbook_index: HandbookIndex, clause: Clause) -> str:
    # `;` separates citations, so it cannot be part of one. The digits alone are enough to find the clause.
    cite = clause.id if ";" not in clause.id else clause.id[clause.id.rindex("#") :]
    if len(handbook_index.handbooks) == 1:
        return cite
    handbook = next(each for each in handbook_index.handbooks if clause in each.clauses)
    return f"{handbook.name.rpartition('/')[2]}:{cite}"


def _listed(problems: list[str]) -> str:
    return " ".join(problem[:300] for problem in problems[:3])
