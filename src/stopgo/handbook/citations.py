"""Checks a policy's citations against its handbook: which clauses have changed, and which thresholds differ."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial

from stopgo.core.rules import Rule
from stopgo.facts.measures import Measure
from stopgo.handbook.editions import word_difference
from stopgo.handbook.index import HandbookIndex
from stopgo.handbook.thresholds import missing_thresholds
from stopgo.parsers.handbooks.citing import NotFound, cited_words, is_clause_id
from stopgo.parsers.handbooks.clauses import Clause, fingerprint
from stopgo.policy.lock import Pinned, cited_in
from stopgo.policy.office.templates import GAP
from stopgo.policy.problems import Problem
from stopgo.policy.source import Source


@dataclass(frozen=True)
class Citations:
    """The result of checking a policy's citations."""

    pinned: dict[str, Pinned]
    """The clauses that the lock file would hold after `stopgo accept`."""
    changes: dict[str, str]
    """What accepting would change, by citation, in words."""
    unaccepted: list[Problem]
    faults: list[Problem]
    """The problems that `stopgo accept` cannot fix."""


@dataclass(frozen=True)
class _Citer:
    """Something that cites clauses: a rule, a measure or `never_granted`. `at` makes a problem at its position."""

    what: str
    cites: list[str]
    at: Callable[[str], Problem]
    rule: Rule | None = None


def review_citations(source: Source, handbook_index: HandbookIndex, only: Sequence[Rule] | None = None) -> Citations:
    """Checks the citations of the rules, the measures and `never_granted`, or `only` those of the given rules."""
    result = Citations({}, {}, [], [])
    rules = source.rules if only is None else only
    citers = [_Citer("the rule", cited_in(rule.cite), partial(_at, rule), rule) for rule in rules]
    for citer in [*citers, *(_other_citers(source) if only is None else ())]:
        found: list[Clause] = []
        faults = len(result.faults)
        for cite in citer.cites:
            old = source.clauses.get(cite)
            try:
                clauses = handbook_index.find(cite)
            except NotFound as error:
                result.faults.append(citer.at(f"{error}{_successor(cite, old, handbook_index)}"))
                continue
            found += clauses
            texts = cited_words(cite, clauses)
            new = Pinned(fingerprint(texts), texts if source.config.handbook.quote else ())
            is_same = old is not None and old.fingerprint == new.fingerprint
            # A change of layout must not show as a change of the lock.
            result.pinned[cite] = old if old and is_same and bool(old.sentences) == bool(new.sentences) else new
            if not is_same:
                result.changes[cite] = _change(old, " ".join(texts))
                step = f"Read {citer.what} against it, then run `stopgo accept`."
                result.unaccepted.append(citer.at(f"Clause `{cite}` {result.changes[cite]} {step}"))
        if citer.rule and found and len(result.faults) == faults:
            result.faults.extend(_thresholds(citer.rule, found))
    result.changes.update(dict.fromkeys(source.clauses.keys() - result.pinned.keys(), "is no longer cited."))
    return result


def _other_citers(source: Source) -> Iterator[_Citer]:
    for check in source.declared.measures:
        yield _Citer(f"the measure `{check.name}`", cited_in(check.cite), partial(_at_measure, source, check))
    for name, judge in source.config.measures.items():
        at = partial(source.toml.problem, ("measures", name, "cite"))
        yield _Citer(f"the measure `{name}`", cited_in(judge.cite), at)
    for name, form in source.config.forms.items():
        if form.template:
            cites = [cite for cite in cited_in(form.template) if cite != GAP]
            yield _Citer(f"the form `{name}`", cites, partial(source.toml.problem, ("forms", name)))
    for cite in source.config.handbook.never_granted:
        yield _Citer(
            "`never_granted`", cited_in(cite), partial(source.toml.problem, ("handbook", "never_granted", cite))
        )


def _at_measure(source: Source, check: Measure, message: str) -> Problem:
    code = getattr(inspect.unwrap(check.function), "__code__", None)
    if code and (name := source.folder.name_of(code.co_filename)):
        return Problem(name, code.co_firstlineno, message)
    return Problem("actions.py", 1, message)


def unchecked(source: Source) -> Iterator[Problem]:
    """Warns that citations are not checked, for a policy that names no handbook."""
    if source.clauses:
        text = "The cited clauses are not checked. Add [handbook] files to stopgo.toml, or pass --handbook FILE."
        yield source.toml.problem(("handbook",), text)


def _change(old: Pinned | None, text: str) -> str:
    if old is None:
        more = "..." if len(text) > 300 else ""
        return f'is not accepted yet: "{text[:300]}{more}"'
    if not old.sentences:
        return f'has changed since it was accepted. It now reads: "{text[:1000]}"'
    return f"has changed since it was accepted: {word_difference(' '.join(old.sentences), text)}"


def _successor(cite: str, old: Pinned | None, handbook_index: HandbookIndex) -> str:
    """A hint at where a missing clause may be now. A reworded sentence has a new id, and a section may have moved."""
    clauses = [clause for handbook in handbook_index.handbooks for clause in handbook.clauses]
    if old and not is_clause_id(cite):
        sections: dict[str, list[str]] = {}
        for clause in clauses:
            for section in clause.sections:
                sections.setdefault(section.name, []).append(clause.text)
        moved = [name for name, texts in sections.items() if fingerprint(texts) == old.fingerprint]
        return f" Its words are now in `{moved[-1]}`. Cite that." if moved else ""
    by_text: Mapping[str, Clause] = {clause.text: clause for clause in clauses}
    if old and old.sentences and (near := get_close_matches(old.sentences[-1], by_text, n=1)):
        return f" It may now be `{by_text[near[0]].id}`: {word_difference(old.sentences[-1], near[0])}"
    return " `stopgo sort HANDBOOK --all` lists the ids." if is_clause_id(cite) else ""


def _thresholds(rule: Rule, clauses: list[Clause]) -> Iterator[Problem]:
    text = "\n".join(f"{clause.lead_in or ''}\n{clause.text}" for clause in clauses)
    if not rule.tree.get("annotations", {}).get("derived"):
        for number in missing_thresholds(rule, text):
            fix = 'Correct the rule or the citation. If it is worked out from the clause, say how: @derived("...").'
            yield _at(rule, f"The rule compares with {number}, which is not in `{rule.cite}`. {fix}")


def _at(rule: Rule, message: str) -> Problem:
    return Problem(rule.file, rule.line + rule.text.count("\n", 0, max(rule.text.find("@cite"), 0)), message)
