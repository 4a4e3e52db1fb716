"""`stopgo doctor`: tests each sandbox back end, and lists what this installation lacks."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from stopgo.cli.installation import Part, parts_of
from stopgo.cli.output import emit, plural, report, say
from stopgo.core.errors import StopgoError
from stopgo.ledger.health import sqlite_warning
from stopgo.ledger.state import State, local_folder
from stopgo.policy.confinement import for_work
from stopgo.policy.folder import policy_path
from stopgo.policy.source import Source, read_source
from stopgo.sandbox.doctor import Findings, examine, try_policy
from stopgo.sandbox.launch import BACKENDS, backend_named
from stopgo.sandbox.spec import Confinement, SandboxError


def doctor(args: Namespace) -> int:
    """Exit 1 if something in use does not work, or if any back end starts and then fails one of its checks."""
    in_use = Confinement.backend
    source = of_policy = None
    if named := args.policy or os.environ.get("STOPGO_POLICY"):
        source = read_source(policy_path(named))
        of_policy = _try_policy(source)
        in_use = of_policy.backend
    healthy = True
    for name in BACKENDS:
        findings = examine(name)
        _show("backend", findings, name == in_use, args.json)
        healthy &= findings.ok if name == in_use else not findings.failed
    if of_policy:
        _show("policy", of_policy, True, args.json)
        healthy &= of_policy.ok
    for part in (*parts_of(source), *_warnings()):
        report(args.json, {"check": "part", **vars(part)}, f"{part.name}: {part.text}")
        healthy &= part.ok or not part.needed
    return int(not healthy)


def _warnings() -> Iterator[Part]:
    try:
        uses_sqlite = State.named().url is None
    except StopgoError:  # The part `state` has said why.
        return
    if uses_sqlite and (warning := sqlite_warning()):
        yield Part("sqlite", False, warning, needed=False)


def _try_policy(source: Source) -> Findings:
    try:
        return try_policy(for_work(source, Path.cwd(), local_folder()))
    except SandboxError as error:
        return Findings(source.config.sandbox.backend, problem=str(error))


def _show(check: str, findings: Findings, in_use: bool, as_json: bool) -> None:
    backend = backend_named(findings.backend)
    cannot = [lack.what for lack in backend.cannot]
    gaps = [text for name, text in backend.optional.items() if findings.layers.get(name) is False]
    if as_json:
        emit({"check": check, **vars(findings), "ok": findings.ok, "in_use": in_use, "cannot": cannot, "gaps": gaps})
        return
    if check == "policy":
        title = "this policy, in this folder"
    else:
        title = f"{backend.name} (in use)" if in_use else backend.name
    if findings.problem:
        say(f"{title}: not available")
    else:
        held = f"{sum(findings.layers.values())} of {plural(len(findings.layers), 'check')} held"
        say(f"{title}: {'ok' if findings.ok else 'FAILED'}, {held}")
    lines = (findings.problem or "").splitlines()
    if findings.failed:
        lines.append(f"Did not hold: {', '.join(findings.failed)}. Update {backend.name}, or use another back end.")
    if check == "backend":
        lines += [*gaps, *(f"It cannot {what}." for what in cannot)]
    for line in lines:
        say(f"  {line}")
