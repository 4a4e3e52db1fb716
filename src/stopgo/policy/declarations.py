"""A policy's actions, routes and success tests, checked and ready to use."""

import dataclasses
import inspect
import types
from collections import abc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Union, get_args, get_origin, get_type_hints

import msgspec

from stopgo.core import jsonio
from stopgo.core.annotations import schema_of
from stopgo.core.errors import Unknown, did_you_mean
from stopgo.core.jsonschema import shape_of
from stopgo.core.shapes import Shape
from stopgo.core.values import Action, Call
from stopgo.facts.actions import PRIVATE, Missing, Running, is_action, running_facts
from stopgo.facts.content import Classifier
from stopgo.facts.duties import Postcondition, Unmatched, unmatched_facts
from stopgo.facts.measures import Measure
from stopgo.facts.routes import SuccessTest, Trigger, triggers_of
from stopgo.policy.folder import Folder
from stopgo.policy.problems import PolicyError
from stopgo.policy.python import problem_at, run_python
from stopgo.policy.schema import RESERVED

if TYPE_CHECKING:
    from stopgo.facts.messages.service import Service
    from stopgo.office.company import Company

OFFICE_MODULE = "stopgo.office"
"""The module of the class of each action that stopgo.toml declares."""
INJECTED = ("world", "call")
_CONTAINERS = (Union, types.UnionType, list, tuple, set, abc.Iterator, abc.Iterable, abc.Sequence)


@dataclass(frozen=True)
class ActionType:
    """An `@action` class, with the type of its facts and those that the gate computes."""

    cls: type
    shape: Shape
    private: frozenset[str]
    running: Mapping[str, Running]
    hints: Mapping[str, Any]
    unmatched: Mapping[str, Unmatched]
    derived: frozenset[str]
    """The facts of `Finish` that are worked out from the run, and not by a route."""

    @property
    def is_declared(self) -> bool:
        """Whether it comes from stopgo.toml, and not from a class."""
        return self.cls.__module__ == OFFICE_MODULE

    def rebuild(self, action: Action, *, is_earlier: bool = True) -> Any:
        """An instance from recorded facts. A fact that it lacks, or that no longer fits, is unknown."""
        instance: Any = object.__new__(self.cls)
        for name, hint in self.hints.items():
            try:
                value = msgspec.json.decode(jsonio.dumps(action.facts[name]), type=hint)
            except (KeyError, msgspec.ValidationError):
                why = None if is_earlier else action.unknown.get(name)
                value = Missing(Unknown(why or f"an earlier call's `{name}` is not known"))
            object.__setattr__(instance, name, value)
        return instance


@dataclass(frozen=True)
class Route:
    """A `@route` function, with when it runs and what it takes and returns."""

    function: Callable[..., Any]
    triggers: tuple[Trigger, ...]
    parameters: Mapping[str, inspect.Parameter]
    decimals: frozenset[str]
    """The parameters that are annotated Decimal."""
    gives: tuple[str, ...]
    """The actions that its return annotation names."""
    unwraps: bool
    """It can return a Call."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def is_builtin(self) -> bool:
        return self.name.startswith("stopgo:")

    def arguments_read(self, trigger: Trigger) -> list[str]:
        own = (name for name in self.parameters if name not in INJECTED and not trigger.on_action)
        return [*(trigger.renames.get(name, name) for name in own), *trigger.matching]


@dataclass(frozen=True)
class Declarations:
    """Everything that a policy's Python declares, and the built-in actions that its rules name."""

    actions: Mapping[str, ActionType]
    routes: tuple[Route, ...]
    success_tests: tuple[SuccessTest, ...]
    postconditions: tuple[Postcondition, ...]
    classifiers: tuple[Classifier, ...] = ()
    content: frozenset[str] = frozenset()
    """Which of `ToolInput` and `ToolResult` the rules name."""
    measures: tuple[Measure, ...] = ()
    services: tuple["Service", ...] = ()
    """The mail, chat, ticket and calendar services of `[mappings]` and of the policy's Python."""
    mapped_tools: Mapping[str, frozenset[str]] = dataclasses.field(default_factory=dict)
    """For each server under `[mappings]`, the tools that its mapping names. The server need not list them all."""
    company: "Company | None" = None
    """The records, forms, sign-offs and holds of stopgo.toml."""
    dispatchers: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """For the prefix of a mapped server's tools, the wrapper through which it can run tools that it does not list."""


def read_declarations(folder: Folder) -> Declarations:
    actions: dict[str, ActionType] = {}
    routes: list[Route] = []
    tests: list[SuccessTest] = []
    postconditions: list[Postcondition] = []
    classifiers: list[Classifier] = []
    measures: dict[str, Measure] = {}
    services: list[Any] = []
    for thing in run_python(folder):
        try:
            if isinstance(thing, SuccessTest):
                tests.append(thing)
            elif isinstance(thing, Postcondition):
                postconditions.append(thing)
            elif isinstance(thing, Classifier):
                classifiers.append(thing)
            elif isinstance(thing, Measure):
                _add_measure(measures, thing, folder)
            elif not callable(thing):  # A service. Its class is not imported, to keep the start fast.
                services.append(thing)
            elif not isinstance(thing, type):
                routes.append(_route(thing))
            elif thing.__name__ in actions:
                raise TypeError(f"Two actions are named `{thing.__name__}`. Rename one.")
            else:
                actions[thing.__name__] = action_type(thing)
        except (TypeError, NameError, ValueError) as error:
            raise PolicyError(problem_at(thing, folder, str(error))) from None
    declared = Declarations(actions, tuple(routes), tuple(tests), tuple(postconditions), tuple(classifiers))
    return dataclasses.replace(declared, measures=tuple(measures.values()), services=tuple(services))


def _add_measure(measures: dict[str, Measure], measure: Measure, folder: Folder) -> None:
    if measures.setdefault(measure.name, measure) is not measure:
        fix = 'Rename one. For two clauses, write @measure("1.1; 1.2").'
        raise PolicyError(problem_at(measure.function, folder, f"Two measures are named `{measure.name}`. {fix}"))


def action_type(cls: Any) -> ActionType:
    """Read an `@action` class. Raises TypeError for a fact that rules could not use."""
    hints = get_type_hints(cls, include_extras=True)
    hints = {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    shape = shape_of({"type": "object", "properties": {name: schema_of(hint) for name, hint in hints.items()}})
    for name, field in shape.fields.items():
        if name in RESERVED:
            raise TypeError(f"`context.{name}` is stopgo's own. Give the fact `{name}` another name.")
        if _untyped(field):
            raise TypeError(
                f"The fact `{name}` has no Cedar type. Use str, int, Decimal, bool, date, datetime, timedelta, "
                "an Enum or Literal, a dataclass of these, a set or list of these, or one of these | None."
            )
    running = running_facts(cls)
    given = {name: field for name, field in shape.fields.items() if name not in running}
    for name, fact in running.items():
        for used in (*fact.by, *filter(None, [fact.field])):
            if used not in given:
                raise TypeError(f"`{name}` counts by `{used}`, which is not a fact.{did_you_mean(used, given)}")
        if fact.after:
            if shape.fields[name].kind != "bool":
                raise TypeError(f"`{name}` must be a bool.")
            continue
        summed = given[fact.field].kind if fact.field else "long"
        if summed not in ("long", "decimal") or shape.fields[name].kind != summed:
            raise TypeError(f"`{name}` must be an int for a count, and for a total the int or Decimal that it sums.")
    private = {name for name, hint in hints.items() if _is_private(hint)}
    private |= {name for name, fact in running.items() if fact.field in private}
    unmatched = unmatched_facts(cls)
    return ActionType(cls, shape, frozenset(private), running, hints, unmatched, frozenset(unmatched))


def _untyped(shape: Shape) -> bool:
    parts = [*shape.fields.values(), *filter(None, [shape.item])]
    return shape.free or any(map(_untyped, parts))


def _is_private(hint: Any) -> bool:
    if hint is PRIVATE:
        return True
    nested = get_type_hints(hint, include_extras=True).values() if dataclasses.is_dataclass(hint) else ()
    return any(map(_is_private, (*get_args(hint), *nested)))


def _route(function: Any) -> Route:
    name = function.__name__
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"The route `{name}` is async. Write it with `def`: lookups wait by themselves.")
    hints = get_type_hints(function)
    returned = list(_leaves(hints.get("return")))
    if not returned or not all(kind is Call or is_action(kind) for kind in returned):
        raise TypeError(
            f"The route `{name}` must say which actions it gives, as in `-> Refund`, `-> Refund | None` or "
            "`-> list[Refund]`. Their rules fire when its facts cannot be had."
        )
    parameters = inspect.signature(function).parameters
    if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters.values()):
        raise TypeError(f"The route `{name}` must name its parameters. For all the arguments, take `call`.")
    for renamed in (key for trigger in triggers_of(function) for key in trigger.renames):
        if renamed not in parameters:
            raise TypeError(
                f"The route `{name}` has no parameter `{renamed}`. "
                f'To filter on an argument, write matching={{"{renamed}": PATTERN}}.'
            )
    if any(trigger.on_action for trigger in triggers_of(function)):
        if not all(trigger.on_action for trigger in triggers_of(function)) or Call in returned:
            raise TypeError(f"The route `{name}` is on an action, so it cannot also be on a tool or return a Call.")
        if len(parameters.keys() - set(INJECTED)) != 1:
            raise TypeError(f"The route `{name}` needs one parameter for the action, as in `def {name}(run: Exec)`.")
    decimals = frozenset(key for key, hint in hints.items() if hint in (Decimal, Decimal | None))
    gives = tuple(kind.__name__ for kind in returned if kind is not Call)
    return Route(function, triggers_of(function), parameters, decimals, gives, Call in returned)


def _leaves(hint: Any) -> Iterator[Any]:
    """The types in a return annotation, from inside its unions and lists."""
    if get_origin(hint) in _CONTAINERS:
        for argument in get_args(hint):
            yield from _leaves(argument)
    elif hint not in (None, type(None), ...):
        yield hint
