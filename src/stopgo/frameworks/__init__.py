"""Adapters for agent frameworks. Each public module imports its own framework, and no other."""
