"""Well-typed policies and calls, drawn at random over each kind of type that our schemas give."""

from decimal import Decimal

from support import schema

LOW, HIGH = -(2**63), 2**63 - 1
VALUES = {
    "bool": [True, False],
    "long": [0, 1, -1, 2, 3, 1000, 2**32, -(2**32), LOW, LOW + 1, HIGH - 1, HIGH],
    "decimal": [*map(Decimal, ["0.0", "1.0", "1.0001", "-0.0001", "922337203685477.5807", "-922337203685477.5807"])],
    "string": ["", "a", "b", "ab", "aba", "*", "a*", "\\", '"', "a\nb", "é", "e\u0301", "日本", "😀", "\\u{61}", "\0"],
    "datetime": [
        *["1970-01-01", "1969-12-31T23:59:59.999Z", "2024-02-29T12:00:00Z", "2024-02-29T13:30:00+0130"],
        *["2024-03-01", "0001-01-01", "9999-12-31T23:59:59.999Z"],
    ],
    "duration": ["PT0S", "PT0.001S", "-PT0.001S", "PT1H", "P1D", "-P1DT1H", "PT59.999S", "P999999999D"],
}
UNREADABLE = {"long": [HIGH + 1, LOW - 1], "decimal": [10**15], "datetime": ["2024-02-29T12:00:00"], "duration": ["x"]}
DURATIONS = ["0ms", "1ms", "-1ms", "1h", "1d", "-1d1h", "59s999ms", "1d2h3m4s5ms", f"{HIGH}ms", f"-{HIGH}ms"]


def array(items):
    return {"type": "array", "items": {"type": items} if isinstance(items, str) else items}


def closed(record):
    return {**record, "additionalProperties": False}


POINT = schema(["x", "y"], x="integer", y="string")
ENUM = {"enum": ["a", "b"]}
FIELDS = {
    "flag": "boolean",
    "n": "integer",
    "amount": "number",
    "text": "string",
    "mode": ENUM,
    "level": {"enum": [1, 2, 3]},
    "maybe": {"type": ["integer", "null"]},
    "usual": {"type": "integer", "default": 3},
    "price": {"anyOf": [{"type": "number"}, {"type": "string"}]},
    "at": {"type": "string", "x-stopgo-type": "datetime"},
    "wait": {"type": "string", "x-stopgo-type": "duration"},
    "tags": array("string"),
    "modes": array(ENUM),
    "ns": array("integer"),
    "points": array(POINT),
    "holes": array({"type": ["string", "null"]}),
    "point": POINT,
    "fixed": closed(POINT),
    "deep": schema(["point"], point=POINT, tags=array("string"), flag="boolean"),
    "either": {
        "anyOf": [
            schema(["kind", "point"], kind={"const": "a"}, mode=ENUM, point=closed(POINT), tags=array(ENUM)),
            schema(["kind"], kind={"const": "b"}),
        ]
    },
    "free": {"type": "object"},
    "bag": {"type": "array"},
}
TOOLS = {"strict": schema(FIELDS, **FIELDS), "lax": schema([], **FIELDS)}
TOML = """
[principals.bot]
[principals.lead]
roles = ["finance", "staff"]
[principals.clerk]
roles = ["staff"]
[task]
who = "string"
most = "integer"
cap = "decimal"
names = "list of string"
"""
ACTIONS = """
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

@dataclass(frozen=True)
class Point:
    x: int
    y: str

@dataclass(frozen=True)
class Deep:
    point: Point
    tags: list[str] | None
    flag: bool

@action
class Act:
    flag: bool
    n: int
    amount: Decimal
    text: str
    mode: Literal["a", "b"]
    maybe: int | None
    at: datetime
    wait: timedelta
    tags: set[str]
    ns: list[int]
    holes: list[str | None]
    points: list[Point]
    point: Point
    deep: Deep | None

@route("lax")
def act() -> Act:
    raise NotImplementedError
"""
SHARED = {
    "bool": "flag deep.flag",
    "long": "n maybe point.x deep.point.x",
    "decimal": "amount",
    "string": "text mode point.y",
    "datetime": "at",
    "duration": "wait",
    "set string": "tags holes deep.tags",
    "set long": "ns",
    "set point": "points",
    "point": "point deep.point",
}
OF_TOOLS = {
    "long": "level usual either.point.x free.n",
    "decimal": "price",
    "string": "either.kind either.mode free.text",
    "set string": "modes either.tags free.tags bag",
    "point": "fixed either.point",
}
AROUND = {"long": "task.most", "decimal": "task.cap", "string": "task.who", "set string": "task.names"}
AROUND |= {"datetime": "now"}
FREE = {"n": "long", "text": "string", "mode": "string"}


def quoted(text):
    return "".join(each if each.isalnum() else f"\\u{{{ord(each):x}}}" if each != "*" else each for each in text)


class Writer:
    """Rules on one action. They read few fields, so that they bear on each other."""

    def __init__(self, chance, action):
        self.chance, self.action, self.paths = chance, action, {}
        own, start = ([SHARED], "") if action == "Act" else ([SHARED, OF_TOOLS], "input.")
        for kind in SHARED:
            names = [name for table in own for name in table.get(kind, "").split()]
            paths = [start + name for name in names] + AROUND.get(kind, "").split()
            self.paths[kind] = chance.sample(paths, min(2, len(paths)))
        lists = [path for path in self.paths["set string"] + self.paths["set point"] if not path.startswith("task")]
        self.paths["long"].append("length." + chance.choice(lists).removeprefix("input."))

    def policy(self):
        pick = self.chance.choice
        kinds = [pick(["forbid", "forbid", "@defer forbid", "@defer forbid", "permit"]) for _ in range(pick([1, 2, 3]))]
        kinds += ["@observe forbid"] * (self.chance.random() < 0.2)
        rules = [f'@id("r{n}") {kind} ({self.scope()}) {self.clauses()};' for n, kind in enumerate(kinds)]
        return "\n".join(rules + ['@id("all") permit (principal, action, resource);'] * ("permit" not in kinds))

    def scope(self):
        pick, name = self.chance.choice, f'Action::"{self.action}"'
        who = [' == Principal::"lead"', ' in Role::"staff"', " is Principal", ' is Principal in Role::"staff"']
        return f"principal{pick(who + [''] * 8)}, action {pick([f'== {name}', f'in [{name}]'])}, resource"

    def clauses(self):
        pick = self.chance.choice
        return " ".join(
            f"{pick(['when', 'unless'])} {{ {self.test(pick([1, 2, 3]))} }}" for _ in range(pick([1, 1, 2]))
        )

    def test(self, depth):
        pick = self.chance.choice
        if depth > 1:
            form = pick(["({} && {})", "({} || {})", "(!{})", "(if {} then {} else {})", "({} == {})", "{}", "{}"])
            return form.format(*(self.test(depth - 1) for _ in range(form.count("{}"))))
        kind, item = pick(list(SHARED)), pick(["string", "string", "long", "point"])
        ordered, path = pick(["long", "long", "datetime", "duration"]), pick(self.paths[kind])
        holder, _, last = f"context.{path}".rpartition(".")
        pattern = "*".join(
            quoted(pick(["", "", *VALUES["string"]])).replace("*", "\\*") for _ in range(pick([1, 2, 3]))
        )
        method = pick(["less", "greater"]) + pick(["Than", "ThanOrEqual"])
        entities = [
            *['principal in Role::"finance"', 'principal in [Role::"finance", Principal::"bot"]'],
            *['principal != Principal::"clerk"', 'principal is Principal in Role::"staff"', "resource is Server"],
            *[
                'Principal::"lead" in Role::"staff"',
                '[Principal::"bot"].contains(principal)',
                'action == Action::"lax"',
            ],
        ]
        form, *kinds = pick(
            [
                *[(f"{{}} {pick(['==', '!='])} {{}}", kind, kind)] * 3,
                *[(f"{{}} {pick(['<', '<=', '>', '>='])} {{}}", ordered, ordered)] * 3,
                (f"{{}}.{method}({{}})", "decimal", "decimal"),
                ('{} like "{pattern}"', "string"),
                ("{}.contains({})", f"set {item}", item),
                (f"{{}}.{pick(['containsAll', 'containsAny'])}({{}})", f"set {item}", f"set {item}"),
                ("{}.isEmpty()", f"set {item}"),
                (pick([f"{holder} has {last}", f"context has {path}"]),),
                (pick(entities),),
                ("{}", "bool"),
            ]
        )
        return "(" + form.format(*(self.value(each, 2) for each in kinds), pattern=pattern) + ")"

    def value(self, kind, depth):
        pick, roll = self.chance.choice, self.chance.random()
        forms = {
            "long": [(f"({{}} {sign} {{}})", "long", "long") for sign in "+-*"]
            + [
                ("(-{})", "long"),
                (f"{{}}.to{pick(['Days', 'Hours', 'Minutes', 'Seconds', 'Milliseconds'])}()", "duration"),
            ],
            "datetime": [("{}.offset({})", "datetime", "duration"), ("{}.toDate()", "datetime")],
            "duration": [("{}.durationSince({})", "datetime", "datetime"), ("{}.toTime()", "datetime")],
        }.get(kind, [])
        if depth and roll < 0.08:
            form, *kinds = pick([("(if {} then {} else {})", "bool", kind, kind), ("{{v: {}, w: {}}}.v", kind, "long")])
        elif depth and forms and roll < 0.45:
            form, *kinds = pick(forms)
        elif self.chance.random() < 0.6:
            return "context." + pick(self.paths[kind])
        elif kind == "point":
            form, *kinds = "{{x: {}, y: {}}}", "long", "string"
        elif kind.startswith("set "):
            kinds = [kind[4:]] * pick([1, 2, 3])
            form = "[" + ", ".join(["{}"] * len(kinds)) + "]"
        else:
            value = pick(DURATIONS) if kind == "duration" else scalar(self.chance, kind)
            plain = {"bool": str(value).lower(), "long": f"({value})", "string": f'"{quoted(str(value))}"'}
            return plain.get(kind, f'{kind}("{value}")')
        return form.format(*(self.value(each, max(0, depth - 1)) for each in kinds))


def scalar(chance, kind):
    """Half of the time one of a few, so that values are often equal."""
    return chance.choice(VALUES[kind][: chance.choice([3, None])])


def draw(chance, shape, whole=False):
    """A value that the gate takes for the shape. If `whole`, it is an action, and has each fact."""
    if shape.nullable and chance.random() < 0.15:
        return None
    if shape.options:
        value = draw(chance, chance.choice(shape.options))
        if shape.kind == "record" and value["kind"] == "b":  # Its other keys may be the first option's.
            point = chance.choice([{}, {"x": 1, "y": "a", "z": 1}, {"x": None}])
            value |= {"mode": scalar(chance, "string"), "point": point, "tags": [chance.choice(["ab", "a", None])]}
        return str(scalar(chance, "decimal")) if shape.kind == "decimal" and isinstance(value, str) else value
    if shape.choices:
        return chance.choice(shape.choices)
    if shape.kind == "set":
        return [draw(chance, shape.item) for _ in range(chance.choice([0, 1, 1, 2, 3]))]
    if shape.kind == "record" and shape.free:
        known = {name: scalar(chance, kind) for name, kind in FREE.items()} | {"tags": [chance.choice(["a", None])]}
        return {name: value for name, value in known.items() if chance.random() < 0.8}
    if shape.kind == "record":
        names = [name for name in shape.fields if whole or name in shape.required or chance.random() < 0.85]
        other = {"other": 1} if not (whole or shape.closed) and chance.random() < 0.1 else {}
        return {name: draw(chance, shape.fields[name]) for name in names} | other
    if chance.random() < 0.02 and shape.kind in UNREADABLE:
        return chance.choice(UNREADABLE[shape.kind])
    if shape.kind == "decimal" and chance.random() < 0.1:
        return Decimal(chance.choice(["1.00005", "-0.00001"]))
    return scalar(chance, "string" if shape.kind == "any" else shape.kind)
