"""The server, and the commands of reviewers."""

from stopgo.cli.parser.shared import Commands, Once, count, duration, seconds


def add_review_commands(commands: Commands) -> None:
    after = "After `--`, one stdio MCP server to guard at /mcp. Without it, the servers of stopgo.toml."
    serve = commands.add(
        "serve",
        "serve:serve",
        "run the reviewers' console and the HTTP API",
        "--policy --task --scope --observe",
        after,
    )
    serve.add_argument(
        "--run",
        action=Once,
        metavar="ID",
        help="one run for all agents (default: $STOPGO_RUN, else one for each token)",
    )
    serve.add_argument("--timeout", type=seconds, metavar="SECONDS", help="as for `gateway` (default: 55)")
    serve.add_argument(
        "--host-timeout", type=seconds, default=60, metavar="SECONDS", help="as for `gateway` (default: 60)"
    )
    serve.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    serve.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="another host name to answer to; repeatable"
    )
    serve.add_argument("--port", type=count, default=8470, help="default: 8470; 0 takes a free one")
    token = commands.add("token", "review:token", "issue a token, in place of the one that the name had", "--json")
    token.add_argument("role", choices=("reviewer", "agent", "host", "laptop"))
    token.add_argument("name", metavar="NAME")
    token.add_argument("--revoke", action="store_true", help="end the token, and issue none")

    review = Commands(commands.add("review", "", "list and decide the tickets that wait for a person"))
    listing = review.add("list", "review:list_tickets", "list tickets, highest stakes first", "--json")
    listing.add_argument("--group", metavar="NAME")
    listing.add_argument("--all", action="store_true", help="also those that are decided or closed")
    listing.add_argument("--audit", action="store_true", help="the sample of permitted calls instead")
    review.add("show", "review:show", "show a ticket's rules, facts and call", "--json").add_argument(
        "id", metavar="ID"
    )
    deciding = {
        name: review.add(name, f"review:{name}", summary, "--json")
        for name, summary in (
            ("approve", "let a ticket's call run once"),
            ("deny", "refuse a ticket's call; the reason reaches the agent"),
            ("waive", "settle a duty that was handed over: nobody need do it"),
            ("take", "settle a duty that was handed over: you will do it"),
            ("reopen", "take back a denial, so that the call can be asked for again"),
            ("grant", "approve a ticket, and let some calls like it pass its rule"),
            ("sign", "add your name to a grant that needs a quorum"),
            ("revoke", "end a grant"),
        )
    }
    for parser in deciding.values():
        parser.add_argument("id", metavar="ID")
        parser.add_argument("--reason", metavar="TEXT", help="why; it is recorded")
    grant = deciding["grant"]
    grant.add_argument(
        "--same", action="append", default=[], metavar="NAME", help="a value that must be as on the ticket"
    )
    grant.add_argument("--uses", type=count, required=True, metavar="N", help="how many further calls")
    grant.add_argument(
        "--for", type=duration, required=True, dest="seconds", metavar="TIME", help="such as 30m, 2h or 7d"
    )
    grant.add_argument("--rule", metavar="ID", help="which rule, if the ticket has several")
    label = review.add("label", "measure:label", "say whether an audited call's run kept a clause", "--json")
    label.add_argument("id", metavar="ID")
    label.add_argument("clause", metavar="CLAUSE", help="as a judge under [measures] cites it")
    label.add_argument("label", choices=("kept", "broken"), help="kept also if the clause does not apply")
    label.add_argument("--reason", metavar="TEXT", help="why; it is recorded")
    review.add("grants", "review:grants", "list grants", "--json")
    review.add("stats", "review:stats", "approval rates and times, by rule", "--json")
