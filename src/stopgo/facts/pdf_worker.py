"""Run as a script: a PDF on standard input, its text on standard output.

PDFium is native code, is not thread-safe and unpacks streams without a bound, so it gets a process of its own.
"""

import contextlib
import importlib
import sys

REFUSED = 3
_MOST_MEMORY = 1 << 30


def _text(data: bytes, most_pages: int, most_characters: int) -> str:
    document = importlib.import_module("pypdfium2").PdfDocument(data)
    if len(document) > most_pages:
        raise ValueError(f"it has more than {most_pages:,} pages")
    pages, size = [], 0
    for page in document:
        pages.append(page.get_textpage().get_text_bounded())
        page.close()
        size += len(pages[-1])
        if size > most_characters:
            raise ValueError(f"it has more than {most_characters:,} characters")
    return "\n".join(pages)


def _main() -> int:
    most_pages, most_characters, *sys.path[:] = sys.argv[1:]
    with contextlib.suppress(ImportError, ValueError, OSError):  # Not every system has this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        answer, status = _text(sys.stdin.buffer.read(), int(most_pages), int(most_characters)), 0
    except Exception as error:
        answer, status = str(error) or type(error).__name__, REFUSED
    sys.stdout.buffer.write(answer.encode(errors="replace"))
    return status


if __name__ == "__main__":
    sys.exit(_main())
