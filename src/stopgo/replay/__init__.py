"""Judge recorded runs, with no side effects."""
