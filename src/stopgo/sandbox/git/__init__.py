"""Lets git work inside the sandbox, and keeps the command from what git would run outside."""
