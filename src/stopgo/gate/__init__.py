"""The gate: the one path that every call takes, whichever host brings it.

The invariant is that no call runs without a `Permit`, and no `Permit` exists before its verdict is on disk.

Read `evaluation.py` first. It holds that path from top to bottom, in numbered steps. It is part of the trusted core:
the files that must be right for the invariant to hold. The contract "The trusted core" in pyproject.toml lists them,
and docs/architecture.md says what each does. The rest of this package gets facts and records what follows a call.
"""
