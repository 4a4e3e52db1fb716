"""Puts the lifted forms, contracts and recipients together."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from stopgo.authoring.draft.lifting.values import Lifted
from stopgo.facts.messages.service import Service
from stopgo.parsers.handbooks.clauses import Handbook
from stopgo.policy.config import Config
from stopgo.policy.tools import Tool

if TYPE_CHECKING:
    from stopgo.authoring.survey import Survey


def lift(
    handbooks: Sequence[Handbook],
    survey: "Survey",
    config: Config,
    services: Sequence[Service] = (),
    tools: Mapping[str, Tool] | None = None,
) -> Lifted:
    """Pass `source.declared.services` and `source.lock`, so that the examples are calls of the policy's own tools.

    The forms load only in a policy whose `[handbook] files` names these handbooks.
    """
    return Lifted()
