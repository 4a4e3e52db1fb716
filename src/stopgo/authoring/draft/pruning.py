"""Makes a draft that passes out of lifted declarations, by leaving out each one that is unwanted or fails."""

import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from stopgo.authoring.draft.declarations import NAMED_TABLES, Declared, Table, read_declarations, template_cites
from stopgo.authoring.draft.draft import TESTS, Cannot, Draft
from stopgo.authoring.draft.dry_run import Example
from stopgo.authoring.draft.lifting import Lifted
from stopgo.authoring.draft.toml_text import as_text
from stopgo.authoring.draft.validation import Checked, DraftValidator
from stopgo.parsers.handbooks.citing import NotFound
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.folder import CONFIG
from stopgo.policy.lock import cited_in
from stopgo.policy.problems import PolicyError, Problem
from stopgo.policy.toml import Keys, TomlFile


@dataclass(frozen=True)
class Part:
    """One declaration of a draft, or one line of a contract."""

    keys: Keys
    table: Table

    @property
    def name(self) -> str:
        return ".".join(key for key in self.keys if isinstance(key, str))

    @property
    def cites(self) -> list[str]:
        return list(dict.fromkeys([*cited_in(self.table.get("cite")), *template_cites(self.table.get("template"))]))


class Pruner:
    """Holds a lifted draft while its parts are taken out. Its texts stay as they were lifted until one is."""

    def __init__(self, validator: DraftValidator, name: str, lifted: Lifted) -> None:
        self.left_out: list[tuple[Part, str]] = []
        """The parts that failed, each with the cause."""
        self._validator = validator
        self._name = name
        self._settings = lifted.settings
        self._examples = lifted.examples
        self._is_cut = False

    @property
    def parts(self) -> list[Part]:
        return list(_parts(tomllib.loads(self._settings)))

    def keep_only(self, clauses: Collection[Clause]) -> None:
        """A record cites nothing, and goes later if nothing needs it."""
        cited = [part for part in self.parts if part.cites]
        self._remove({part.keys: "" for part in cited if not any(each in clauses for each in self._clauses_of(part))})

    def passing(self) -> Checked | None:
        """None if nothing is left. Each round takes something out, so this ends."""
        while any(part.keys[0] in NAMED_TABLES for part in self.parts):
            try:
                declared = read_declarations(self._settings, self._validator.policy, self._validator.handbook_index)
            except PolicyError as error:
                self._blame(error.problems)
                continue
            if not declared.rules and not declared.added:
                break
            self._forget_rules(declared)
            draft = Draft(self._name, {CONFIG: self._settings, TESTS: self._examples})
            checked, examples = self._validator.inspect(draft)
            if wrongs := list(self._wrongly_stopping(declared, examples)):
                self._blame(wrongs)
            elif not self._remove_examples(declared, checked.problems, examples):
                if not checked.problems:
                    return checked
                self._blame(checked.problems)
        return None

    def _clauses_of(self, part: Part) -> Iterator[Clause]:
        for cite in part.cites:
            with suppress(NotFound):
                yield from self._validator.handbook_index.find(cite)

    def _blame(self, problems: list[Problem]) -> None:
        """Take out the part at each problem's line. A record is idle once its forms are gone, so records go last."""
        toml = TomlFile(CONFIG, self._settings)
        lines = {part.keys: toml.problem(part.keys, "").line for part in self.parts}
        causes: dict[Keys, str] = {}
        for problem in (each for each in problems if each.file == CONFIG):
            start = max((line for line in lines.values() if line <= problem.line), default=None)
            causes = {keys: problem.message for keys, line in lines.items() if line == start} | causes
        if not causes:
            raise Cannot(f"What was lifted fails the checks: {' '.join(map(str, problems[:3]))}")
        self._remove({keys: cause for keys, cause in causes.items() if not _is_record(keys)} or causes)

    def _remove(self, causes: dict[Keys, str]) -> None:
        """A part with no cause is not reported."""
        if not causes:
            return
        gone = {keys[1] for keys in causes if keys[0] == "forms"}
        kept: Table = {}
        for part in self.parts:
            cause = causes.get(part.keys, causes.get(part.keys[:2]))
            # Without one of its forms, a limited channel would refuse honest messages.
            if cause is None and part.keys[0] == "recipients" and (lost := gone & set(part.table.get("forms", ()))):
                cause = f"It also gets the form `{min(lost)}`, which is not in the draft."
            if cause is None:
                _put(kept, part)
            elif cause and part.cites:
                self.left_out.append((part, cause))
        self._settings, self._is_cut = as_text(kept), True

    def _forget_rules(self, declared: Declared) -> None:
        """An example no longer expects a rule that was taken out, and goes if it expected no other."""
        known = {*self._validator.policy.rule_by_id, *(rule.id for rule in declared.rules)}
        tests = self._tests()
        kept = []
        for test in tests:
            rules = [rule for rule in test.get("rules", ()) if rule in known or rule.startswith("stopgo:")]
            if rules or not test.get("rules"):
                kept.append({**test, "rules": rules} if rules else test)
        if kept != tests:
            self._examples = as_text({"test": kept})

    def _wrongly_stopping(self, declared: Declared, examples: list[Example]) -> Iterator[Problem]:
        for test, example in zip(self._tests(), examples, strict=False):
            for rule in declared.rules if test.get("expect") == "permit" else ():
                if rule.id in example.judged.fired:
                    yield Problem(CONFIG, rule.line, f"`{rule.id}` stops its own honest example.")

    def _remove_examples(self, declared: Declared, problems: list[Problem], examples: list[Example]) -> bool:
        """Take out those that fail, and those that no longer touch the draft. False if there are none."""
        toml, tests = TomlFile(TESTS, self._examples), self._tests()
        failed = {each.line for each in problems if each.file == TESTS}
        gone = {number for number in range(len(tests)) if toml.problem(("test", number), "").line in failed}
        actions = {name for rule in declared.rules for name in rule.actions or ()} | {
            name for _, name in declared.added
        }
        ids = {rule.id for rule in declared.rules}
        for number, example in enumerate(examples) if self._is_cut else ():
            if ids.isdisjoint(example.judged.fired) and actions.isdisjoint(example.actions):
                gone.add(number)
        if gone:
            self._examples = as_text({"test": [test for number, test in enumerate(tests) if number not in gone]})
        return bool(gone)

    def _tests(self) -> list[Table]:
        tests: list[Table] = tomllib.loads(self._examples).get("test", [])
        return tests


def _parts(settings: Table) -> Iterator[Part]:
    for table, entries in settings.items():
        if table not in NAMED_TABLES:
            yield Part((table,), entries)
            continue
        for name, entry in entries.items():
            if own := {key: value for key, value in entry.items() if key != "contract"}:
                yield Part((table, name), own)
            for number, contract in enumerate(entry.get("contract", ())):
                yield Part((table, name, "contract", number), contract)


def _put(settings: Table, part: Part) -> None:
    match part.keys:
        case (str(table),):
            settings[table] = part.table
        case (str(table), name):
            settings.setdefault(table, {})[name] = dict(part.table)
        case (str(table), name, *_):
            settings.setdefault(table, {}).setdefault(name, {}).setdefault("contract", []).append(part.table)


def _is_record(keys: Keys) -> bool:
    return keys[0] == "records" and len(keys) == 2
