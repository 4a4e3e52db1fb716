"""The durable record: hash-linked calls and outcomes, and the history that ceilings are counted from."""
