"""Run a policy's actions.py, or its actions package, from the bytes that the digest covers."""

import importlib
import importlib.abc
import importlib.machinery
import inspect
import itertools
import re
import sys
import threading
import traceback
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from stopgo.facts.actions import is_action
from stopgo.facts.declared import collecting
from stopgo.facts.routes import triggers_of
from stopgo.policy.bases import Layer
from stopgo.policy.folder import Folder
from stopgo.policy.problems import PolicyError, Problem

_loads = itertools.count()
_lock = threading.RLock()


def run_python(folder: Folder) -> list[object]:
    """Everything that the policy's Python declares or imports: actions, routes and success tests."""
    if not any(name.endswith(".py") for name in folder.files):
        return []
    importer = _Importer(folder)
    with _lock, collecting() as declared:
        sys.meta_path.insert(0, importer)
        try:
            modules = [importlib.import_module(name) for name in importer.files]
        except (Exception, SystemExit) as error:
            raise PolicyError(problem_from(error, folder)) from None
        finally:
            sys.meta_path.remove(importer)
    imported = [
        thing
        for module in modules
        for thing in vars(module).values()
        if is_action(thing) or (inspect.isfunction(thing) and triggers_of(thing))
    ]
    return list({id(thing): thing for thing in (*declared, *imported)}.values())


def problem_from(error: BaseException, folder: Folder) -> Problem:
    """An exception, placed at the last line of the policy that it passed through."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    named = [(name, line) for path, line in places if (name := folder.name_of(path))]
    file, line = named[-1] if named else ("actions.py", 1)
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return Problem(file, line or 1, f"{type(error).__name__}: {text}")


def problem_at(thing: Any, folder: Folder, message: str) -> Problem:
    """A problem at the definition of a function or class."""
    try:
        file, line = inspect.getfile(inspect.unwrap(thing)), inspect.getsourcelines(thing)[1]
    except (OSError, TypeError):
        file, line = "actions.py", 1
    return Problem(folder.name_of(file) or file, line, message)


def package_name(layer: Layer) -> str:
    """The last part of a base's name, as Python can spell it."""
    last = layer.pack or layer.name.rpartition("/")[2]
    return {".": "actions", "..": "base"}.get(last) or re.sub(r"\W", "_", last)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives each load its own module names, so that a reload or a second policy shares nothing."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.files: dict[str, str] = {}
        """The file of each module."""
        root = f"_stopgo_policy_{next(_loads)}"
        for layer in folder.layers:
            # The layers are sibling packages, so that one can write `from ..base import Refund`.
            package = f"{root}.{package_name(layer)}" if folder.bases else root
            while any(f"{name}.".startswith(f"{package}.") for name in self.files):
                package += "_"
            files = sorted(name for name in folder.names_in(layer) if name.endswith(".py"))
            if "actions.py" in files and len(files) > 1:
                message = "There is also an actions/ folder. Keep one of the two."
                raise PolicyError(Problem(f"{layer.prefix}actions.py", 1, message))
            for file in files:
                inner = file.removeprefix("actions").removesuffix(".py").removesuffix("/__init__")
                self.files[package + inner.replace("/", ".")] = layer.prefix + file

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        is_package = any(name.startswith(f"{fullname}.") for name in self.files)
        if fullname not in self.files and not is_package:
            return None
        # A layer's actions.py counts as a package, so that `..` means the same there as in actions/__init__.py.
        is_layer = bool(self._folder.bases) and fullname.count(".") == 1
        return importlib.machinery.ModuleSpec(fullname, self, is_package=is_package or is_layer)

    def exec_module(self, module: ModuleType) -> None:
        if file := self.files.get(module.__name__):
            module.__file__ = str(self._folder.path_of(file))
            exec(compile(self._folder.text(file), module.__file__, "exec", dont_inherit=True), vars(module))
