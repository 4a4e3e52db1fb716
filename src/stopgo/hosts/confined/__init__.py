"""Runs commands in the sandbox, and connects them to the gate outside it."""
