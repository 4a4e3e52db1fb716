"""`stopgo init`, `check`, `test` and `accept`: start a policy, validate it, run its examples, and pin its tools."""

import shlex
from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from stopgo.authoring.tool_discovery import discover_tools, with_tools
from stopgo.cli.findings import Findings, shown_path
from stopgo.cli.output import emit, plural, report, say
from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.gate.reloading import LivePolicy
from stopgo.handbook.citations import review_citations, unchecked
from stopgo.handbook.index import HandbookIndex
from stopgo.policy import lint
from stopgo.policy.compiled import Policy
from stopgo.policy.config import Config
from stopgo.policy.folder import LOCK, policy_path
from stopgo.policy.layers.locks import read_locks, write_own_lock
from stopgo.policy.layers.snapshots import unaccepted_packs, write_snapshots
from stopgo.policy.problems import PolicyError, Problem, raise_any
from stopgo.policy.schema import cedar_schema
from stopgo.policy.source import Source, read_source
from stopgo.policy.starter import extends_entries, pack_files, write_layer, write_starter
from stopgo.policy.tools import METHODS, Tool, changes
from stopgo.replay.examples import run_examples


def init(args: Namespace) -> int:
    folder = Path(args.folder)
    pack_files(folder, args.pack)
    bases = extends_entries(folder, args.extends) if args.extends else []
    tools = discover_tools(Config(), folder, args.tools, args.command).tools if args.tools or args.command else None
    if bases:
        write_layer(folder, bases, tools)
    else:
        write_starter(folder, args.pack, tools)
    pinned = "" if tools is None else f", with {plural(len(tools), 'tool')} pinned in {LOCK}"
    fields = {"policy": str(folder), "tools": sorted(tools or ())}
    next_step = f"stopgo check --policy {shlex.quote(str(folder))}"
    report(args.json, fields, f"Started a policy in {folder}{pinned}. Edit its rules, then: {next_step}")
    return 0


def check(args: Namespace) -> int:
    path = policy_path(args.policy)
    try:
        source = read_source(path)
        offered = _offered(args, source)
        policy = Policy(offered)
    except PolicyError as error:
        return _failed(args, path, error)
    if args.schema:
        schema = jsonio.dumps_ascii(cedar_schema(policy.contexts, required=False))
        print(schema if args.json else msgspec.json.format(schema))
        return 0
    if args.declared:
        return _print_declared(args, path, source)
    warnings = [*lint.warnings(policy), *lint.missing_grants(source, args.workspace)]
    unguarded = lint.unguarded(policy)
    unbound = []
    # A policy with declarations is also compared with the servers that were just asked for their tools.
    has_servers = bool(args.command or (offered is not source and not args.tools))
    if args.workspace is not None or (has_servers and source.config.declares_things):
        from stopgo.cli import binding

        unbound = binding.unbound(args, policy)
    drift = changes(source.lock, offered.lock or {}) if source.lock is not None else {}
    findings = _findings(args, path)
    drifted = [f"`{name}` is {change} since it was pinned. Run `stopgo accept`." for name, change in drift.items()]
    findings.problems("error", [Problem(LOCK, 1, text) for text in drifted])
    handbook_index = HandbookIndex.of(source, args.handbook)
    cited = review_citations(source, handbook_index) if handbook_index.handbooks else None
    # One declaration may give several rules, all with its citation.
    miscited = list(dict.fromkeys([*cited.faults, *cited.unaccepted])) if cited else []
    if cited:
        warnings += [source.toml.problem(("handbook",), text) for text in handbook_index.warnings]
    else:
        warnings += unchecked(source)
    warnings += _pack_warnings(source)
    findings.problems("error", miscited)
    findings.problems("warning", warnings)
    for each in unbound:
        findings.problems(each.level, [each.problem])
    for name in unguarded:
        heading = ["Writing tools that no forbid or route touches:"] if name == unguarded[0] else []
        findings.add({"level": "unguarded", "tool": name}, *heading, f"  {name}", kind="unguarded")
    counts = {"rules": len(source.rules), "tools": len(policy.tools) - len(METHODS), "actions": len(policy.actions)}
    summary = ", ".join(plural(count, noun[:-1]) for noun, count in counts.items())
    problems = len(drift) + len(miscited) + sum(each.level == "error" or args.strict for each in unbound)
    if args.strict:
        problems += len(warnings) + len(unguarded)
    if problems:
        text = f"The check failed, with {plural(problems, 'problem')}. The policy has {summary}."
    else:
        text = f"The policy loads: {summary}."
    findings.show(text)
    if args.json:
        emit({"level": "summary", "digest": policy.digest, **counts})
    elif args.workspace is None and source.config.declares_things:
        say("To check the declared files, columns, channels and people too, add --workspace DIR.")
    return 1 if problems else 0


def _print_declared(args: Namespace, path: Path, source: Source) -> int:
    rules = [rule for rule in source.rules if rule.is_declared]
    for rule in rules:
        if args.json:
            emit({"id": rule.id, "file": rule.file, "line": rule.line, "text": rule.text})
            continue
        say(f"// {shown_path(path, Problem(rule.file, rule.line, ''))}:{rule.line}")
        for line in (*rule.text.split("\n"), ""):
            say(line)
    if not rules and not args.json:
        say("// No declaration in stopgo.toml gives a rule.")
    return 0


def _pack_warnings(source: Source) -> Iterator[Problem]:
    folder = source.folder.path
    for pack, change in unaccepted_packs(source.folder).items():
        if change == "new":
            text = f"No copy of `{pack}` is kept, so `diff` cannot show what an upgrade changes. Run `stopgo accept`."
        else:
            step = f"See how with `stopgo diff {folder} {folder}`, then run `stopgo accept`."
            text = f"The installed `{pack}` is in force, and differs from the one that was accepted. {step}"
        yield source.toml.problem(("extends",), text)


def _offered(args: Namespace, source: Source) -> Source:
    """The policy with the tools that are on offer. If those cannot be listed, the citations are still checked."""
    try:
        return with_tools(source, args.tools, args.command, ask_servers=True)
    except PolicyError:
        raise
    except StopgoError as error:
        handbook_index = HandbookIndex.of(source, args.handbook)
        if args.schema or not handbook_index.handbooks:
            raise
        cited = review_citations(source, handbook_index)
        findings = _findings(args, source.folder.path)
        findings.problems("error", [*cited.faults, *cited.unaccepted])
        findings.show()
        fix = "Give the tools with --tools FILE, or check citations alone: stopgo accept --clauses --dry-run"
        outcome = plural(len(cited.faults) + len(cited.unaccepted), "problem")
        raise StopgoError(f"{error} Only the citations were checked, with {outcome}. {fix}") from None


def test(args: Namespace) -> int:
    path = policy_path(args.policy)
    try:
        tested = list(
            run_examples(
                LivePolicy(with_tools(read_source(path).as_enforced(), args.tools, args.command, ask_servers=True))
            )
        )
    except PolicyError as error:
        return _failed(args, path, error)
    failed = [example for example in tested if example.place.message]
    for example in tested:
        place, decision = example.place, example.decision
        if args.json:
            outcome = {"passed": not place.message, "verdict": decision.verdict, "rules": decision.rules}
            emit({"name": example.name, **outcome, **msgspec.structs.asdict(place)})
        elif place.message:
            say(f"{shown_path(path, place)}:{place.line}: {example.name}: {place.message}")
            for line in filter(None, (reason.internal or reason.detail for reason in decision.reasons)):
                say(f"    {line}")
    if not args.json:
        say(
            f"{len(tested) - len(failed)} passed, {len(failed)} failed"
            if tested
            else "There are no examples in tests/*.toml."
        )
    return int(bool(failed))


def accept(args: Namespace) -> int:
    if args.draft is not None or args.yes is not None or args.runs:
        from stopgo.cli import draft

        return draft.accept(args)
    if args.workspace is not None:
        raise StopgoError("--workspace goes with --draft NAME. To check a policy's files, use `stopgo check`.")
    path = policy_path(args.policy)
    try:
        source = read_source(path, accepting=True, unfinished=True)
    except PolicyError as error:
        return _failed(args, path, error)
    handbook_index = HandbookIndex.of(source, args.handbook)
    asks = not args.clauses and bool(args.tools or args.command or source.config.servers)
    packs = unaccepted_packs(source.folder)
    if not asks and not handbook_index.handbooks and not any(base.pack for base in source.folder.bases):
        fix = "Give a server's command after `--` or --tools FILE, or a handbook with --handbook FILE."
        raise StopgoError(f"There are no tools to accept, and no clauses. {fix}")
    findings = _findings(args, path)
    tools, changed = _accept_tools(args, source, findings) if asks else (source.lock, {})
    cited = review_citations(source, handbook_index) if handbook_index.handbooks else None
    for pack, change in packs.items():
        findings.add({"pack": pack, "change": change}, f"{change:8} {pack}")
    if cited:
        # What only a base cites stays in the base's lock.
        for cite in read_locks(source.folder, source.folder.bases).clauses.keys() - cited.pinned.keys():
            del cited.changes[cite]
        for cite, change in cited.changes.items():
            # A clause that was reworded may no longer say what its rule does, so each is shown.
            kind = None if cite in source.clauses else "newly cited"
            if cite not in cited.pinned:
                kind = "no longer cited"
            said = change.replace("is not accepted yet", "is newly cited", 1) if kind else change
            findings.add({"clause": cite, "change": change}, f"Clause `{cite}` {said}", kind=kind)
    try:
        Policy(replace(source, lock=tools))
        raise_any(cited.faults if cited else ())
    except PolicyError as error:
        findings.problems("error", error.problems)
        findings.show(f"{LOCK} is unchanged, since the rules do not fit these tools{' and clauses' if cited else ''}.")
        return 1
    clauses = cited.pinned if cited else source.clauses
    if not args.dry_run:
        write_own_lock(source.folder, tools, clauses)
        write_snapshots(source.folder)
    pins = plural(len(tools or ()), "tool")
    if clauses:
        pins += f" and {plural(len(clauses), 'clause')}"
    findings.show(f"{LOCK} {'would pin' if args.dry_run else 'pins'} {pins}.")
    return int(args.dry_run and bool(changed or packs or (cited and cited.changes)))


def _accept_tools(args: Namespace, source: Source, findings: Findings) -> tuple[Mapping[str, Tool], dict[str, str]]:
    found = discover_tools(source.config, source.folder.path, args.tools, args.command)
    tools = found.over(source.lock, source.config)
    changed = changes(source.lock or {}, tools)
    for name, change in changed.items():
        description = found.descriptions.get(name, "")
        lines = [f"{change:8} {name}"]
        # Once tools are pinned, what a server adds or rewrites is shown in full, since it can steer the agent.
        if source.lock is not None and change != "removed":
            lines.append(f"         description: {description}")
            if change == "new" or tools[name].schema != source.lock[name].schema:
                lines.append(f"         arguments: {jsonio.dumps_ascii(tools[name].schema)}")
        fields = {"tool": name, "change": change, "description": description}
        findings.add(fields, *lines, kind=None if lines[1:] else f"{change} tool")
    return tools, changed


def _findings(args: Namespace, path: Path) -> Findings:
    return Findings(path, as_json=args.json, whole=args.all)


def _failed(args: Namespace, path: Path, error: PolicyError) -> int:
    findings = _findings(args, path)
    findings.problems("error", error.problems)
    findings.show()
    return 1
