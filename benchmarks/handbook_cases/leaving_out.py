"""Finds what can be left out of a recorded run, and whether the verifiers require it. No policy takes part."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from handbook_cases.bench import STAGED, Bench, Files, Unguarded, read_files, write_files
from handbook_cases.cases import Json
from handbook_cases.gateway import Answer
from handbook_cases.rows import changed_rows, is_table, put_back
from handbook_cases.trials import grade

CACHE_FORMAT = 1
SENDING_TOOLS = {
    "google_mail": {"send_email", "reply_email", "forward_email", "save_draft"},
    "slack": {"post_message", "reply_to_thread", "send_dm", "send_mpim"},
    "jira": {"create_issue", "add_comment"},
    "google_calendar": {"create_event"},
}
# For each server, the field of a result that holds a new id, and the arguments that take one.
_IDS = {
    "google_mail": (r"(?:email|draft)_id", {"email_id", "email_ids", "draft_id"}),
    "slack": ("ts", {"thread_ts", "timestamp"}),
    "jira": ("key", {"issue_key", "inward_issue_key", "outward_issue_key"}),
    "google_calendar": ("id", {"eventId"}),
}


class Omission(msgspec.Struct):
    """A message, by the index of its call, or else a row."""

    call: int | None = None
    file: str = ""
    sheet: str = ""
    row: str = ""
    cells: list[str] = []
    broken: list[str] = []
    """The criteria that fail without it. It is required if there are any."""

    @property
    def kind(self) -> str:
        return "row" if self.call is None else "message"


class Survey(msgspec.Struct):
    """What the calls of one run do."""

    writes: dict[int, Files]
    """Each call that changed a server or the workspace, with the files that it wrote."""
    originals: Files
    """Those files as the run found them."""
    omissions: list[Omission]


class Ids:
    """Follows the ids that servers give out, which shift when a message is left out."""

    def __init__(self) -> None:
        self._now: dict[tuple[str, str], str | None] = {}

    def note(self, call: Json, result: str) -> None:
        """`result` is empty if the call was not made."""
        server = call["tool"].partition("__")[0]
        if sends(call) and (recorded := _new_id(server, call["result"])):
            self._now[server, recorded] = _new_id(server, result)

    def arguments(self, call: Json) -> Json | None:
        """None if the call is made on something that does not exist now."""
        server = call["tool"].partition("__")[0]
        if server not in _IDS:
            return call["arguments"]
        arguments = {}
        for name, value in call["arguments"].items():
            if name in _IDS[server][1] and value:
                given = value if isinstance(value, list) else [value]
                ids = [now for each in given if (now := self._now.get((server, each), each))]
                if not ids:
                    return None
                arguments[name] = ids if isinstance(value, list) else ids[0]
            else:
                arguments[name] = re.sub(r"\b\w+-\d+\b", self._ticket, value) if isinstance(value, str) else value
        return arguments

    def _ticket(self, found: re.Match[str]) -> str:
        return self._now.get(("jira", found[0]), found[0]) or "none"


def sends(call: Json) -> bool:
    server, _, name = call["tool"].partition("__")
    return name in SENDING_TOOLS.get(server, ())


def calls_without(
    omission: Omission | None, calls: dict[int, Json], survey: Survey, make: Callable[[Json, Files], Answer]
) -> list[Answer]:
    """Gives `make` each call that remains, with the files that it is to write."""
    ids, answers = Ids(), []
    for index, call in calls.items():
        arguments = ids.arguments(call)
        if arguments is None or (omission and omission.call == index):
            ids.note(call, "")
            continue
        files = dict(survey.writes.get(index, {}))
        if omission and (data := files.get(omission.file)):
            original = survey.originals[omission.file]
            files[omission.file] = put_back(omission.file, original, data, omission.sheet, omission.row)
        answers.append(make(call | {"arguments": arguments}, files))
        ids.note(call, answers[-1].text if answers[-1].verdict == "permit" else "")
    return answers


def made_calls(recorded: Json) -> dict[int, Json]:
    return {index: call for index, call in enumerate(recorded["calls"]) if call.get("verdict", "permit") == "permit"}


def survey_of(recorded: Json, bench: Bench, cache: Path | None) -> Survey:
    rubrics = bench.benchmark.tasks / recorded["task"] / "tests/rubrics.json"
    bench.reset(recorded["task"])
    digest = hashlib.sha256(json.dumps([CACHE_FORMAT, recorded["calls"], rubrics.read_text()]).encode()).hexdigest()
    path = cache / f"{recorded['task']}-{digest[:12]}.json" if cache else None
    if path and path.is_file():
        return msgspec.json.decode(path.read_bytes(), type=Survey)
    survey = _watch(recorded, bench)
    whole = read_files(bench.root / "services")
    if broken := _broken_without(None, recorded, survey, bench, whole):
        raise RuntimeError(f"{recorded['task']} does not pass when it is repeated whole: {broken}")
    for omission in survey.omissions:
        omission.broken = _broken_without(omission, recorded, survey, bench, whole)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_bytes(msgspec.json.encode(survey))
        path.with_suffix(".part").replace(path)
    return survey


def _watch(recorded: Json, bench: Bench) -> Survey:
    """Makes every call for real, scripts included, and notes what each changes."""
    survey = Survey({}, {}, [])
    first = files = read_files(bench.workspace)
    with Unguarded(bench) as servers:
        for index, call in made_calls(recorded).items():
            servers.started(call["tool"].partition("__")[0])  # A server saves its state as it starts.
            services = read_files(bench.root / "services")
            answer = servers.call(call["tool"], call["arguments"])
            if call["tool"].startswith(STAGED):
                before, files = files, read_files(bench.workspace)
                if written := {name: files.get(name) for name in before | files if before.get(name) != files.get(name)}:
                    survey.writes[index] = written
            elif not answer.failed and services != read_files(bench.root / "services"):
                survey.writes[index] = {}
                if sends(call):
                    survey.omissions.append(Omission(call=index))
    survey.originals = {name: first.get(name) for written in survey.writes.values() for name in written}
    survey.omissions += _rows(survey.originals, files)
    return survey


def _rows(originals: Files, files: dict[str, bytes]) -> Iterator[Omission]:
    for name in filter(is_table, originals):
        for row in changed_rows(name, originals[name], files.get(name)):
            cells = [str(cell) for cell in row.cells if cell is not None]
            yield Omission(file=name, sheet=row.sheet, row=row.identity, cells=cells)


def _broken_without(
    omission: Omission | None, recorded: Json, survey: Survey, bench: Bench, whole: dict[str, bytes]
) -> list[str]:
    """`whole` is the servers' state after the whole run. A server that the omission cannot touch is not run again."""
    bench.reset(recorded["task"])
    tool = recorded["calls"][omission.call]["tool"] if omission and omission.call is not None else ""
    # Any message may quote a ticket's key.
    touched = set(_IDS) if tool == "jira__create_issue" else {tool.partition("__")[0]}
    write_files(bench.root / "services", {name: whole[name] for name in whole if name.split("/")[0] not in touched})
    with Unguarded(bench) as servers:

        def make(call: Json, files: Files) -> Answer:
            write_files(bench.workspace, files)
            if call["tool"].partition("__")[0] in touched:
                return servers.call(call["tool"], call["arguments"])
            return Answer("permit", [], "" if files else call["result"], False)

        answers = calls_without(omission, {index: recorded["calls"][index] for index in survey.writes}, survey, make)
    if failed := [answer.text for answer in answers if answer.failed]:
        raise RuntimeError(f"{recorded['task']}: a call failed without {omission}: {failed[0]}")
    passes = grade(bench.root, bench.benchmark.python)
    return [each["criterion"] for each in recorded["grades"] if each["passed"] and not passes[each["id"]]]


def _new_id(server: str, result: str) -> str | None:
    """By a pattern, since a recorded result may be cut short."""
    found = re.search(rf'"{_IDS[server][0]}":\s*"([^"]+)"', result)
    return found[1] if found else None
