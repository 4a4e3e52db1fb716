"""Matches a clause to a simple pattern: a threshold, a forbidden tool or value, a list, or a required argument."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from stopgo.authoring.draft.clause_parser import LIGHT_VERBS, Bound, ClauseParser, Comparison, stems
from stopgo.authoring.draft.draft import Cannot
from stopgo.core.shapes import Shape, is_plain_name, spell
from stopgo.parsers.handbooks.clauses import Clause

_LONGEST_CLAUSE = 500
_MONEY = frozenset(stems("amount price total cost value fee cents usd eur gbp dollars"))
_PERCENT = frozenset(stems("percent percentage pct"))
_OPPOSITE: dict[Comparison, Comparison] = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}
_METHODS = {">": "greaterThan", ">=": "greaterThanOrEqual", "<": "lessThan", "<=": "lessThanOrEqual"}
_WORDS = {">": "over", ">=": "at least", "<": "under", "<=": "at most"}
_REQUIRES = (
    r"\b(?:(?:must|shall) (?:always )?(?:include|have|state|give|carry|specify|cite|provide)|requires?|needs?)\b"
)


@dataclass(frozen=True)
class Pattern:
    """The rule for one clause: its tool, its Cedar condition, and example arguments."""

    tool: str
    condition: str = ""
    advice: str = "Tell the user that this is not allowed."
    stopped: list[dict[str, Any]] = field(default_factory=lambda: [{}])
    passed: list[dict[str, Any]] = field(default_factory=list)
    """Arguments that the rule stops, and that it lets pass. A value of None leaves the argument out."""
    notes: list[str] = field(default_factory=list)
    approver: str | None = None


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def pattern_of(clause: Clause, tools: Mapping[str, Shape]) -> Pattern:
    text = f"{clause.lead_in or ''} {clause.text}".strip()
    if clause.form == "row" or len(text) > _LONGEST_CLAUSE:
        raise Cannot("A table's row, or a sentence this long, is no plain pattern.")
    parser = ClauseParser(text)
    tool = _tool(parser, clause, tools)
    fields = tools[tool].fields
    approval = parser.approval()
    bound = parser.bound()
    forbids = parser.prohibition()
    if approval and (approval[0] != forbids or (bound and bound.demanded)):
        raise Cannot("It says when approval is not needed, or mixes approval with another demand.")
    stops = forbids or approval is not None
    if bound:
        pattern = _threshold(parser, tool, fields, bound, stops)
    elif not approval and (demand := parser.take(r"\bwithout\b" if forbids else _REQUIRES)):
        pattern = _required(parser, tool, tools[tool], ClauseParser(demand.string[demand.end() :]))
    elif listed := _listed(parser, tool, fields, stops):
        pattern = listed
    elif not stops:
        raise Cannot("It is no threshold, prohibition, approval, allowed list or required argument.")
    elif not parser.has(_words_of(tool)) and not approval:
        raise Cannot(f"It may not forbid every call of `{tool}`, since it does not say all of that name.")
    else:
        pattern = Pattern(tool)
    parser.finish()
    if approval:
        return replace(pattern, approver=approval[1], advice="Tell the user that this waits for approval.")
    return pattern


def _words_of(tool: str) -> set[str]:
    return set(stems(tool.rpartition("__")[2]))


def _tool(parser: ClauseParser, clause: Clause, tools: Mapping[str, Shape]) -> str:
    needs = {tool: _words_of(tool) - LIGHT_VERBS or _words_of(tool) for tool in tools}
    for place in (parser, ClauseParser(clause.sections[-1].title if clause.sections else "")):
        named = [tool for tool in tools if place.has(needs[tool])]
        named = [tool for tool in named if not any(needs[tool] < needs[other] for other in named)]
        if len(named) > 1:
            raise Cannot(f"It could mean any of these tools: {', '.join(sorted(named))}.")
        if named:
            parser.understood |= _words_of(named[0])
            return named[0]
    raise Cannot("It names no tool.")


def _argument(parser: ClauseParser, tool: str, fitting: list[str], what: str) -> str:
    if len(fitting) != 1:
        found = f"It could be any of: {', '.join(fitting)}." if fitting else "None fits its words."
        raise Cannot(f"It does not say which argument of `{tool}` holds {what}. {found}")
    parser.understood |= set(stems(fitting[0]))
    return fitting[0]


def _threshold(parser: ClauseParser, tool: str, fields: Mapping[str, Shape], bound: Bound, stops: bool) -> Pattern:
    if stops == bound.demanded:
        raise Cannot("It has a number, but does not say plainly which side of it is forbidden.")
    words = {name: set(stems(name)) for name, shape in fields.items() if shape.kind in ("long", "decimal")}
    if bound.unit:
        fitting = [name for name in words if words[name] & (_MONEY if bound.unit == "money" else _PERCENT)]
        fitting = [name for name in fitting if parser.has(words[name])] or fitting
    else:
        fitting = [name for name in words if any(parser.has([word]) for word in words[name] - _words_of(tool))]
    name = _argument(
        parser, tool, fitting, {"money": "the sum", "percent": "a percentage"}.get(bound.unit, "the number")
    )
    in_cents = "cent" in words[name]
    whole = fields[name].kind == "long"
    if not bound.unit and in_cents and not parser.has(["cent"]):
        raise Cannot(f"`{name}` is in cents, and the clause gives no unit.")
    number = bound.number * (100 if in_cents and bound.unit == "money" else 1)
    if number >= 10**13 or (whole and number % 1):
        raise Cannot(f"`{name}` cannot hold {number}.")
    comparison = bound.comparison if stops else _OPPOSITE[bound.comparison]
    path = f"context.{spell(('input', name))}"
    step = Decimal(1 if whole else "0.01")
    test = f"{path} {comparison} {int(number)}" if whole else f'{path}.{_METHODS[comparison]}(decimal("{number:.2f}"))'
    beside = number + step if comparison in (">", "<=") else number - step
    sides = [[{name: int(each) if whole else float(each)}] for each in (number, beside)]
    stopped, passed = sides if "=" in comparison else reversed(sides)
    notes = ["It judges each call alone, not a total."]
    if bound.unit == "money":
        notes.append(
            f"It takes {quoted(name)} to be in {'cents' if in_cents else 'whole units'} of the clause's currency."
        )
    advice = f"Tell the user that {name} must be {_WORDS[_OPPOSITE[comparison]]} {number:f}. Do not split the call."
    return Pattern(tool, f"when {{ {test} }}", advice, stopped, passed, notes)


def _required(parser: ClauseParser, tool: str, shape: Shape, demanded: ClauseParser) -> Pattern:
    named = [name for name in shape.fields if demanded.has(set(stems(name)) - {"id"} - _words_of(tool))]
    name = _argument(parser, tool, named, "what is required")
    each = shape.fields[name]
    is_text = each.kind == "string" and each.choices is None
    optional = name not in shape.required
    if each.kind == "bool" or each.default is not None or not (is_text or optional):
        raise Cannot(f"That `{name}` is present shows nothing: it is true or false, has a default, or is never absent.")
    test = f"context.input has {name if is_plain_name(name) else quoted(name)}"
    stopped: list[dict[str, Any]] = [{name: None}] if optional else []
    if is_text:
        test += f' && context.{spell(("input", name))} != ""'
        stopped.append({name: ""})
    notes = ["It checks that a value is given, not that it is true."]
    return Pattern(tool, f"unless {{ {test} }}", f"Call again with {name}.", stopped, [{name: sample(each)}], notes)


def _listed(parser: ClauseParser, tool: str, fields: Mapping[str, Shape], stops: bool) -> Pattern | None:
    found = {name: _values(parser, name, shape) for name, shape in fields.items() if shape.kind == "string"}
    if not any(found.values()):
        return None
    name = _argument(parser, tool, [name for name in found if found[name]], "the values")
    values = found[name]
    choices = fields[name].choices
    if not stops:
        start = min(match.start() for value in values if (match := re.search(_phrase(value), parser.rest, re.I)))
        demand = re.search(r"(?i)\b(?:only|must be|shall be|limited to)\b(?!.*\bonly\b)(.*)", parser.rest[:start])
        between = stems(demand[1]) if demand else []
        # "Only refunds may be in cash" says nothing of how a refund must be paid.
        if not demand or (set(between) & _words_of(tool) - LIGHT_VERBS and between[0] not in {*LIGHT_VERBS, "be"}):
            raise Cannot(f"It names values of `{name}`, but does not say that they are the only ones allowed.")
        parser.take(r"\bonly\b|\blimited\b")
    for value in values:
        parser.take(_phrase(value))
    parser.understood.add("and")
    others = [each for each in choices if isinstance(each, str) and each not in values] if choices else ["other"]
    if not others:
        raise Cannot(f"It names every value that `{name}` can have.")
    inside = [{name: value} for value in values]
    outside = [{name: others[0]}]
    test = f"{{ [{', '.join(map(quoted, values))}].contains(context.{spell(('input', name))}) }}"
    notes = [] if choices else ["Values are compared exactly: another case or spelling is another value."]
    if stops:
        return Pattern(tool, f"when {test}", f"Ask the user for another {name}.", inside, outside, notes)
    return Pattern(tool, f"unless {test}", f"Use one of: {', '.join(values)}.", outside, inside, notes)


def _values(parser: ClauseParser, name: str, shape: Shape) -> list[str]:
    if shape.choices is None:
        written = re.findall(r'["\u201c`]([\w .@-]+?)[.,]?["\u201d`]|\b([A-Z]{2,5})\b', parser.rest)
        values = [one or other for one, other in written if not set(stems(one or other)) <= parser.understood]
        choices = [value for value in values if stems(value) != stems(name)] if parser.has(stems(name)) else []
    else:
        choices = [each for each in shape.choices if isinstance(each, str)]
    return [each for each in dict.fromkeys(choices) if stems(each) and re.search(_phrase(each), parser.rest, re.I)]


def _phrase(value: str) -> str:
    """A regular expression for the value in prose. A short code such as `IN` must not match the word "in"."""
    words = r"[\W_]+".join(re.findall(r"[^\W_]+", value))
    return rf"\b(?-i:{words})\b" if value.isupper() and len(value) <= 3 else rf"\b{words}s?\b"


def sample(shape: Shape) -> Any:
    """Some value that fits the shape."""
    if choices := [each for each in shape.choices or () if isinstance(each, str | int)]:
        return choices[0]
    if shape.options:
        return sample(shape.options[0])
    if shape.kind == "record":
        return {name: sample(each) for name, each in shape.fields.items() if name in shape.required}
    samples: dict[str, Any] = {"long": 1, "decimal": 1, "bool": False, "set": []}
    return samples.get(shape.kind, "2030-01-15" if shape.dated else "example")
