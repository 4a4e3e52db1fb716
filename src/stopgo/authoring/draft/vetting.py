"""The checks of a draft that need only its text."""

import ast
from collections.abc import Iterator

import stopgo
import stopgo.messages
from stopgo.authoring.draft.draft import MAX_CHARACTERS, MAX_EXAMPLE_CHARACTERS, PYTHON, RULES, TESTS, Draft
from stopgo.core.rules import Rule
from stopgo.core.text import is_hidden
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.folder import CONFIG
from stopgo.policy.lock import cited_in
from stopgo.policy.problems import Problem

_NEEDED = ("id", "cite", "advice")
_ALLOWED = (*_NEEDED, "defer", "stakes", "per", "derived")
_REFUSED_IMPORTS = {
    "success_test": "A success test can release a ceiling or meet a prerequisite, so only a person adds one.",
    **dict.fromkeys(("Gate", "Run"), "`Gate` and `Run` are for the agent's program, and not for a policy."),
}
_ALLOWED_IMPORTS = {
    "stopgo": " ".join(name for name in stopgo.__all__ if name not in _REFUSED_IMPORTS),
    "stopgo.messages": " ".join(stopgo.messages.__all__),
    "collections.abc": "Iterable Iterator Mapping Sequence",
    "dataclasses": "dataclass",
    "datetime": "UTC date datetime time timedelta timezone",
    "decimal": "Decimal InvalidOperation",
    "enum": "Enum StrEnum",
    "math": "ceil floor",
    "re": "IGNORECASE escape findall fullmatch match search split sub",
    "typing": "Annotated Any Iterator Literal",
}
_REFUSED_BUILTINS = "breakpoint compile delattr eval exec getattr globals help input locals open setattr vars"
_INTERNAL_PREFIXES = ("_", "gi_", "cr_", "ag_", "f_", "tb_")


def vet(draft: Draft) -> tuple[list[Rule], list[Problem]]:
    needed = (TESTS,) if CONFIG in draft.files else (RULES, TESTS)
    problems = [Problem(name, 1, "The file is missing.") for name in needed if name not in draft.files]
    problems += [problem for name, text in draft.files.items() for problem in _of_text(name, text)]
    if problems:
        return [], problems
    rules, problems = parse_rules(RULES, draft.files[RULES]) if RULES in draft.files else ([], [])
    if RULES in draft.files and not rules and not problems:
        problems.append(Problem(RULES, 1, "There is no rule. Write a `forbid`."))
    problems += [Problem(RULES, rule.line, message) for rule in rules for message in _of_rule(rule)]
    return rules, [*problems, *_of_python(draft.files.get(PYTHON, ""))]


def vet_declared(rules: list[Rule]) -> Iterator[Problem]:
    """The checks of the rules that a draft's declarations give."""
    for rule in rules:
        if rule.observed:
            yield Problem(CONFIG, rule.line, "A drafted declaration takes no `observe`. Remove it.")
        if not cited_in(rule.cite):
            yield Problem(CONFIG, rule.line, f'The declaration of `{rule.id}` needs cite = "...".')


def _of_text(name: str, text: str) -> Iterator[Problem]:
    if len(text) > (limit := MAX_EXAMPLE_CHARACTERS if name == TESTS else MAX_CHARACTERS):
        yield Problem(name, 1, f"The file is over {limit:,} characters, too long to review. Split the draft.")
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
        case ast.ImportFrom(module="stopgo") if refused := [a.name for a in node.names if a.name in _REFUSED_IMPORTS]:
            return _REFUSED_IMPORTS[refused[0]]
        case ast.ImportFrom(module=str(module)) if any(
            a.name not in _ALLOWED_IMPORTS[module].split() for a in node.names
        ):
            return f"From {module}, a draft imports only: {', '.join(_ALLOWED_IMPORTS[module].split())}."
        case ast.Name(id=name) if name in _REFUSED_BUILTINS.split() or name.startswith("__"):
            return f"A draft does not use `{name}`. Read the outside only through `world`."
        case ast.Attribute(attr=name) if name.startswith(_INTERNAL_PREFIXES) or not isinstance(node.ctx, ast.Load):
            return f"A draft sets no attribute and reads no private one, such as `{name}`."
    return None
