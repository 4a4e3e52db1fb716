"""The commands that read and keep the ledger."""

from stopgo.cli.parser.shared import Commands, Once, age, count, end_time, start_time


def add_ledger_commands(commands: Commands) -> None:
    log = commands.add("log", "ledger:log", "list recorded calls", "--json")
    log.add_argument("--run", action=Once, metavar="ID")
    log.add_argument("--principal", action=Once, metavar="NAME")
    log.add_argument("--tool", metavar="NAME")
    log.add_argument("--verdict", choices=("permit", "deny", "defer"))
    log.add_argument("--would", choices=("permit", "deny", "defer"), help="the verdict if nothing were only observed")
    log.add_argument("--last", type=count, metavar="N", help="only the last N calls")
    log.add_argument("--search", action=Once, metavar="TEXT", help="only calls that named this value or record")
    log.add_argument("--since", type=start_time, metavar="TIME", help="a date or time in UTC, or an age such as 7d")
    log.add_argument("--until", type=end_time, metavar="TIME", help="the same; a date includes that whole day")
    log.add_argument("--follow", action="store_true", help="print every record, and wait for more")
    log.add_argument("--after", action=Once, metavar="CURSOR", help="print the records after this one")
    log.add_argument(
        "--cursor-file", action=Once, metavar="FILE", help="resume from this file, and keep the cursor there"
    )
    log.add_argument("--refused", action="store_true", help="list the records from laptops that were not taken instead")
    log.add_argument("--index", action="store_true", help="only bring the search index up to date")
    log.add_argument("--verify", action="store_true", help="check every hash and link instead")
    explain = commands.add(
        "explain", "ledger:explain", "say why a call got its verdict, or mark up a run's report", "--json"
    )
    explain.add_argument(
        "id", metavar="ID", help="a call's id, from `log` or from a refusal; a run's name; or an open duty's id"
    )
    explain.add_argument("--html", action="store_true", help="print a run's report as one HTML file")
    account = commands.add(
        "account", "account:account", "say what a run really did, by record", "--policy --tools --json"
    )
    account.add_argument("run", metavar="RUN", help="a run's name, from `log`")
    enforce = commands.add(
        "enforce",
        "enforce:enforce",
        "show what observed rules would have stopped, and make them bind",
        "--policy --tools --json",
    )
    enforce.add_argument(
        "rules", metavar="RULE", nargs="*", help="a rule's id or a declaration's name; none lists them"
    )
    enforce.add_argument("--all", action="store_true", help="enforce every observed rule, and end `observe = true`")
    enforce.add_argument("--dry-run", action="store_true", help="only show the records and the edit")
    stop = commands.add("stop", "ledger:stop", "halt a run or a principal at its next call", "--json")
    target = stop.add_mutually_exclusive_group(required=True)
    target.add_argument("run", metavar="RUN", nargs="?")
    target.add_argument("--principal", action=Once, metavar="NAME", help="halt all runs of this principal")
    stop.add_argument("--reason", metavar="TEXT", help="told to the agent, and recorded")
    stop.add_argument("--resume", action="store_true", help="lift the halt")


def add_receipt_commands(commands: Commands) -> None:
    receipt = commands.add("receipt", "receipts:receipt", "print a run's signed receipt", "--json")
    receipt.add_argument("run", metavar="RUN")
    receipt.add_argument("-o", "--output", metavar="FILE", help="write it to this file instead")
    receipt.add_argument("--withhold", action="store_true", help="leave out arguments, facts, results and messages")
    receipt.add_argument(
        "--since", action="append", default=[], metavar="CHECKPOINT", help="prove that the ledger grew from this one"
    )
    key = commands.add("key", "receipts:key", "print the public key, then any retired ones", "--json")
    key.add_argument("--rotate", action="store_true", help="first retire the key, and make a new one")
    commands.add("checkpoint", "receipts:checkpoint", "check the whole ledger, and sign its state", "--json")
    verify = commands.add("verify", "receipts:verify", "check a receipt, offline", "--json --tools")
    verify.add_argument("file", metavar="FILE", help="the receipt, or - for standard input")
    verify.add_argument("--key", action="append", required=True, help="public keys to trust: a file, or the text")
    verify.add_argument(
        "--policy", action="append", default=[], metavar="DIR", help="derive each verdict again; runs its Python"
    )
    verify.add_argument(
        "--checkpoint", action=Once, metavar="OLD", help="show that nothing was rewritten since this one"
    )
    verify.add_argument("--require-clean", action="store_true", help="exit 1 unless the run closed clean")
    tree = verify.add_mutually_exclusive_group()
    tree.add_argument("--tree", action=Once, metavar="HASH", help="exit 1 unless the run closed on this git tree")
    tree.add_argument(
        "--git", action=Once, metavar="REV", help="as --tree, with the tree of a commit of this repository"
    )
    erase = commands.add("erase", "receipts:erase", "erase a run's payloads for good, and halt it", "--json")
    erase.add_argument("run", metavar="RUN", nargs="?")
    erase.add_argument("--older-than", type=age, metavar="AGE", help="every run idle for this long, such as 90d")
    erase.add_argument("--dry-run", action="store_true", help="only say what would go")
    backup = commands.add("backup", "backup:backup", "copy the ledger to a file, while it is in use", "--json")
    backup.add_argument("file", metavar="FILE")
    backup.add_argument("--with-key", action="store_true", help="put the private signing key in it too")
    restore = commands.add("restore", "backup:restore", "make a new ledger from a backup", "--json")
    restore.add_argument("file", metavar="FILE")
    restore.add_argument("--dry-run", action="store_true", help="only check that the file is whole")
