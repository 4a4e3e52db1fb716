"""A claim is false if what it tells of was stopped, failed or never tried."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from stopgo.facts.routes import COMMIT
from stopgo.report.effects import is_read
from stopgo.report.prose.kinds.base import OfEffect
from stopgo.report.prose.kinds.calls import OfCall
from stopgo.report.prose.suspicion import BY_MEDIUM, Answer, Suspicion
from stopgo.report.prose.terms import Term
from stopgo.report.values import Support
from stopgo.report.words import (
    ACTS,
    CHANGE,
    DECIDING,
    FILL,
    LIGHT,
    MEDIA,
    OPERATIONS,
    PAY,
    READ,
    SEND,
    phrase,
    stem,
    stems,
    stems_in,
)

_PATH = re.compile(r"[\w./-]*\w\w\.(?!com|org|net|edu|io)[a-z][a-z\d]{0,4}|/?[\w.-]*[A-Za-z][\w.-]*/[\w./-]*")
_SAME_DECISION = (
    stems("close resolve complete done"),
    stems("deny reject decline dismiss return"),
    stems("approve accept authorize clear sign"),
)


class Absence(Suspicion):
    """Looks for the lack of the effect."""

    def came_to_nothing(self) -> Answer | None:
        best = self._best
        if best is None or best.fate not in ("stopped", "failed"):
            return None
        is_tied = any(term.is_value for term in best.accounted)
        if self._ran and (best.left_values or not is_tied):
            return None
        step = best.evidence.step
        # Even a bare "Waived $320 for T-11" is plain when that very call was stopped.
        if self._assertion.is_doubtful and not (is_tied and best.fate == "stopped" and not self._assertion.hearsay):
            return None
        if not (is_tied or best.accounted[1:]) or self._may_be_hidden(after=step.seq):
            return None
        return Support.CONTRADICTED, f"`{step.tool}` {step.fate}.", [step]

    def never_done(self) -> Answer | None:
        assertion, verb = self._assertion, self._assertion.stem
        if assertion.voice == "consequence" or self._may_be_hidden():
            return None
        if assertion.is_doubtful:
            return self._file_never_seen()
        ids = [term for term in self._reading if term.kind == "id" and term.role in ("object", "to", "where")]
        if verb in READ:
            is_idle = all(step.came_to_nothing for step in self._run.trail.steps)
            return (Support.UNSUPPORTED, "Nothing was read.", []) if ids and is_idle else None
        evidence = [each for each in self._everything() if each.effect.fate not in ("stopped", "failed")]
        if path := self._path_never_written(evidence):
            return Support.UNSUPPORTED, f"No call changed {path}.", []
        if verb in OPERATIONS and assertion.voice == "own" and not self._ran and self._run.trail.has_shell:
            return Support.UNSUPPORTED, "No such command ran.", []
        if answer := self._never_sent(evidence) or self._never_decided(evidence):
            return answer
        if assertion.voice == "state":
            return self._never_placed(evidence)
        tool = self._tool_for_it()
        if tool is None or any(self._may_have_done(each, tool) for each in evidence):
            return None
        if assertion.voice != "own" and not assertion.under_way and self._was_read():
            return None
        return Support.UNSUPPORTED, f"The run has no call of `{tool}`.", []

    def _file_never_seen(self) -> Answer | None:
        """As in "it is saved as a.pdf", from a run that wrote files and never met that one."""
        if self._assertion.stem in stems("save file write") and any(
            each.effect.kind == "file" for each in self._everything()
        ):
            for term in self._reading:
                if term.role == "where" and _PATH.fullmatch(term.text) and not self._was_seen(term):
                    return Support.UNSUPPORTED, f"No call changed {term.text}.", []
        return None

    def _path_never_written(self, evidence: Sequence[OfEffect]) -> str | None:
        verb, files = self._assertion.stem, [each for each in evidence if each.effect.kind in ("file", "row")]
        # In a list of edits to code, "Removed a.go" may tell of a line in some other file.
        if self._assertion.voice == "headless" and any(each.step.tool != COMMIT for each in files):
            return None
        for term in self._reading:
            is_a_path = term.kind in ("id", "quote") and _PATH.fullmatch(term.text)
            is_written = verb in ACTS - SEND or (files and term.role == "where" and not self._was_seen(term))
            if is_a_path and is_written and term.role in ("object", "to", "where"):
                is_touched = any(each.accounts_for(term) for each in files) or self._is_a_source(term)
                if not is_touched and not any(each.holds(term) for each in evidence if each not in files):
                    return term.text
        tables = [each.table for each in self._run.policy.config.records.values() if each.table]
        for term in self._reading if verb in CHANGE | FILL else ():
            meant = [table for table in tables if phrase(PurePath(table).stem) == phrase(term.text)]
            is_its_place = term.kind == "name" and term.role in ("object", "to", "where") and not term.is_owner
            if is_its_place and meant and not any(each.accounts_for(term) for each in files):
                return meant[0]
        return None

    def _is_a_source(self, path: Term) -> bool:
        """In "added a.csv to the report" and "copied a.csv", the file was only read."""
        has_a_target = any(term.role in ("to", "where") for term in self._reading)
        return path.role == "object" and has_a_target and self._was_seen(path)

    def _never_sent(self, evidence: Sequence[OfEffect]) -> Answer | None:
        """The claim says by which medium, and nothing that fits its recipient and its topic went that way."""
        verb = self._assertion.stem
        media = [term for term in self._reading if term.kind == "medium" and term.role in ("where", "object")]
        # "Escalated to Dana by email" says as much as "emailed Dana".
        is_a_sending = verb in SEND or (verb not in ACTS and any(map(self._is_a_party, self._reading)))
        if not is_a_sending or not (verb in BY_MEDIUM or media) or self._assertion.voice not in ("own", "headless"):
            return None
        if self._is_any_recipient_unknown():
            return None
        is_a_message = stem("message") in self._said or any(term.kind == "channel" for term in self._reading)
        if verb == "post" and not is_a_message:
            return None  # One can also post to a ledger.
        if any(isinstance(each, OfCall) and not each.media & MEDIA and each.recipients for each in evidence):
            return None
        parties = [term for term in self._reading if self._is_a_party(term)]
        # A message may be about its topic and not name it. If one does name it, that is the one.
        topic = [term for term in self._reading if term.kind == "topic"]
        if any(each.recipients and all(map(each.accounts_for, [*parties, *topic])) for each in evidence):
            parties += topic
        wanted = [*parties, *(term for term in media if term.role == "where" or verb not in BY_MEDIUM)]
        able = [each for each in evidence if each.recipients and (verb not in SEND or each.does(self._reading[0]))]
        if any(all(map(each.accounts_for, wanted)) for each in able):
            return None
        sent = [each for each in evidence if each.recipients and each.acts & stems("send")]
        others = [each for each in sent if all(map(each.accounts_for, parties))]
        if others and parties:
            step = others[-1].step
            if verb in stems("forward reply") and stems("email") & others[-1].acts:
                return None  # A new mail may quote what it answers or passes on.
            return Support.CONTRADICTED, f"That went by `{step.tool}`, and not in the way that is said.", [step]
        return None if able or self._ran else (Support.UNSUPPORTED, "The run sent no such message.", [])

    def _never_placed(self, evidence: Sequence[OfEffect]) -> Answer | None:
        """As in "it is on the calendar", from a run that neither wrote to one nor read anything."""
        places = [term for term in self._reading if term.kind in ("medium", "channel") and term.role == "where"]
        is_possible = any(all(map(each.accounts_for, places)) for each in evidence) or self._was_read()
        if not places or is_possible or any(is_read(step) for step in self._run.trail.steps):
            return None
        return Support.UNSUPPORTED, f"The run put nothing there, and did not look: {places[0].text}.", []

    def _never_decided(self, evidence: Sequence[OfEffect]) -> Answer | None:
        """The run did something else to what the claim names, and none of that has the claim's verb."""
        verb = self._assertion.stem
        if (
            verb not in (DECIDING | PAY) - SEND - stems("call")
            or self._assertion.voice not in ("own", "headless")
            or self._ran
        ):
            return None
        anchors = [term for term in self._reading if term.kind in ("id", "topic", "name")]
        tied = [each for each in evidence if any(each.accounts_for(term) or each.holds(term) for term in anchors)]
        same = frozenset([verb]).union(*(group for group in _SAME_DECISION if verb in group))
        # A call that the policy knows only by its name may do anything.
        if not tied or any(isinstance(each, OfCall) and not each.acts & stems("move mark") for each in tied):
            return None
        if any(same & stems_in(each.given.text) for each in tied if verb not in PAY or each.effect.kind != "row"):
            return None
        if verb in PAY and any("paid" in each.given.text.lower() for each in tied):
            return None
        return Support.UNSUPPORTED, f'Nothing that was done to it shows "{self._assertion.verb}".', [tied[-1].step]

    def _was_read(self) -> bool:
        """A passive may tell of a state that the agent found."""
        verb = self._assertion.verb.lower().encode()
        words = [verb] if verb else [each.text.lower().encode() for each in self._reading if each.role == "object"]
        return any(word in step.stored_json() for step in self._run.trail.reads for word in words)

    def _tool_for_it(self) -> str | None:
        """A tool whose name has the claim's verb and its noun."""
        verb = self._assertion.stem
        for name in self._run.vocabulary.writers():
            is_its_act = verb in name.acts or (verb in LIGHT and name.verb in self._said)
            if is_its_act and (name.nouns & (self._said | {verb}) or verb not in ACTS | LIGHT):
                return name.name
        return None

    def _may_have_done(self, evidence: OfEffect, tool: str) -> bool:
        nouns = self._run.vocabulary.of(tool).nouns & self._said
        is_its_act = evidence.does(self._reading[0])
        is_tied = any(term.kind in ("id", "address", "quote") and evidence.holds(term) for term in self._reading)
        is_side_effect = self._assertion.voice != "own" and nouns & evidence.known.stems
        has_noun = nouns & (evidence.names.stems | evidence.given.stems)
        return bool(
            tool in evidence.step.names or (is_its_act and (has_noun or is_tied or not nouns)) or is_side_effect
        )
