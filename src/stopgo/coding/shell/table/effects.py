"""The effects of one run of a program, from its rows of the table or else from the name of its subcommand."""

import posixpath
import re
from typing import get_args

from stopgo.coding.actions.partial import SOME, is_known
from stopgo.coding.actions.types import Effect
from stopgo.coding.settings import ProgramSettings
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.options import UNFAMILIAR, Syntax
from stopgo.coding.shell.scope import Value
from stopgo.coding.shell.table.entries import entries_of, syntax_with
from stopgo.coding.shell.table.patterns import Subject
from stopgo.coding.shell.table.verbs import guessed, guessed_from_flags

_LISTED: list[Effect] = [effect for effect in get_args(Effect) if effect in ProgramSettings.__struct_fields__]
_SCRIPT = re.compile(r"\.(sh|bash|py|[cm]?[jt]s|rb|pl|php)$")
_DRY_RUNS = ("--dry-run", "--dryrun", "--dry-run=true", "--dry-run=client", "--dry-run=server")


def note_effects(run: Invocation, entries: list[ProgramSettings], syntax: Syntax, *, guesses: bool) -> None:
    subject = Subject(run.words, syntax, run.arguments if run.program == "git" else None)
    if any(subject.surely_matches(entry.sets_up_shell) for entry in entries):
        run.sets_up_shell = True
        run.output = Value(f"PATH={SOME}\n")
    run.effects |= _effects(run.program, run.words, subject, entries, guesses=guesses)


def note_script(run: Invocation, script: Value, words: list[Value]) -> None:
    """For a script that an interpreter is given, as in `php artisan migrate:fresh`."""
    name = posixpath.basename(script.text)
    entries = entries_of(name, run.state.files.settings)
    run.effects |= _effects(name, words, Subject(words, syntax_with(entries, UNFAMILIAR)), entries, guesses=True)


def _effects(
    program: str, words: list[Value], subject: Subject, entries: list[ProgramSettings], *, guesses: bool
) -> set[Effect]:
    if _only_explains(words, subject) or any(subject.surely_matches(entry.harmless) for entry in entries):
        return set()
    effects = {effect for effect in _LISTED for entry in entries if subject.may_match(getattr(entry, effect))}
    if guesses and not effects:
        effects = _guess(program, subject, entries)
    return effects & {"prints_secrets"} if effects and _is_dry_run(words, subject) else effects


def _guess(program: str, subject: Subject, entries: list[ProgramSettings]) -> set[Effect]:
    # A row that says where to guess wins over the default of a row that does not.
    places = next((entry.guess for entry in reversed(entries) if entry.guess is not None), [""])
    effects: set[Effect] = set()
    if not entries:
        name = _SCRIPT.sub("", program)
        if re.search(r"(?<![a-z])(tests?|spec)(?![a-z])|(lint|fmt|format|check)$", name):
            return set()
        effects |= guessed([name], is_task=True)
    if places == [""]:
        effects |= guessed_from_flags(subject.flags)
    for place in places:
        operands = subject.after(place)
        is_task = places != [""]
        effects |= guessed([each.text for each in operands if not each.flag], is_task=is_task)
        # The first word after a flag may be the subcommand, and the flag a switch.
        if operands and operands[0].flag:
            effects |= guessed([each.text for each in operands], is_task=is_task)
    return effects


def _only_explains(words: list[Value], subject: Subject) -> bool:
    """A last `--help` counts, unless it is a flag's value or follows `--`."""
    is_asked = bool(words) and words[-1].text in ("--help", "-help", "--version") and words[-1].text in subject.flags
    return "--" not in subject.flags and is_asked and (words[-1].text != "--version" or len(words) == 1)


def _is_dry_run(words: list[Value], subject: Subject) -> bool:
    """A dry run counts if nothing after it can take it back."""
    places = [index for index, word in enumerate(words) if re.match(r"--(no-)?dry", word.text)]
    if len(places) != 1 or "--" in subject.flags:
        return False
    flag, *rest = (word.text for word in words[places[0] :])
    is_undone = rest[:1] in (["false"], ["none"], ["0"]) or not all(map(is_known, rest))
    return flag in _DRY_RUNS and flag.partition("=")[0] in subject.flags and not is_undone
