"""The CPU time of `stopgo prove` at 10, 100 and 1,000 rules. See docs/benchmarks.md."""

import argparse
import tempfile
import time
from pathlib import Path

from stopgo.authoring.proofs.findings import Inspection
from stopgo.authoring.proofs.run import proofs_of
from stopgo.authoring.proofs.terms import Terms
from stopgo.policy.compiled import Policy
from stopgo.policy.lock import write_lock
from stopgo.policy.source import read_source
from stopgo.policy.tools import tool_from

FIELDS = {name: {"type": kind} for name, kind in (("amount", "number"), ("count", "integer"), ("to", "string"))}
FIELDS["tags"] = {"type": "array", "items": {"type": "string"}}
OVER = 'context.input.amount.greaterThan(decimal("{}.0"))'
CONDITIONS = (
    f'context.input.to == "customer-{{n}}" && {OVER.format("{n}")}',
    'context.input.tags.contains("tag-{n}") && context.input.count > {n}',
    "context.input.count >= {n}0 && context.input.count < {n}5",
    'context.input.to like "*@host-{n}.example" && context.input.count < 0',
)


def forbid(name: str, tool: int, condition: str, mark: str = "") -> str:
    return f'@id("{name}") {mark} forbid (principal, action == Action::"t{tool}", resource) when {{ {condition} }};\n'


def write(folder: Path, size: int, tools: int) -> None:
    """Each rule matters, so no search for a finding ends early. One is the cap that the invariant rests on."""
    rules = ['@id("all") permit (principal, action, resource);\n', forbid("cap", 0, OVER.format(5000), "@defer")]
    rules += [
        forbid(f"r{n}", n // 4 % tools, CONDITIONS[n % 4].format(n=n), "@defer" * (n % 3 == 0)) for n in range(2, size)
    ]
    (folder / "invariants").mkdir()
    (folder / "invariants/cap.cedar").write_text(forbid("large", 0, OVER.format(9000)))
    (folder / "rules.cedar").write_text("".join(rules))
    (folder / "stopgo.toml").write_text("")
    schema = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
    write_lock(folder, {f"t{n}": tool_from({"inputSchema": schema}) for n in range(tools)})


def measure(size: int, tools: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch), size, tools)
        started, terms = time.process_time(), Terms(60)
        source = read_source(Path(scratch))
        policy, proofs = Policy(source), list(proofs_of(source, terms))
        proved = time.process_time()
        findings = list(Inspection(terms, policy).findings())
        assert [proof.status for proof in proofs] == ["proved"] and not findings, (proofs, findings)
        return proved - started, time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[10, 100, 1000])
    sizes = parser.parse_args().sizes
    measure(10, 1)  # Imports are not counted.
    for tools in (20, 1):
        for size in sizes:
            alone, whole = measure(size, tools)
            print(f"{tools:2} tools, {size:5,} rules: {alone:.2f} s, or {whole:.2f} s with findings", flush=True)


if __name__ == "__main__":
    main()
