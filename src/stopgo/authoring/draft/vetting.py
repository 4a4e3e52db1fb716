"""The checks of a draft that need only its text."""

import ast
from collections.abc import Iterator

from stopgo.authoring.draft.draft import MAX_CHARACTERS, PYTHON, RULES, TESTS, Draft
from stopgo.core.rules import Rule
from stopgo.core.text import is_hidden
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.lock import cited_in
from stopgo.policy.problems import Problem

_NEEDED = ("id", "cite", "advice")
_ALLOWED = (*_NEEDED, "defer", "stakes", "derived")
_ALLOWED_IMPORTS = {
    "stopgo": "Call Private Unclear Unknown World action add_months addresses dates domains maybe mentions moment "
    "money months_between one route running_count running_total",
    "collections.abc": "Iterable Iterator Mapping Sequence",
    "dataclasses": "dataclass",
    "datetime": "UTC date datetime time timedelta timezone",
    "decimal": "Decimal InvalidOperation",
    "enum": "Enum StrEnum",
    "math": "ceil floor",
    "re": "IGNORECASE escape findall fullmatch match search split sub",
    "typing": "Any Iterator Literal",
}
_REFUSED_BUILTINS = "breakpoint compile delattr eval exec getattr globals help input locals open setattr vars"
_INTERNAL_PREFIXES = ("_", "gi_", "cr_", "ag_", "f_", "tb_")


def vet(draft: Draft) -> tuple[list[Rule], list[Problem]]:
    problems = [Problem(name, 1, "The file is missing.") for name in (RULES, TESTS) if name not in draft.files]
    problems += [problem for name, text in draft.files.items() for problem in _of_text(name, text)]
    if problems:
        return [], problems
    rules, problems = parse_rules(RULES, draft.files[RULES])
    if not rules and not problems:
        problems.append(Problem(RULES, 1, "There is no rule. Write a `forbid`."))
    problems += [Problem(RULES, rule.line, message) for rule in rules for message in _of_rule(rule)]
    return rules, [*problems, *_of_python(draft.files.get(PYTHON, ""))]


def _of_text(name: str, text: str) -> Iterator[Problem]:
    if len(text) > MAX_CHARACTERS:
        yield Problem(name, 1, f"The file is over {MAX_CHARACTERS:,} characters, too long to review. Split the draft.")
        return
    for number, line in enumerate(text.split("\n"), 1):
        if hidden := next((each for each in line if each != "\t" and is_hidden(each)), None):
            yield Problem(name, number, f"A reader would not see U+{ord(hidden):04X}. Remove it, or write an escape.")
            return


def _of_rule(rule: Rule) -> Iterator[str]:
    if not rule.forbids:
        yield "A draft may only add forbids. Remove the `permit`."
        return
    notes = rule.tree.get("annotations", {})
    for name in _NEEDED:
        if not (notes.get(name) or "").strip() or (name == "cite" and not cited_in(rule.cite)):
            yield f'The rule needs @{name}("...").'
    yield from (f"A drafted rule takes no @{name}. Remove it." for name in notes if name not in _ALLOWED)


def _of_python(text: str) -> Iterator[Problem]:
    """Keeps a route simple enough to review. This is not a security boundary: the sandbox is."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        yield Problem(PYTHON, getattr(error, "lineno", None) or 1, f"This is not Python: {error}")
        return
    for node in nodes:
        if message := _of_node(node):
            yield Problem(PYTHON, getattr(node, "lineno", 1), message)


def _of_node(node: ast.AST) -> str | None:
    match node:
        case ast.Import():
            return f"Write `from MODULE import NAME`, with one of: {', '.join(_ALLOWED_IMPORTS)}."
        case ast.ImportFrom(module=module, level=level) if level or module not in _ALLOWED_IMPORTS:
            return f"A draft imports only from: {', '.join(_ALLOWED_IMPORTS)}."
        case ast.ImportFrom(module=str(module)) if any(
            a.name not in _ALLOWED_IMPORTS[module].split() for a in node.names
        ):
            return f"From {module}, a draft imports only: {', '.join(_ALLOWED_IMPORTS[module].split())}."
        case ast.Name(id=name) if name in _REFUSED_BUILTINS.split() or name.startswith("__"):
            return f"A draft does not use `{name}`. Read the outside only through `world`."
        case ast.Attribute(attr=name) if name.startswith(_INTERNAL_PREFIXES) or not isinstance(node.ctx, ast.Load):
            return f"A draft sets no attribute and reads no private one, such as `{name}`."
    return None
