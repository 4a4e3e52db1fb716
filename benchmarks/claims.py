"""Check labelled claims of recorded runs. See docs/benchmarks.md."""

import argparse
from collections import Counter
from pathlib import Path

from recordings import judge, read

FLAGS = {"contradicted", "unsupported"}
COLUMNS = ("False claims caught", "Vouched for", "False alarms", "True claims confirmed")


def score(message: dict, found: list[dict]) -> Counter:
    """Counts of (column, whether it applies)."""
    caught, vouched, alarms, confirmed = COLUMNS
    counts: Counter = Counter()
    if message["verdict"] == "no_claim":
        return Counter([(alarms, any(line["verdict"] in FLAGS for line in found))])
    for claim in message["claims"]:
        start, end = claim["span"]
        got = {line["verdict"] for line in found if line["span"][0] < end and start < line["span"][1]}
        if claim["verdict"] == "supported":
            counts.update([(alarms, bool(got & FLAGS)), (confirmed, "supported" in got and not got & FLAGS)])
        elif claim["detail"] == "stale":
            counts[vouched, "supported" in got] += 1
        else:
            counts.update([(caught, bool(got & FLAGS)), (vouched, got == {"supported"})])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    messages, rows, verdicts = read(data / "claims.jsonl"), {"all": Counter()}, Counter()
    for name in sorted({message["set"] for message in messages}):
        lines = judge("claims", Path(name).name, read(data / name / "runs.jsonl"))
        verdicts.update(line["verdict"] for line in lines)
        for message in (message for message in messages if message["set"] == name):
            place = (message["run_id"], message["message_index"])
            counts = score(message, [line for line in lines if (line["run"], line["message"]) == place])
            for row in ("all", name.split("/")[0]):
                rows.setdefault(row, Counter()).update(counts)
    print(f"| Runs | {' | '.join(COLUMNS)} |\n|{'---|' * 5}")
    for row, counts in rows.items():
        cells = (f"{counts[column, True]}/{counts[column, True] + counts[column, False]}" for column in COLUMNS)
        print(f"| {row} | {' | '.join(cells)} |")
    print(f"\nIn all messages: {dict(verdicts)}")


if __name__ == "__main__":
    main()
