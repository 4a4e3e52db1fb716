"""What a host runs for each hook: python -I -S client.py HOST POLICY STATE NAME PRINCIPAL TIMEOUT IDLE

It hands the event to a warm process, starting one if need be. It runs before every tool call, so it imports
nothing that is not built in until something has gone wrong.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

MAX_BYTES = 16 * 1024 * 1024
BEFORE_EVENTS = ("PreToolUse", "PreSkillShellCommand", "BeforeTool")
OTHER_EVENTS = (
    "PostToolUse", "PostToolUseFailure", "AfterTool", "UserPromptSubmit", "BeforeAgent", "Stop", "SubagentStop",
    "AfterAgent", "SubagentStart", "SessionStart", "SessionEnd", "Notification", "PreCompact", "PermissionRequest",
)  # fmt: skip
STOP_EVENTS = ("Stop", "AfterAgent")
PASSED_ON = (b"STOPGO_RUN", b"STOPGO_PRINCIPAL", b"STOPGO_TASK", b"HOME")


def denial(host: str, text: str, event: object = None) -> dict[str, object]:
    if host == "gemini":
        return {"decision": "deny", "reason": text}
    name = event if event in BEFORE_EVENTS[:2] else BEFORE_EVENTS[0]
    return {
        "hookSpecificOutput": {"hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": text}
    }


def not_closed(why: str) -> dict[str, object]:
    """No block: the agent cannot mend our failure, and nothing would count its returns."""
    return {"systemMessage": f"stopgo: the report and the duties were NOT checked, so the run is not closed. {why}"}


def on_failure(host: str, payload: bytes, why: str) -> bytes:
    """A deny, unless the event is plainly one that decides nothing. Blocking those would trap the user."""
    import json

    try:
        pairs = json.loads(payload, object_pairs_hook=tuple, parse_int=str)
        named = [value for key, value in pairs if key == "hook_event_name"] if type(pairs) is tuple else []
    except Exception:
        # Too long or broken. The hosts name the event before anything that the agent wrote.
        head = payload.partition(b'"tool_input"')[0].replace(b" ", b"")
        named = [name for name in BEFORE_EVENTS + OTHER_EVENTS if f'"hook_event_name":"{name}"'.encode() in head]
    # Of several names, one that could be a call's counts.
    event = min(named, key=lambda name: name in OTHER_EVENTS, default=None)
    text = f"stopgo: deny. The call could not be judged, so it did not run. Tell the user: {why}"
    if event in STOP_EVENTS:
        return json.dumps(not_closed(why)).encode() + b"\n"
    if event in OTHER_EVENTS:
        print(f"stopgo: this was not recorded: {why}", file=sys.stderr)
        return b"{}\n"
    return json.dumps(denial(host, text, event)).encode() + b"\n"


def main(host: str, policy: str, state: str, name: str, principal: str, timeout: str, idle: str, *_: str) -> None:
    payload = b""
    try:
        _signal.signal(_signal.SIGALRM, _give_up)
        _signal.setitimer(_signal.ITIMER_REAL, float(timeout) * 0.8)
        payload = sys.stdin.buffer.read(MAX_BYTES + 1)
        if state.startswith("~/"):
            state = posix.environ[b"HOME"].decode(errors="surrogateescape") + state[1:]
        if confined := posix.environ.get(b"STOPGO_SOCKET"):
            connection = _socket.socket(_socket.AF_UNIX)
            connection.connect(confined)
        else:
            connection = _connect(state, name) or _start(policy, state, name, idle)
        fields = [
            host.encode(),
            principal.encode(),
            timeout.encode(),
            *(posix.environ.get(key, b"") for key in PASSED_ON),
        ]
        connection.sendall(b"\0".join([*fields, payload]))
        connection.shutdown(_socket.SHUT_WR)
        answer = b""
        while chunk := connection.recv(65536):
            answer += chunk
        if not (answer.startswith(b"{") and answer.endswith(b"}\n")):
            raise OSError("stopgo's background process ended before it answered")
        _signal.setitimer(_signal.ITIMER_REAL, 0)
    except BaseException as error:
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        answer = on_failure(host, payload, f"{error} (see {state}/hooks/{name}.log).")
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()


def _give_up(*_: object) -> None:
    raise RuntimeError("stopgo did not answer in time")


def _connect(state: str, name: str) -> "_socket.socket | None":
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        posix.chdir(f"{state}/hooks")  # A socket's path is limited to about 100 bytes.
        connection.connect(f"{name}.sock")
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    return connection


def _start(policy: str, state: str, name: str, idle: str) -> "_socket.socket":
    import os
    import subprocess
    import time

    for folder in (state, f"{state}/hooks"):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    with open(f"{state}/hooks/{name}.log", "ab") as log:
        # -P, and a folder of our own, so that nothing in the workspace can stand in for a module.
        command = [sys.executable, "-P", "-m", "stopgo.hosts.hooks.daemon", policy, state, name, idle]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=f"{state}/hooks", start_new_session=True
        )
    while not (connection := _connect(state, name)):
        if process.poll():
            raise OSError("stopgo's background process did not start")
        time.sleep(0.01)
    return connection


if __name__ == "__main__":
    main(*sys.argv[1:])
    posix._exit(0)
