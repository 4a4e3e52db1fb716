"""The tables of format 1. `records` and `payloads` are the ledger; the rest change in the same transactions."""

LEDGER = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE records (
    n INTEGER PRIMARY KEY, run TEXT NOT NULL, seq INTEGER NOT NULL, kind TEXT NOT NULL,
    body BLOB NOT NULL, hash TEXT NOT NULL, UNIQUE (run, seq));
CREATE TABLE payloads (record INTEGER PRIMARY KEY, salt BLOB NOT NULL, data BLOB NOT NULL);
CREATE TABLE runs (
    run TEXT PRIMARY KEY, length INTEGER NOT NULL, head TEXT NOT NULL,
    calls INTEGER NOT NULL DEFAULT 0, denials INTEGER NOT NULL DEFAULT 0, hears_user INTEGER NOT NULL DEFAULT 0,
    permitted INTEGER NOT NULL DEFAULT 0, deferred INTEGER NOT NULL DEFAULT 0, denied INTEGER NOT NULL DEFAULT 0,
    last_call INTEGER, workspace TEXT);
CREATE TABLE calls (
    record INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run TEXT NOT NULL, principal TEXT NOT NULL,
    tool TEXT NOT NULL, verdict TEXT NOT NULL, at INTEGER, state TEXT NOT NULL, outcome_record INTEGER,
    ref TEXT, breach INTEGER NOT NULL DEFAULT 0);
CREATE INDEX calls_by_ref ON calls (ref, run, record) WHERE ref IS NOT NULL;
CREATE TABLE handoffs (call TEXT PRIMARY KEY, tool TEXT NOT NULL, key TEXT NOT NULL, until REAL NOT NULL);
CREATE INDEX calls_by_run ON calls (run, record);
CREATE TABLE hits (
    rule TEXT NOT NULL, hour INTEGER NOT NULL, effect TEXT NOT NULL, writer INTEGER NOT NULL, count INTEGER NOT NULL,
    PRIMARY KEY (rule, hour, effect, writer)) WITHOUT ROWID;
CREATE TABLE halts (scope TEXT NOT NULL, name TEXT NOT NULL, why TEXT NOT NULL, PRIMARY KEY (scope, name));
CREATE TABLE tokens (hash TEXT PRIMARY KEY, role TEXT NOT NULL, name TEXT NOT NULL);
"""

HISTORY = """
CREATE TABLE events (action TEXT NOT NULL, call INTEGER NOT NULL, PRIMARY KEY (action, call)) WITHOUT ROWID;
CREATE TABLE series (
    id INTEGER PRIMARY KEY, action TEXT NOT NULL, definition TEXT NOT NULL, UNIQUE (action, definition));
CREATE TABLE tallies (
    series INTEGER NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, call INTEGER NOT NULL,
    position INTEGER NOT NULL, amount INTEGER, succeeded INTEGER NOT NULL, proves INTEGER NOT NULL,
    PRIMARY KEY (series, key, at, call, position)) WITHOUT ROWID;
CREATE INDEX tallies_by_call ON tallies (call);
CREATE TABLE sums (
    series INTEGER NOT NULL, key TEXT NOT NULL, since INTEGER NOT NULL, count INTEGER NOT NULL, known INTEGER NOT NULL,
    high INTEGER NOT NULL, low INTEGER NOT NULL, successes INTEGER NOT NULL, PRIMARY KEY (series, key)) WITHOUT ROWID;
CREATE TABLE written (file TEXT NOT NULL, mark TEXT NOT NULL, PRIMARY KEY (file, mark)) WITHOUT ROWID;
CREATE TABLE carriers (file TEXT NOT NULL, run TEXT NOT NULL, upto INTEGER NOT NULL, PRIMARY KEY (file, run));
CREATE TABLE planted (key TEXT PRIMARY KEY, call TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE unstaged (
    workspace TEXT NOT NULL, since REAL NOT NULL, until REAL NOT NULL, PRIMARY KEY (workspace, since));
"""

REVIEW = """
CREATE TABLE tickets (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, state TEXT NOT NULL, call TEXT NOT NULL, run TEXT NOT NULL,
    principal TEXT NOT NULL, tool TEXT NOT NULL, stakes REAL NOT NULL, opened REAL NOT NULL, expires REAL,
    policy TEXT NOT NULL, record INTEGER NOT NULL, terms TEXT NOT NULL, request TEXT UNIQUE,
    approved INTEGER NOT NULL DEFAULT 0);
CREATE INDEX tickets_by_rank ON tickets (kind, state, stakes DESC, opened);
CREATE INDEX tickets_by_run ON tickets (run);
CREATE INDEX tickets_by_age ON tickets (kind, record);
CREATE INDEX tickets_by_expiry ON tickets (state, expires);
CREATE INDEX tickets_by_tool ON tickets (principal, tool) WHERE request IS NOT NULL;
CREATE TABLE ticket_rules (rule TEXT NOT NULL, ticket TEXT NOT NULL, PRIMARY KEY (rule, ticket));
CREATE TABLE ticket_groups (ticket TEXT NOT NULL, name TEXT NOT NULL, reviewed REAL, PRIMARY KEY (ticket, name));
CREATE INDEX ticket_groups_by_time ON ticket_groups (name, reviewed) WHERE reviewed IS NOT NULL;
CREATE TABLE votes (
    ticket TEXT NOT NULL, record INTEGER NOT NULL, reviewer TEXT NOT NULL, approves INTEGER NOT NULL,
    at REAL NOT NULL, seconds REAL NOT NULL, PRIMARY KEY (ticket, record));
CREATE TABLE grants (
    id TEXT PRIMARY KEY, ticket TEXT NOT NULL, rule TEXT NOT NULL, fingerprint TEXT NOT NULL,
    principal TEXT NOT NULL, uses INTEGER NOT NULL, uses_left INTEGER NOT NULL CHECK (uses_left >= 0),
    until REAL NOT NULL, revoked_by TEXT, record INTEGER NOT NULL);
CREATE INDEX grants_by_rule ON grants (principal, rule, until);
CREATE TABLE grant_signers (grant_id TEXT NOT NULL, reviewer TEXT NOT NULL, PRIMARY KEY (grant_id, reviewer));
CREATE TABLE deliveries (
    ticket TEXT NOT NULL, target TEXT NOT NULL, attempts INTEGER NOT NULL, due REAL, error TEXT,
    PRIMARY KEY (ticket, target));
"""

REVIEW_KINDS = "kind IN ('ticket', 'review', 'ticket-state', 'grant', 'grant-signed', 'grant-revoked')"

# A leaf has a dense position of its own, since the numbers of records may have gaps and arrive out of order.
RECEIPTS = f"""
CREATE TABLE leaves (position INTEGER PRIMARY KEY, run TEXT NOT NULL, seq INTEGER NOT NULL, UNIQUE (run, seq));
CREATE TABLE signed (run TEXT PRIMARY KEY, in_tree INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE nodes (
    height INTEGER NOT NULL, position INTEGER NOT NULL, hash TEXT NOT NULL,
    PRIMARY KEY (height, position)) WITHOUT ROWID;
CREATE TABLE checkpoints (size INTEGER PRIMARY KEY, root TEXT NOT NULL, published INTEGER NOT NULL);
CREATE INDEX checkpoints_published ON checkpoints (published, size);
CREATE INDEX records_of_review ON records (run, seq) WHERE {REVIEW_KINDS};
"""

STATEMENTS = (LEDGER + HISTORY + REVIEW + RECEIPTS).split(";")[:-1]
