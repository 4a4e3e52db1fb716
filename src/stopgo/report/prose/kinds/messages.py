"""The evidence of a mail, a post, a ticket or an event."""

import re
from typing import Any

from stopgo.report import words
from stopgo.report.compare import objects_in
from stopgo.report.prose.evidence import Passages, Recipients, passages_of
from stopgo.report.prose.kinds.base import OfEffect
from stopgo.report.prose.terms import Term
from stopgo.report.words import CHANGE, CREATE, DIRECTED, FILL, LIGHT, MEDIUM_NOUNS, stem, stems, stems_in

_ANY_MESSAGE = stems("send notify tell inform message ask share")
_CLOSED = stems("done closed resolved complete")


class OfMessage(OfEffect):
    """A mail, a post, a ticket or an event, as the policy's mapping resolved it."""

    def _read(self) -> None:
        facts, step = self.effect.facts, self.step
        medium, tool = facts.get("medium", ""), self._run.vocabulary.of(step.tool)
        is_direct = medium == "chat" and facts.get("visibility") == "direct"
        self.media = MEDIUM_NOUNS.get("direct" if is_direct else medium, frozenset())
        to = tuple(facts.get("to", ()))
        copied = tuple(each for each in facts.get("recipients", ()) if each not in to or each in facts.get("cc", ()))
        self.recipients = Recipients(to, copied, facts.get("channel", ""))
        self._is_sent = medium in ("mail", "chat")
        tool_words = tool.nouns | {tool.verb}
        body, subject = facts.get("body", ""), facts.get("subject", "")
        lines = [line for line in body.splitlines() if re.search(r"(?<![@\w.-])\w", line)]
        headline = [subject] if medium == "mail" else [subject, *lines[:1]]
        files = list(facts.get("files", ()))
        kind = " ".join([*self.media, *tool_words, *["attachment"] * bool(files)])
        if self._is_sent:
            self.acts = self._sending(tool_words, medium, is_direct, subject)
            kind += " message notice notification note" + " letter" * (medium == "mail")
            kind += " draft unsent" * self.effect.is_draft
        else:
            is_comment = stem("comment") in tool_words
            self.acts = FILL | stems("comment post write update") if is_comment else tool.acts
            self.acts |= CHANGE | DIRECTED if tool.verb in DIRECTED else frozenset()
            is_closed = tool.verb in DIRECTED and _CLOSED & stems_in(self._target)
            self.acts |= stems("close resolve") if is_closed else frozenset()
            self.acts |= stems("invite") if medium == "event" and to else frozenset()
            kind += " new" if tool.verb in CREATE else " status" if tool.verb in DIRECTED else ""
        result = step.result.value if step.succeeded and step.result else None
        self.names = self._named(kind, self._server, *headline, *files)
        text = facts.get("text", "") if medium != "event" else ""  # An event's text has its end with no label.
        written = [subject, body, *files] if self._is_sent else [step.arguments, text]
        self.given = Passages(passages_of(written))
        self.known = Passages([*passages_of(text), *passages_of(_ids_in(result))])

    @property
    def _target(self) -> str:
        """The status that a transition leads to, which the mappings put first in a ticket's text."""
        return str(self.effect.facts.get("text", "")).partition("\n")[0]

    def _sending(self, tool_words: frozenset[str], medium: str, is_direct: bool, subject: str) -> frozenset[str]:
        if self.effect.is_draft or ("draft" in tool_words and "send" not in tool_words):
            return stems("draft save create write prepare")
        acts = (
            _ANY_MESSAGE | stems("contact") | stems("email mail" if medium == "mail" else "dm" if is_direct else "post")
        )
        is_reply = bool(re.match(r"(?i)re:", subject)) or any("thread" in key for key in self.step.arguments)
        acts |= stems("reply respond answer") if "reply" in tool_words or is_reply else frozenset()
        acts |= stems("forward") if "forward" in tool_words or re.match(r"(?i)fwd?:", subject) else frozenset()
        acts |= stems("tag") if medium == "chat" else frozenset()
        return acts | (stems("copy cc") if self.recipients and self.recipients.copied else frozenset())

    def does(self, act: Term) -> bool:
        if act.value in self.acts:
            return True
        if act.value in words.ACTS | LIGHT:
            return False
        if self._is_sent:  # "Escalated to Dana" is true of a message to her that calls itself an escalation.
            is_its_form = any(
                stem(words.words_of(form)[-1]) in (act.value, f"{act.value}al") for form in self.effect.forms
            )
            return "send" in self.acts and (is_its_form or ("to" in act.label and act.value in self.names.stems))
        return act.value == stem(self._target) and bool(self.acts & DIRECTED)

    def _has_word(self, term: Term) -> bool:
        is_passed_on = stem("forward") in self.acts and term.role == "object"
        # A form's own headings, such as "EXPEDITED REVIEW", say which variant of it this is.
        headings = [each for each in self.given.all if self.effect.forms and each.text.isupper()]
        is_a_variant = term.label & self.names.stems and any(term.value in each.stems for each in headings)
        return bool(super()._has_word(term) or is_a_variant or (is_passed_on and term.value in self.known.stems))

    def _is_on(self, term: Term) -> bool:
        if not self._is_sent and self.acts & CHANGE - CREATE - stems("update") and term.kind != "id":
            # It is changed to a whole value. The rest of its text is prose, or the ticket as it was.
            asked = passages_of([self.step.arguments, self._target if self.acts & DIRECTED else None])
            return any(each.phrase == words.phrase(term.text) and "label" not in each.labels for each in asked)
        if not self._is_sent:
            return self.names.has(term.text) or self.given.has(term.text) or self.known.has(term.text)
        handles = re.findall(r"(?<!\w)@([\w.-]+)", self.given.text) if self.effect.facts.get("channel") else []
        return any(self._people.is_called(handle, term.text) for handle in handles)


def _ids_in(result: Any) -> list[Any]:
    return [value for each in objects_in(result) for key, value in each.items() if stems_in(key) & {"id", "key"}]
