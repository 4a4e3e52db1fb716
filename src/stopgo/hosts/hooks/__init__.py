"""Hooks for the coding hosts. Each host runs a call when its hook fails, so every failure is an explicit deny."""
