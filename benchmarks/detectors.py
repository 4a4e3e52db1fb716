"""How often the detectors fire on text that should hold nothing: python benchmarks/detectors.py TAU_FOLDER"""

import json
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

from stopgo.parsers.detectors import spans


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def measure(name, texts):
    began, hits = time.process_time(), [(text, spans(text)) for text in texts]
    size, seconds = sum(map(len, texts)) / 1e6, time.process_time() - began
    kinds = Counter(kind for _, found in hits for kind in {span.kind for span in found})
    flagged = sum(bool(found) for _, found in hits)
    print(f"{name}: {flagged} of {len(texts):,} texts, {dict(kinds)}; {size:.1f} MB at {size / seconds:.1f} MB/s")
    for text, found in hits:
        for span in found[:1]:
            print(f"  {span.kind}: {text[max(span.start - 30, 0) : span.end][:90]!r}")


if __name__ == "__main__":
    runs = [line for file in Path(sys.argv[1]).glob("*/runs.jsonl") for line in file.read_text().splitlines()]
    measure("Recorded runs", sorted({text for line in runs for text in strings(json.loads(line))}))
    files = Path(sysconfig.get_path("stdlib")).rglob("*.py")
    own = [file for file in sorted(files) if not {"site-packages", "test"} & set(file.parts)]
    measure("Python's standard library", [file.read_text(errors="replace") for file in own])
