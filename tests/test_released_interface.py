"""The first release's commands, flags, settings and Python names are all still there.

released_interface.txt is what `interface()` gave under that release. Never remove a line from it.
"""

import argparse
import inspect
from pathlib import Path

import msgspec.inspect

import stopgo
import stopgo.messages
from stopgo.cli.parser import build
from stopgo.policy.config import Config

# Users get these from stopgo and never build them.
NOT_BUILT_BY_USERS = ("Run", "World")


def interface():
    yield from command_line(build(), "stopgo")
    yield from settings(msgspec.inspect.type_info(Config), "stopgo.toml")
    for module in (stopgo, stopgo.messages):
        for name in module.__all__:
            yield from python_names(getattr(module, name), f"{module.__name__}.{name}")


def command_line(parser, words):
    yield words
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from command_line(command, f"{words} {name}")
        elif action.dest != "help":
            yield from (f"{words} {flag}" for flag in action.option_strings)
            yield from (" ".join([words, *action.option_strings, choice]) for choice in action.choices or ())


def settings(kind, path):
    for field in getattr(kind, "fields", ()):
        yield f"{path} {field.encode_name}"
        yield from settings(field.type, f"{path} {field.encode_name}")
    inner = [getattr(kind, name) for name in ("type", "item_type", "value_type") if hasattr(kind, name)]
    for each in (*inner, *getattr(kind, "types", ())):
        yield from settings(each, path)


def python_names(value, name):
    yield name
    is_class = inspect.isclass(value)
    function = vars(value).get("__init__") if is_class else value
    if inspect.isfunction(function) and name.removeprefix("stopgo.") not in NOT_BUILT_BY_USERS:
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            if parameter.name != "self":
                yield f"{name}({parameter.name}){'' if parameter.kind is parameter.KEYWORD_ONLY else f' at {place}'}"
    if is_class:
        for member in {*vars(value), *inspect.get_annotations(value)}:
            if not member.startswith("_"):
                yield from python_names(getattr(value, member, None), f"{name}.{member}")


def test_nothing_of_the_first_release_is_gone():
    released = Path(__file__).with_name("released_interface.txt").read_text().splitlines()
    assert released and sorted(set(released) - set(interface())) == []
