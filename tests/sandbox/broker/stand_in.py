"""Stands in for a coding CLI: asks a model for shell lines, and runs each between its hooks."""

import json
import os
import subprocess
import sys
import urllib.request

with open(sys.argv[sys.argv.index("--settings") + 1]) as file:
    HOOKS = json.load(file)["hooks"]


def hook(name, line, **more):
    event = {"hook_event_name": name, "session_id": "s", "cwd": os.getcwd(), "tool_name": "Bash", **more}
    payload = json.dumps({**event, "tool_input": {"command": line}})
    command = HOOKS[name][0]["hooks"][0]["command"]
    done = subprocess.run(command, shell=True, input=payload, capture_output=True, text=True)
    return json.loads(done.stdout).get("hookSpecificOutput", {})


def run(line, call_id):
    if refusal := hook("PreToolUse", line, tool_use_id=call_id):
        return {"refused": refusal["permissionDecisionReason"]}
    done = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        after = hook("PostToolUseFailure", line, tool_use_id=call_id, error=done.stdout)
    else:
        after = hook("PostToolUse", line, tool_use_id=call_id, tool_response={"stdout": done.stdout})
    return {"status": done.returncode, "output": done.stdout, "context": after.get("additionalContext", "")}


def next_line(results):
    url, key = os.environ["ANTHROPIC_BASE_URL"], os.environ["ANTHROPIC_API_KEY"]
    request = urllib.request.Request(f"{url}/v1/messages", json.dumps(results).encode(), {"x-api-key": key})
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


print(dict(os.environ))
results = []
while line := next_line(results):
    results.append(run(line, f"call-{len(results)}"))
