"""The evidence of a changed row, a written file and a command."""

import re
from pathlib import PurePath

from stopgo.report import words
from stopgo.report.prose.evidence import Passage, Passages, passages_of
from stopgo.report.prose.kinds.base import STATUS, OfEffect
from stopgo.report.prose.quantities import numbers_in
from stopgo.report.prose.terms import Term
from stopgo.report.words import CHANGE, CREATE, DIRECTED, FILL, REMOVE, stem, stems, stems_in

CHANGES_NOTHING = {"ls", "cat", "head", "tail", "grep", "rg", "find", "wc", "echo", "cd", "pwd", "sed", "diff", "sort"}


class OfRow(OfEffect):
    """A row that a staged script added, changed or removed."""

    def _read(self) -> None:
        row, change = self.effect.facts, self.effect.change
        after = {cell["column"]: cell["after"] for cell in row["cells"]}
        self.given = Passages(passages_of(after))
        self.former = Passages(passages_of({cell["column"]: cell["before"] for cell in row["cells"]}))
        self.known = Passages(
            [*passages_of(row.get("unchanged", {})), *(self.former.all if change == "removed" else ())]
        )
        table = f"{self.effect.path} {row['sheet']}"
        kind = "row entry record line log table sheet spreadsheet workbook file" + " new" * (change == "created")
        self.names = self._named(kind, self.effect.path, row["sheet"], f"row {row['row']}")
        self.acts = REMOVE if change == "removed" else FILL | CHANGE | DIRECTED
        if change == "created":
            self.acts = (
                CREATE | FILL | CHANGE | stems("assign") | (stems_in(table) - words.PAY - words.DECIDING - REMOVE)
            )
        # "Approved" is true of a row whose status became that.
        self.acts |= {stem(each.text) for each in self.given.all if each.labels & STATUS and each.text.isalpha()}

    def accounts_for(self, term: Term) -> bool:
        if self.effect.change == "changed" and term.role == "to" and term.kind in ("name", "word", "quote"):
            return self.given.has(term.text) or any(term.value in each.labels for each in self.given.all)
        return super().accounts_for(term)

    def does(self, act: Term) -> bool:
        if act.value in FILL and self.effect.change == "changed" and "an id" in act.label:
            return False  # "Added INV-7" is not true of a row that was there.
        if act.value in words.UP | words.DOWN:
            cells = [(cell["before"], cell["after"]) for cell in self.effect.facts["cells"]]
            numbers = [[*numbers_in(str(before)), *numbers_in(str(after))] for before, after in cells]
            return {pair[0] < pair[1] for pair in numbers if len(pair) == 2} == {act.value in words.UP}
        return super().does(act)

    def _has_word(self, term: Term) -> bool:
        """A wide row has most words somewhere, so the words of one phrase must be in one cell or its header."""
        phrase = {term.value, *term.label} - self.names.stems
        if term.role == "object" and term.value in phrase and len(phrase) > 1:
            return any(phrase <= each.stems for each in (*self.given.all, *self.known.all))
        return super()._has_word(term)

    def _describes(self, term: Term) -> bool:
        """The columns that did not change say nothing of what was done."""
        return term.value in stems_in(self.known.text) or (term.role != "object" and term.value in self.known.stems)


class OfFile(OfEffect):
    """A file or a folder that was written or removed."""

    def _read(self) -> None:
        facts, change, path = self.effect.facts, self.effect.change, self.effect.path
        root = self.step.arguments.get("workspace") and self._run.policy.config.sandbox.mount_at
        kind = "folder directory" if facts.get("kind") == "folder" else "file document"
        # A path that a host gave is absolute, and its first folders are the machine's.
        self._path = f"{root}/{path}" if root else path
        near = path if facts else "/".join(PurePath(path).parts[-3:])
        self.names = self._named(kind + " new" * (change != "changed"), near)
        self.given = Passages([Passage("", near)])
        self.acts = {
            "created": stems("create add make save write generate build file put copy move download"),
            "changed": CHANGE | stems("save"),
            "removed": REMOVE,
        }.get(change, CHANGE | stems("create add save"))

    def _has_name(self, term: Term) -> bool:
        if term.kind in ("id", "quote") and re.search(r"[./]", term.text):
            return f"/{term.text.strip('/').removeprefix('./')}/".lower() in f"/{self._path}/".lower()
        return super()._has_name(term)


class OfCommand(OfEffect):
    """A program that a shell line ran."""

    def _read(self) -> None:
        facts = self.effect.facts
        line = " ".join(facts.get(name) or "" for name in ("program", "subcommand", "subsubcommand", "operand_text"))
        self.names = self._named("command", line)
        self.given = Passages([Passage("", line)])
        if facts.get("program") not in CHANGES_NOTHING:
            self.acts = (stems_in(line) & words.OPERATIONS) | stems("run")
            self.names = self._named("command service server app change branch package", line)
