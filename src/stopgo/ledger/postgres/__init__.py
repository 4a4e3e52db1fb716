"""The ledger in PostgreSQL, for several machines. Imported only when a URL is the state."""
