"""Computes the facts of `ToolInput` and `ToolResult`, but only those that a rule reads."""

import logging
import time
from functools import partial
from typing import Any

from stopgo.core.errors import Unknown
from stopgo.core.values import Action, Read
from stopgo.facts.content import TOOL_RESULT, Classifier
from stopgo.gate.deadline import start
from stopgo.parsers.detectors.values import Scan
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import matches

log = logging.getLogger("stopgo")


def content_action(policy: Policy, name: str, tool: str, server: str, value: Any, deadline: float) -> Action:
    wanted = policy.facts_read(name)
    facts: dict[str, Any] = {"tool": tool}
    unknown: dict[str, str] = {}
    reads: list[Read] = []
    if name == TOOL_RESULT:
        facts["labels"] = ["confidential"] if policy.settings_for(tool).confidential else []
    scanned = wanted & {"detected", "size", "binary", "flags"}
    scan = Scan(policy.config.patterns if "detected" in wanted else None, deadline)
    try:
        scan.over(value if scanned else None)
    except Unknown as error:
        unknown = dict.fromkeys(sorted(scanned), str(error))
    else:
        if "flags" in wanted:
            asked = [
                each
                for each in policy.source.declared.classifiers
                if name in each.actions and any(matches(pattern, tool) for pattern in each.tools)
            ]
            reads = _classify(asked, "\n".join(dict.fromkeys(scan.texts)), deadline)
        if failed := [read.source for read in reads if read.error]:
            unknown["flags"] = f"the classifier `{failed[0]}` gave no answer"
        flags = sorted({flag for read in reads for flag in read.value or ()})
        found = {"detected": sorted(scan.detected), "size": scan.size, "binary": scan.binary, "flags": flags}
        facts |= {fact: each for fact, each in found.items() if fact in scanned and fact not in unknown}
    return Action(name, server, facts, unknown, "stopgo:content", tuple(reads))


def _classify(classifiers: list[Classifier], text: str, deadline: float) -> list[Read]:
    """Run the classifiers in parallel, each within its own timeout."""
    began = time.monotonic()
    reads = []
    for each, answer in [(each, start(partial(_ask, each, text))) for each in classifiers]:
        name = getattr(each.function, "__name__", "classifier")
        try:
            flags = answer.result(max(min(began + each.timeout, deadline) - time.monotonic(), 0))
            reads.append(Read("classifier", name, value=flags))
        except Exception as error:
            why = repr(error) if answer.done() else "no answer in time"
            log.warning("The classifier `%s` failed: %s", name, why)
            reads.append(Read("classifier", name, error=why))
    return reads


def _ask(classifier: Classifier, text: str) -> list[str]:
    answer = classifier.function(text)
    if not isinstance(answer, list | tuple | set | frozenset) or not classifier.flags.issuperset(answer):
        raise TypeError(f"it must give a list or set drawn from {sorted(classifier.flags)}")
    return sorted(answer)
