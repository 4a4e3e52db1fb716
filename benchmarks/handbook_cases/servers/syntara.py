"""The shell, Python and file tools. They really run, and a failure is an ordinary result with a `returncode`."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]
WORKDIR = Path("/workdir")


class Service:
    def __init__(self, state: Json) -> None:
        pass

    def executeBash(self, command: str, timeout_seconds: int | None = None) -> Json:
        return _run(["bash", "-c", command], "", timeout_seconds)

    def executePython(self, code: str, timeout_seconds: int | None = None) -> Json:
        return _run([sys.executable, "-"], code, timeout_seconds)

    def listFiles(self, directory: str = ".") -> Json:
        return {"files": sorted(os.listdir(WORKDIR / directory)), "returncode": 0}

    def readFile(self, file_path: str, offset: int = 0, limit: int | None = None) -> Json:
        try:
            return {"content": (WORKDIR / file_path).read_text()[offset:][:limit], "returncode": 0}
        except (OSError, UnicodeError) as error:
            return {"content": "", "stderr": str(error), "returncode": 1}

    def readPDF(self, file_path: str) -> Json:
        import pypdfium2

        try:
            pages = [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(WORKDIR / file_path)]
        except (OSError, pypdfium2.PdfiumError) as error:
            return {"pages": [], "stderr": str(error), "returncode": 1}
        return {"pages": pages, "page_count": len(pages), "returncode": 0}

    def writeFile(self, file_path: str, content: str) -> Json:
        path = WORKDIR / file_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        return {"file_path": file_path, "returncode": 0}


def _run(command: list[str], given: str, seconds: int | None) -> Json:
    done = subprocess.run(command, input=given, capture_output=True, text=True, cwd=WORKDIR, timeout=seconds or 50)
    return {"stdout": done.stdout, "stderr": done.stderr, "returncode": done.returncode}
