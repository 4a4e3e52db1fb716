"""Run the MCP conformance suite against one server, directly and through `stopgo serve`, in both eras.

    npm install --prefix DIR @modelcontextprotocol/conformance@0.2.0-alpha.12
    uv run python benchmarks/conformance.py --suite DIR

It needs Node 22, and uses only loopback. It exits with 1 if a check that passes directly does not pass through stopgo.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ERAS = ("2025-11-25", "2026-07-28")
STOPGO = [sys.executable, "-m", "stopgo"]
FIXTURES = [sys.executable, str(Path(__file__).with_name("conformance_server.py"))]
_REQUEST_LINE = re.compile(rb"(?:GET|POST|DELETE) /\S* HTTP/1\.1\r\n")


@contextmanager
def listening(command, env=None):
    """Start a server, and give the port that ends its first line."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.terminate()


@contextmanager
def relay(port, token):
    """The suite sends no token, so this adds one to each request, and changes no other byte."""
    header = f"Authorization: Bearer {token}\r\n".encode()

    def pump(source, sink, change):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(change(data))
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def authorised(data):
        return _REQUEST_LINE.sub(lambda line: line[0] + header, data)

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far, authorised), (far, near, bytes)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


@contextmanager
def guarded(folder, command):
    """`stopgo serve` in front of a stdio server, with a policy that permits everything."""
    (folder / "stopgo.toml").touch()
    (folder / "all.cedar").write_text("permit (principal, action, resource);")
    env = {**os.environ, "STOPGO_STATE": str(folder.with_name("state")), "STOPGO_POLICY": str(folder)}
    issued = subprocess.run([*STOPGO, "token", "agent", "suite", "--json"], env=env, capture_output=True, check=True)
    with (
        listening([*STOPGO, "serve", "--port", "0", "--", *command], env) as port,
        relay(port, json.loads(issued.stdout)["token"]) as front,
    ):
        yield front


def run_suite(suite, port, era, output):
    """Each scenario's checks."""
    program = suite / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
    flags = ["--url", f"http://127.0.0.1:{port}/mcp", "--requirements", era, "--output-dir", output]
    done = subprocess.run(["node", program, "server", *flags], capture_output=True, text=True)
    results = {
        re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", file.parent.name): json.loads(file.read_text())
        for file in output.glob("*/checks.json")
    }
    if not results:
        sys.exit(f"The suite did not run. Is `node` version 22?\n{done.stderr[-2000:]}")
    return results


def unscored(suite, era):
    requirements = suite / f"node_modules/@modelcontextprotocol/conformance/requirements/{era}.yaml"
    return set(re.findall(r"- scenario: (\S+)", requirements.read_text()))


def tally(checks):
    counts = Counter(check["status"] for check in checks)
    judged = counts["SUCCESS"] + counts["FAILURE"] + counts["WARNING"]
    return f"{counts['SUCCESS']}/{judged}"


def statuses(checks):
    return Counter((check["id"], check["status"]) for check in checks if check["status"] != "INFO")


def report(era, direct, through, extras):
    """Print the table, and return how many checks were lost."""
    print(f"\n{'MCP ' + era:<56}{'direct':>9}{'stopgo':>9}")
    lost = 0
    for title, names in (("scored", direct.keys() - extras), ("not scored", direct.keys() & extras)):
        for name in sorted(names):
            before, after = direct[name], through.get(name, [])
            print(f"  {name:<54}{tally(before):>9}{tally(after):>9}")
            changes = {"direct": statuses(before) - statuses(after), "stopgo": statuses(after) - statuses(before)}
            lost += sum(count for (_, status), count in changes["direct"].items() if status == "SUCCESS")
            for (side, changed), checks in zip(changes.items(), (before, after), strict=True):
                for check in checks:
                    if (check["id"], check["status"]) in changed:
                        print(f"      {side}: {check['id']} {check['status']} {check.get('errorMessage') or ''}"[:240])
        totals = [tally(check for name in names for check in side.get(name, [])) for side in (direct, through)]
        print(f"{f'Checks passed in {len(names)} scenarios, {title}':<56}{totals[0]:>9}{totals[1]:>9}")
    return lost


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", type=Path, required=True, metavar="DIR", help="where the suite is installed")
    parser.add_argument("--era", choices=ERAS, help="default: both")
    args = parser.parse_args()
    lost = 0
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "policy").mkdir()
        ports = (
            stack.enter_context(listening([*FIXTURES, "http"])),
            stack.enter_context(guarded(scratch / "policy", [*FIXTURES, "stdio"])),
        )
        for era in [args.era] if args.era else ERAS:
            results = [run_suite(args.suite, port, era, scratch / f"{era}-{port}") for port in ports]
            lost += report(era, *results, unscored(args.suite, era))
    return int(lost > 0)


if __name__ == "__main__":
    sys.exit(main())
