"""The actions for each record that a text names."""

from collections.abc import Callable, Iterator

from stopgo.core.errors import Unclear, Unknown
from stopgo.core.values import Action
from stopgo.office.facts import ActionBuilder, Facts
from stopgo.office.records import NoTable, Record, Records


def naming_actions(kind: str) -> tuple[str, ...]:
    return kind, f"{kind}.mention", f"{kind}.unlisted"


def mention_actions(
    builder: ActionBuilder, records: Records, kind: str, text: Callable[[], str], how: str, message: Facts
) -> Iterator[Action]:
    """`KIND.mention`, and `KIND` itself, which stands for every way of touching the record."""
    if builder.gives(f"{kind}.unlisted"):
        for each in records.keyed_in(kind, text()):
            if _may_be_absent(each):
                facts = Facts({"how": how, "message": message, kind: each})
                yield from builder.build(f"{kind}.unlisted", f"The {how} names {each}, which does not exist", facts)
    if not builder.gives(kind, f"{kind}.mention"):
        return
    on_demand = {}
    try:
        named: list[Record | None] = list(records.named_in(kind, text()))
    except NoTable:
        # One absent workbook must not stop every message, so only a key that fits the pattern counts.
        named = list(records.keyed_in(kind, text()))
    except (Unclear, Unknown) as error:
        named, on_demand = [None], {kind: _raising(error)}
    for record in named:
        given = {"how": how, "message": message} | ({kind: record} if record else {})
        about = f"The {how} names {record}" if record else f"The {how} may name a record of `{kind}`"
        yield from builder.build(f"{kind}.mention", about, Facts(given, on_demand))
        yield from builder.build(kind, about, Facts(given, on_demand))


def _may_be_absent(record: Record) -> bool:
    try:
        return not record.exists
    except (Unclear, Unknown):
        return True


def touch_action(builder: ActionBuilder, record: Record, how: str) -> list[Action]:
    """`KIND` alone, for a row or a call, which has no message."""
    facts = Facts({record.kind: record, "how": how, "message": no_message(builder, how)})
    return builder.build(record.kind, f"This touches {record}", facts)


def no_message(builder: ActionBuilder, medium: str, text: str = "", files: tuple[str, ...] = ()) -> Facts:
    """What rules on messages see of a row, a file or a call: it goes to nobody."""
    texts = {"tool": "", "channel": "", "visibility": "", "subject": "", "body": text, "text": text}
    nobody = dict.fromkeys(("to", "cc", "bcc", "recipients", "domains", "outside", "reaches", "limited", "holds"), ())
    values = {**texts, **nobody, "audience": ("inside",), "files": files, "is_draft": False}
    on_demand = {name: _giving(value) for name, value in values.items()}
    return Facts({"medium": medium}, {**on_demand, "detected": lambda: builder.systems.world.detect(text)})


def _giving(value: object) -> Callable[[], object]:
    return lambda: value


def _raising(error: Exception) -> Callable[[], object]:
    def fail() -> object:
        raise error

    return fail
