"""Runs the formualizer library in a separate process, since a formula can take any amount of time and memory.

That process runs this file as a script. It gets cells and formulas, and never the file or its saved results.
"""

import contextlib
import importlib
import json
import os
import sys
from typing import Any

# Two functions that are added to the engine. Both remove rounding noise.
ONE_VALUE = "ONEVALUE"
EACH_VALUE = "EACHVALUE"
_MOST_MEMORY = 1 << 30

Placed = tuple[str, int, int, object]  # A sheet, a row, a column, and the value or formula there


def evaluate(sheets: list[str], values: list[Placed], formulas: list[Placed], seconds: float) -> list[Any]:
    """The result of each formula. An error is a dict that has its `kind`.

    Raises TimeoutError, or ChildProcessError if the engine failed.
    """
    import subprocess

    # Relative entries would let a file in the workspace stand in for a module.
    path = [entry for entry in sys.path if os.path.isabs(entry)]
    command = [sys.executable, "-I", "-S", __file__, json.dumps(path)]
    job = json.dumps([sheets, values, formulas]).encode()
    try:
        done = subprocess.run(command, input=job, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if done.returncode:
        raise ChildProcessError
    results: list[Any] = json.loads(done.stdout)
    return results


def _without_noise(value: Any) -> Any:
    """Spreadsheets hold that 0.1 + 0.2 = 0.3, and the engine does not. This is applied before numbers are compared."""
    if isinstance(value, list):
        return [_without_noise(each) for each in value]
    if not isinstance(value, float):
        return value
    # A difference of two large amounts keeps their noise, which 15 digits do not remove.
    rounded = round(value, 4)
    return rounded + 0.0 if abs(value - rounded) < 1e-9 else float(f"{value:.15g}")


def _one_value(value: Any) -> Any:
    """Several values would spill into neighbouring cells. An exception here becomes #VALUE!."""
    if isinstance(value, list):
        [[value]] = value
    return _without_noise(value)


def _main() -> None:
    sys.path[:] = json.loads(sys.argv[1])
    with contextlib.suppress(ImportError, ValueError, OSError):  # Not every system has this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    library = importlib.import_module("formualizer")
    settings = library.EvaluationConfig()
    settings.enable_parallel = False
    book = library.Workbook(config=library.WorkbookConfig(eval_config=settings, enable_changelog=False))
    book.set_temporal_egress("serial")
    book.register_function(ONE_VALUE, _one_value, min_args=1, max_args=1)
    book.register_function(EACH_VALUE, _without_noise, min_args=1, max_args=1)
    sheets, values, formulas = json.load(sys.stdin.buffer)
    for sheet in sheets:
        book.add_sheet(sheet)
    for sheet, row, column, value in values:
        book.set_value(sheet, row, column, value)
    for sheet, row, column, formula in formulas:
        book.set_formula(sheet, row, column, formula)
    book.evaluate_all()
    json.dump([book.get_value(sheet, row, column) for sheet, row, column, _ in formulas], sys.stdout)


if __name__ == "__main__":
    _main()
