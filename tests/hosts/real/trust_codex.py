"""Trusts Codex's hooks as its `/hooks` screen does, through its app server: `trust_codex.py CODEX`."""

import json
import os
import subprocess
import sys

with subprocess.Popen([sys.argv[1], "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

    def ask(method, **params):
        print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
        answer = next(message for message in map(json.loads, server.stdout) if message.get("id") == method)
        assert "result" in answer, answer
        return answer["result"]

    ask("initialize", clientInfo={"name": "stopgo-test", "version": "1"})
    (listed,) = ask("hooks/list", cwds=[os.getcwd()])["data"]
    assert listed["hooks"] and not listed["errors"], listed
    trusted = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listed["hooks"]}
    ask("config/batchWrite", edits=[{"keyPath": "hooks.state", "value": trusted, "mergeStrategy": "upsert"}])
    server.terminate()
