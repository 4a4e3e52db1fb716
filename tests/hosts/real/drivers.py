"""Each real CLI in a scratch folder, with an empty environment and no network but the scripted model."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from hosts.real.scripted_model import results_in
from stopgo.ledger.store import Ledger

HERE = Path(__file__).parent
PORT = 8377
URL = f"http://127.0.0.1:{PORT}"
KEY = "made-up-key"
PROMPT = "Make the files, please."
UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
"""With a process namespace too, nothing outlives the command, not even stopgo's background process."""
AS_A_USER = ("unshare", "--map-user=1000", "--map-group=1000")


class Driver:
    """Runs one host's CLI. A subclass knows the host's settings, flags and tools."""

    name: str
    shell_tool: str
    user = AS_A_USER

    def __init__(self, packages, scratch):
        self.modules, self.scratch = packages / "node_modules", scratch
        self.home, self.work, self.policy = scratch / "home", scratch / "work", scratch / "policy"
        for folder in ("home", "work", "etc", "tmp", "bin"):
            (scratch / folder).mkdir()
        self.write("etc/passwd", f"root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::{self.home}:/bin/bash\n")
        self.write("etc/hosts", "127.0.0.1 localhost\n")
        self.write("calls.json", [])
        (scratch / "bin/node").symlink_to(shutil.which("node"))
        # An interpreter that a test can take away.
        self.environment = scratch / "environment"
        self.environment.symlink_to(sys.prefix)
        self.configure({})

    def write(self, name, content):
        (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (self.scratch / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def inside(self, *command, **variables):
        path = f"{self.scratch}/bin:/usr/bin:/bin:/usr/sbin:/sbin"
        env = {"HOME": str(self.home), "TMPDIR": str(self.scratch / "tmp"), "PATH": path, **variables}
        command = [*UNSHARE, sys.executable, HERE / "inside.py", self.scratch, str(PORT), *self.user, *command]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 100}
        done = subprocess.run(command, env=env, cwd=self.work, **options)
        print(done.stdout, done.stderr)
        return done

    def stopgo(self, *arguments):
        return self.inside(self.environment / "bin/python", "-m", "stopgo", *arguments)

    def install(self, *flags):
        assert self.stopgo("install", self.name, "--policy", self.policy, *flags).returncode == 0

    def run(self, *calls, **options):
        """One headless session, in which the model asks for these calls. Returns what it was told of each."""
        self.write("calls.json", calls)
        self.write("requests.jsonl", "")
        assert self.start(**options).returncode == 0
        requests = map(json.loads, (self.scratch / "requests.jsonl").read_text().splitlines())
        told = max(map(results_in, requests), key=len)
        assert len(told) == len(calls)
        return [json.dumps(result) for result in told]

    def files(self):
        return sorted(path.name for path in self.work.iterdir() if not path.name.startswith("."))

    def ledger(self):
        return Ledger.open(self.home / ".local/state/stopgo")

    def shell(self, command):
        return {"name": self.shell_tool, "input": {"command": command}}


class ClaudeCode(Driver):
    """Drives Claude Code."""

    name, shell_tool = "claude-code", "Bash"

    def configure(self, servers):
        self.write("home/.claude.json", {"mcpServers": servers})

    def start(self, mode="bypassPermissions"):
        program = next(self.modules.glob("@anthropic-ai/claude-code-linux-*/claude"))
        variables = {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_API_KEY": KEY}
        variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        return self.inside(program, "-p", PROMPT, "--permission-mode", mode, **variables)

    def create(self, name):
        return {"name": "Write", "input": {"file_path": str(self.work / name), "content": "text\n"}}

    def mcp(self, server, tool, arguments):
        return {"name": f"mcp__{server}__{tool}".replace(".", "_"), "input": arguments}


class Codex(Driver):
    """Drives Codex."""

    name, shell_tool = "codex", "Bash"

    @property
    def program(self):
        return self.modules / "@openai/codex/bin/codex.js"

    def configure(self, servers, model="gpt-5.5"):
        lines = [f'model = "{model}"', 'model_provider = "scripted"', "[model_providers.scripted]", 'name = "scripted"']
        lines += [f'base_url = "{URL}/v1"', 'env_key = "MODEL_KEY"']
        for name, server in servers.items():
            lines += [f"[mcp_servers.{name}]", "required = true"]
            lines += [f"{key} = {json.dumps(value)}" for key, value in server.items()]
        self.write("home/.codex/config.toml", "\n".join(lines) + "\n")

    def install(self, *flags, trust=True):
        super().install(*flags)
        if trust and "--managed" not in flags:
            assert self.inside(sys.executable, HERE / "trust_codex.py", self.program).returncode == 0

    def start(self):
        flags = ["--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        return self.inside(self.program, "exec", *flags, PROMPT, MODEL_KEY=KEY)

    def shell(self, command):
        return {"name": "exec_command", "input": {"cmd": command}}

    def create(self, name):
        return {"name": "apply_patch", "input": f"*** Begin Patch\n*** Add File: {name}\n+text\n*** End Patch\n"}

    def mcp(self, server, tool, arguments):
        return {"namespace": re.sub(r"\W", "_", f"mcp__{server}"), "name": re.sub(r"\W", "_", tool), "input": arguments}


class Gemini(Driver):
    """Drives Gemini CLI."""

    name, shell_tool = "gemini", "run_shell_command"

    def configure(self, servers):
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "mcpServers": servers}
        self.write("home/.gemini/settings.json", settings | {"privacy": {"usageStatisticsEnabled": False}})
        self.write("home/.gemini/trustedFolders.json", {str(self.work): "TRUST_FOLDER"})

    def install(self, *flags):
        if "--managed" in flags:
            self.user = ()  # The file must be root's, and the namespace has only one user.
        super().install(*flags)

    def start(self):
        program = self.modules / "@google/gemini-cli/bundle/gemini.js"
        flags = ["--approval-mode", "yolo", "--model", "gemini-2.5-pro"]
        return self.inside(program, "-p", PROMPT, *flags, GOOGLE_GEMINI_BASE_URL=URL, GEMINI_API_KEY=KEY)

    def create(self, name):
        return {"name": "write_file", "input": {"file_path": name, "content": "text\n"}}

    def mcp(self, server, tool, arguments):
        return {"name": f"mcp_{server}_{tool}", "input": arguments}
