"""The commands that guard an agent, or judge its recorded work."""

from stopgo.cli.parser.shared import Commands, Once, count, seconds


def add_host_commands(commands: Commands) -> None:
    after = "After `--`, one stdio MCP server to guard. Without it, the servers of stopgo.toml."
    gateway = commands.add(
        "gateway",
        "gateway:gateway",
        "guard MCP servers, over stdio",
        "--policy --server --key --principal --task --scope --observe",
        after,
    )
    gateway.add_argument(
        "--run", action=Once, metavar="ID", help="the run's name (default: $STOPGO_RUN, else a new one)"
    )
    gateway.add_argument(
        "--timeout", type=seconds, metavar="SECONDS", help="how long a server may be silent (default: 55)"
    )
    gateway.add_argument(
        "--host-timeout",
        type=seconds,
        default=60,
        metavar="SECONDS",
        help="when the host gives up on a call (default: 60)",
    )
    gateway.add_argument("--now", metavar="TIME", help="fix the clock, to try a policy on a past day's data")
    login = commands.add(
        "login", "login:login", "log in to a remote MCP server, with OAuth", "--policy --server --key --json"
    )
    login.add_argument("name", metavar="NAME", help="the server's name in stopgo.toml")
    login.add_argument("--no-browser", action="store_true", help="only print the page to open")
    login.add_argument("--logout", action="store_true", help="delete the login, and have the provider revoke it")
    login.add_argument(
        "--timeout", type=seconds, default=300, metavar="SECONDS", help="how long to wait (default: 300)"
    )
    after = "After `--`, the command. The current folder is its workspace."
    run = commands.add(
        "run", "run:run", "run a command in the sandbox", "--policy --principal --task --scope --observe", after
    )
    run.add_argument("--run", action=Once, metavar="ID", help="the run's name (default: $STOPGO_RUN, else a new one)")
    run.add_argument("--stage", action="store_true", help="hold its writes, and commit them only if the rules permit")
    commands.add("doctor", "doctor:doctor", "try each sandbox from inside, and say what is missing", "--policy --json")
    replay = commands.add(
        "replay", "replay:replay", "judge recorded runs", "--policy --principal --task --scope --tools --json"
    )
    replay.add_argument("--workspace", metavar="DIR", action=Once, help="the files and tables that rules read")
    replay.add_argument("--forecast", action="store_true", help="print only the review load, by group")
    replay.add_argument("runs", metavar="RUNS", nargs="+", help="files of runs, or a state folder")

    claims = commands.add(
        "claims",
        "claims:claims",
        "check what agents said against what ran",
        "--policy --principal --task --tools --json",
    )
    claims.add_argument("runs", metavar="RUNS", nargs="+", help="files of runs, or a state folder")


def add_hook_commands(commands: Commands) -> None:
    hook = commands.add(
        "hook",
        "hooks:hook",
        "answer one hook event of a coding host",
        "--policy --server --key --principal --task --scope --observe",
    )
    hook.add_argument(
        "--run", action=Once, metavar="ID", help="the run's name (default: $STOPGO_RUN, else the host's session)"
    )
    hook.add_argument("--host-timeout", type=seconds, metavar="SECONDS", help="when the host kills the hook")
    install = commands.add(
        "install",
        "hooks:install",
        "put the hooks in a host's settings",
        "--policy --server --key --principal --scope --observe --json",
    )
    install.add_argument("--timeout", type=count, default=30, metavar="SECONDS", help="the host's limit (default: 30)")
    install.add_argument(
        "--idle", type=count, default=600, metavar="SECONDS", help="when the background process exits (default: 600)"
    )
    uninstall = commands.add("uninstall", "hooks:uninstall", "take the hooks out again", "--json")
    commands.add("sync", "laptop:sync", "send a laptop's waiting records to the server now", "--server --key --json")
    for parser in (hook, install, uninstall):
        parser.add_argument("host", choices=("claude-code", "codex", "gemini"))
    for parser in (install, uninstall):
        parser.set_defaults(scope="user")
        scopes = parser.add_mutually_exclusive_group()
        for scope, summary in (("project", "this folder's settings"), ("managed", "the machine's managed settings")):
            scopes.add_argument(f"--{scope}", dest="scope", action="store_const", const=scope, help=summary)
        parser.add_argument("--settings", action=Once, metavar="FILE", help="edit this settings file instead")
        parser.add_argument("--dry-run", action="store_true", help="only show the change")
