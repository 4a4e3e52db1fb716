"""Reads a PDF in a separate process, since PDFium is native code, is not thread-safe, and unpacks without limit.

That process runs this file as a script. A reader is a module that has `read(document, *options)`.
"""

import contextlib
import importlib
import json
import os
import sys
from pathlib import Path

_REFUSED = 3
_MOST_MEMORY = 1 << 30


def read_in_subprocess(reader: str, data: bytes, seconds: float, most_pages: int, *options: int) -> str:
    """Runs the module `reader` on the PDF, and returns its answer.

    Raises TimeoutError, or ValueError with the cause.
    """
    import subprocess

    # Relative entries would let a file in the workspace stand in for a module.
    path = [entry for entry in sys.path if os.path.isabs(entry)] + [str(Path(__file__).parents[2])]
    command = [sys.executable, "-I", "-S", __file__, json.dumps([reader, most_pages, options, path])]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    text = done.stdout.decode()
    if done.returncode:
        raise ValueError(text.rstrip(".") if done.returncode == _REFUSED else "the reader crashed or ran out of memory")
    return text


def _main() -> int:
    reader, most_pages, options, sys.path[:] = json.loads(sys.argv[1])
    with contextlib.suppress(ImportError, ValueError, OSError):  # Not every system has this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    module = importlib.import_module(reader)
    try:
        document = importlib.import_module("pypdfium2").PdfDocument(sys.stdin.buffer.read())
        if len(document) > most_pages:
            raise ValueError(f"it has more than {most_pages:,} pages")
        answer, status = module.read(document, *options), 0
    except Exception as error:
        answer, status = str(error) or type(error).__name__, _REFUSED
    sys.stdout.buffer.write(answer.encode(errors="replace"))
    return status


if __name__ == "__main__":
    sys.exit(_main())
