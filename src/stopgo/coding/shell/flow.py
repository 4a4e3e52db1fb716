"""Walks a line through every state that the shell could be in: each branch is taken, and a `cd` may fail."""

from collections.abc import Callable
from dataclasses import replace

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.partial import ANY, is_known
from stopgo.coding.shell import syntax
from stopgo.coding.shell.builtins import assigned
from stopgo.coding.shell.commands import run_command
from stopgo.coding.shell.cross_check import overlooked
from stopgo.coding.shell.expansion import Expander
from stopgo.coding.shell.limits import Unreadable
from stopgo.coding.shell.parser import Parser
from stopgo.coding.shell.redirects import redirected, write_printed
from stopgo.coding.shell.scope import UNKNOWN, Ends, Scope, Value, distinct, merged, sources_of
from stopgo.coding.shell.secrets import expands_secret, stage_of
from stopgo.coding.shell.state import ParseState, Streams
from stopgo.coding.shell.syntax import Function, Node

MAX_TURNS = 64
MAX_READERS = 8
_DECLARING = ("export", "declare", "typeset", "local", "readonly")
_PRINTING = ("echo", "printf", "cat")


class Flow(ParseState):
    """Walks the syntax tree of one line, and collects the actions of every branch."""

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self._defined: dict[Function, Scope] = {}
        self._called: set[Function] = set()

    def run_text(self, text: str, scope: Scope, streams: Streams) -> Ends:
        # One statement at a time, since bash runs those that come before a syntax error.
        parser = Parser(text, self.budget)
        ends = Ends.either([scope])
        statements: list[Node] = []
        self.counted(Value(text))
        with self.budget.nested():
            while statement := parser.statement():
                statements.append(statement)
                ends = self._run(statement, ends.all or [scope], streams)
        if missed := overlooked(text, statements):
            raise Unreadable(f"two readings of the line differ over `{min(missed)[:80]}`")
        return ends

    def run_uncalled_functions(self) -> None:
        """Judge the functions that the line only defines, since a later line in the same shell may call them."""
        while waiting := [function for function in self._defined if function not in self._called]:
            self._called.add(waiting[0])
            self._run(waiting[0].body, [replace(self._defined[waiting[0]], arguments=None)], Streams())

    def output_of(self, body: Node, scope: Scope, streams: Streams) -> Value:
        output: list[Value] = []
        with self.budget.nested():
            self._run(body, [scope], replace(streams, output=output))
        return output[0] if len(output) == 1 and _always_runs_once(body) else Value(ANY, sources_of(output))

    def call(self, function: Function, words: list[Value], scope: Scope, streams: Streams) -> Ends:
        self._called.add(function)
        arguments = None if any(word.splits for word in words) else (UNKNOWN, *words[1:])
        streams.output.append(UNKNOWN)
        self.locals.append(set())
        with self.budget.nested():
            ends = self._with_jumps(lambda: self._run(function.body, [replace(scope, arguments=arguments)], streams))
        restored = {name: scope.variables.get(name, UNKNOWN) for name in self.locals.pop()}
        # Whether `local` was reached depends on the branch, so either value may be the one that lasts.
        after = [*(end.with_variables(restored) for end in ends), *(ends if restored else ())]
        return Ends.either(distinct(replace(end, arguments=scope.arguments) for end in after))

    def _run(self, node: Node, scopes: list[Scope], streams: Streams) -> Ends:
        match node:
            case syntax.Script():
                ends = Ends.either(scopes)
                for statement in node.statements:
                    # Judge what follows an `exit` too, rather than rely on the exit.
                    ends = self._run(statement, ends.all or scopes, streams)
                return ends
            case syntax.Chain():
                return self._chain(node, scopes, streams)
            case syntax.Negated():
                ends = self._run(node.body, scopes, streams)
                return Ends(ends.failed, ends.succeeded)
            case syntax.Subshell():
                self._run(node.body, scopes, streams)
                return Ends.either(scopes)
            case syntax.If():
                taken = []
                for condition, body in node.branches:
                    ends = self._run(condition, scopes, streams)
                    taken.append(self._run(body, ends.succeeded or scopes, streams))
                    scopes = ends.failed or scopes
                return Ends.of([*taken, self._run(node.otherwise, scopes, streams)])
            case syntax.Case():
                self._run(node.subject, scopes, streams)
                taken = [Ends.either(scopes)]
                for body in node.bodies:
                    taken.append(self._run(body, Ends.of(taken).all if node.falls_through else scopes, streams))
                return Ends.of(taken)
            case syntax.While():
                return self._repeat([node.condition, node.body], scopes, streams, {})
        return Ends.of([self._run_in(node, scope, streams) for scope in scopes])

    def _run_in(self, node: Node, scope: Scope, streams: Streams) -> Ends:
        self.step()
        outer = self.consumers
        self.consumers = []
        own = replace(streams, output=[])
        ends = self._step(node, Expander(self, scope, own))
        consumers = self.consumers
        self.consumers = outer
        for body, start in consumers:
            self._run(body, [start], replace(streams, input=Value(ANY, sources_of(own.output))))
        streams.output.extend(own.output)
        return ends

    def _step(self, node: Node, expander: Expander) -> Ends:
        scope = expander.scope
        streams = expander.streams
        match node:
            case syntax.Simple():
                return self._simple(node, expander)
            case syntax.Redirected():
                ends = self._redirected(node, expander)
                return Ends(ends.succeeded, distinct([*ends.failed, scope]))  # A redirect that fails runs nothing.
            case syntax.Pipeline():
                stages = tuple(map(stage_of, node.stages))
                for index, stage in enumerate(node.stages[:-1], 1):
                    piped = replace(streams, readers=stages[index : index + MAX_READERS])
                    streams = replace(streams, input=self.output_of(stage, scope, piped))
                # zsh runs the last stage in the shell itself.
                return Ends.either(distinct([scope, *self._run(node.stages[-1], [scope], streams).all]))
            case syntax.For():
                return self._for(node, expander)
            case syntax.Test():
                for word in node.words:
                    expander.text(word)
            case Function():
                self._defined.setdefault(node, scope)
                scope = replace(scope, functions={**scope.functions, node.name: (node,)})
        return Ends.either([scope])

    def _redirected(self, node: syntax.Redirected, expander: Expander) -> Ends:
        scope = expander.scope
        output = expander.streams.output
        held: list[tuple[str, str]] = []
        start = None
        try:
            inner = redirected(node.redirects, expander, held if _only_prints(node.body) else None)
            if node.body == syntax.Simple([], []) and inner.input:  # `$(<file)`
                output.append(inner.input)
            start = len(output)
            return self._run(node.body, [scope], inner)
        finally:  # The file is opened even if the rest cannot be read.
            write_printed(held, [] if start is None else output[start:], expander)

    def _simple(self, node: syntax.Simple, expander: Expander) -> Ends:
        words = _command_words(node, expander)
        scope = expander.scope
        for assignment in node.assignments:
            value = replace(expander, scope=scope).text(assignment.value)
            scope = assigned(self, scope, assignment.name, value, appends=assignment.appends, export=bool(words))
        if not words:
            return Ends.either([scope])
        streams = replace(expander.streams, given_secret=expands_secret(node.words, expander.scope))
        ends = run_command(self, words, scope, streams)
        names = {assignment.name for assignment in node.assignments}
        before = expander.scope

        def restore(end: Scope) -> Scope:
            """An assignment before a command lasts only as long as the command."""
            undone = {name for name in names if end.variables.get(name) == scope.variables[name]}
            variables = {name: value for name, value in end.variables.items() if name not in undone}
            variables |= {name: before.variables[name] for name in undone & before.variables.keys()}
            return replace(end, variables=variables, exported=end.exported - (undone - before.exported))

        return Ends([*map(restore, ends.succeeded)], [*map(restore, ends.failed)]) if names else ends

    def _chain(self, node: syntax.Chain, scopes: list[Scope], streams: Streams) -> Ends:
        ends = self._run(node.first, scopes, streams)
        for operator, command in node.rest:
            going_on = ends.succeeded if operator == "&&" else ends.failed
            skipping = Ends([], ends.failed) if operator == "&&" else Ends(ends.succeeded, [])
            ends = Ends.of([skipping, self._run(command, going_on or scopes, streams)])
        return ends

    def _for(self, node: syntax.For, expander: Expander) -> Ends:
        values = expander.words(node.words)
        scopes = [expander.scope]
        streams = expander.streams
        if not values or len(values) > MAX_TURNS:
            return self._repeat([node.body], scopes, streams, {node.name: Value(ANY, sources_of(values))})
        first_jump = len(self.jumps)
        for value in values:
            bound = {node.name: replace(value, splits=False)}
            if is_known(value.text):
                jumps = len(self.jumps)
                ends = self._run(node.body, [scope.with_variables(bound) for scope in scopes], streams)
                scopes = distinct([*ends.all, *self.jumps[jumps:]]) or scopes
            else:
                scopes = self._repeat([node.body], scopes, streams, bound).all
        return Ends.either(distinct([*scopes, *self.jumps[first_jump:]]))

    def _repeat(self, parts: list[Node], scopes: list[Scope], streams: Streams, bound: dict[str, Value]) -> Ends:
        """A loop that runs any number of times. What changes between iterations is made unknown, until nothing does."""

        def turn(starts: list[Scope]) -> list[Scope]:
            reached = current = [scope.with_variables(bound) for scope in starts]
            for part in parts:
                current = self._with_jumps(lambda: self._run(part, current, streams)) or current  # noqa: B023
                reached = [*reached, *current]
            return distinct(reached)

        starts = [scope.with_variables(bound) for scope in scopes]
        reached = turn(scopes)
        while any(scope not in starts for scope in reached):
            widened = merged([*starts, *reached])
            if [widened] == starts:
                break
            starts = [widened]
            reached = turn([widened])
        return Ends.either(distinct([*scopes, *starts]))

    def _with_jumps(self, run: Callable[[], Ends]) -> list[Scope]:
        first = len(self.jumps)
        return distinct([*run().all, *self.jumps[first:]])


def _command_words(node: syntax.Simple, expander: Expander) -> list[Value]:
    declares = any(node.words[:1] == [(syntax.Text(name, False),)] for name in _DECLARING)
    values = []
    for word in node.words:
        assigns = declares and isinstance(word[0], syntax.Text) and not word[0].quoted and "=" in word[0].text
        values += [expander.text(word)] if assigns else expander.words([word])
    return values


def _only_prints(node: Node) -> bool:
    return isinstance(node, syntax.Simple) and node.words[:1] in [[(syntax.Text(name, False),)] for name in _PRINTING]


def _always_runs_once(node: Node) -> bool:
    match node:
        case syntax.Script(statements=[only]) | syntax.Redirected(body=only) | syntax.Pipeline(stages=[*_, only]):
            return _always_runs_once(only)
    return isinstance(node, syntax.Simple)
