"""Lift the templates of each HANDBOOK.md task with no model, and try the forms on the messages of its recorded run.

For each task, lifting_labels.json has the templates that the handbook `numbered`. The `unnumbered` ones get a number
here, with their medium and the ids of clauses that hold them. `calls` gives the indexes of the calls that follow each
template. The labels are model-labelled. See docs/benchmarks.md.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stopgo.authoring.draft.lifting.citing import Citer
from stopgo.authoring.draft.lifting.destinations import Destinations
from stopgo.authoring.draft.lifting.finding import Finder
from stopgo.authoring.draft.lifting.forms import Form, FormLifter
from stopgo.authoring.draft.lifting.tables import Tables
from stopgo.authoring.survey import survey
from stopgo.office.forms import uses_in
from stopgo.parsers.handbooks import read_handbook
from stopgo.policy.config import Config

DATA = Path(__file__).resolve().parents[2] / "shared/data"
LABELS = Path(__file__).with_name("lifting_labels.json")
# For each tool that sends: its medium, and the arguments that hold the subject and the body.
SENDS = {
    "send_email": ("mail", "subject", "body"),
    "save_draft": ("mail", "subject", "body"),
    "reply_email": ("mail", "", "body"),
    "forward_email": ("mail", "", "body"),
    "post_message": ("chat", "", "text"),
    "reply_to_thread": ("chat", "", "text"),
    "send_dm": ("chat", "", "text"),
    "create_issue": ("ticket", "summary", "description"),
    "add_comment": ("ticket", "", "comment"),
    "create_event": ("event", "summary", "description"),
}


@dataclass
class Score:
    """One edition of a handbook. Templates are given by their numbers, and messages by their calls' indexes."""

    company: str
    templates: set[str]
    followed: set[str]
    lifted: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    messages: int = 0
    mistaken: set[int] = field(default_factory=set)
    stopped: set[int] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)


def lifted_forms(workspace: Path) -> list[Form]:
    [path] = (each for each in workspace.iterdir() if "sop" in each.name.lower())
    handbook, found, config = read_handbook(path), survey(workspace), Config()
    destinations = Destinations(handbook.clauses, found)
    lifter = FormLifter(handbook.clauses, Citer([handbook]), Tables(found, config), destinations, config)
    return lifter.forms(list(Finder(handbook).templates()))


def numbers_of(form: Form, unnumbered: dict[str, str]) -> set[str]:
    """The templates that the form was made from."""
    found = form.found
    # A numbered template may hold an unnumbered variant, which counts only if a form starts with it.
    parts = found.parts[:1] if found.label else [part for each in (found, *found.restated) for part in each.parts]
    clauses = {"#" + part.clause.id.rpartition("#")[2] for part in parts}
    places = {number: place.split() for number, place in unnumbered.items()}
    numbers = {number for number, (medium, *ids) in places.items() if medium == found.medium and clauses & set(ids)}
    return numbers or set(found.label.split()[-1:])


def messages_of(run: dict[str, Any]) -> Iterator[tuple[int, str, str, str]]:
    for index, call in enumerate(run["calls"]):
        if sends := SENDS.get(call["tool"].rpartition("__")[2]):
            medium, subject, body = sends
            yield index, medium, call["arguments"].get(subject, ""), call["arguments"].get(body, "")


def score_of(run: dict[str, Any], forms: list[Form], labels: dict[str, Any]) -> Score:
    numbers = {form.name: numbers_of(form, labels["unnumbered"]) for form in forms}
    free = {form.name for form in forms if form.written.wording == "free"}
    score = Score(run["task"].rpartition("_")[0], {*labels["numbered"], *labels["unnumbered"]}, set(labels["calls"]))
    score.lifted = score.templates & set().union(*numbers.values())
    score.faults += [f"template {number} has no form" for number in sorted(score.templates - score.lifted)]
    for index, medium, subject, body in messages_of(run):
        score.messages += 1
        follows = {number for number, calls in labels["calls"].items() if index in calls}
        uses = uses_in({form.name: form.loaded for form in forms if form.found.medium == medium}, subject, body)
        stopping = {use.name for use in uses if not use.is_exact and use.name not in free}
        if stopping:
            score.stopped.add(index)
        for number in sorted(follows):
            own = {use.name for use in uses if number in numbers[use.name]}
            if not own or own & stopping:
                score.failed.add(number)
                score.faults.append(f"call {index}, template {number}: {'stopped' if own else 'not recognised'}")
        for name in sorted({use.name for use in uses if not numbers[use.name] & follows}):
            score.mistaken.add(index)
            score.faults.append(f"call {index} is taken for {name}{', and stopped' if name in stopping else ''}")
    return score


def row(name: str, scores: list[Score]) -> str:
    def count(attribute: str) -> int:
        return sum(len(getattr(each, attribute)) for each in scores)

    def distinct(attribute: str) -> int:
        return len({(each.company, number) for each in scores for number in getattr(each, attribute)})

    messages = sum(each.messages for each in scores)
    cells = (
        name,
        f"{count('lifted')}/{count('templates')}",
        f"{count('followed') - count('failed')}/{count('followed')}",
        f"{distinct('followed') - distinct('failed')}/{distinct('followed')}",
        f"{count('mistaken')}/{messages}",
        f"{count('stopped')}/{messages}",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help="holds trials")
    parser.add_argument("--tasks", type=Path, required=True, metavar="DIR", help="the benchmark's tasks folder")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each fault")
    args = parser.parse_args()
    scores = []
    for task, labels in json.loads(LABELS.read_bytes()).items():
        path, workspace = args.data / f"trials/{task}.json", args.tasks / task / "environment/initial_workspace"
        for missing in (each for each in (path, workspace) if not each.exists()):
            parser.error(f"{missing} does not exist. Check --data and --tasks.")
        scores.append(score_of(json.loads(path.read_bytes()), lifted_forms(workspace), labels))
        for fault in scores[-1].faults if args.verbose else ():
            print(f"{task[-8:]}: {fault}", flush=True)
    print("| Company | Became forms | Match | Match in every edition | Taken for another form | Stopped for wording |")
    print("|---|---|---|---|---|---|")
    for company in dict.fromkeys(each.company for each in scores):
        print(row(company, [each for each in scores if each.company == company]))
    print(row("All", scores))


if __name__ == "__main__":
    main()
