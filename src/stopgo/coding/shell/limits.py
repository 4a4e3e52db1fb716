"""Limits on the work for one line. Past one, the rest of the line counts as an undetermined program."""

MAX_LENGTH = 1 << 20
MAX_NESTING = 32
MAX_TOKENS = 50_000
MAX_STEPS = 5_000
"""Commands, counting each turn of a loop and each state that the shell could be in."""
MAX_EXPANDED = 8 << 20
"""Characters that expansions give in all."""
MAX_WORDS = 20_000
MAX_ACTIONS = 900


class Unreadable(Exception):
    """The line is malformed, or past a limit. The message says which."""
