"""Connects a handbook to a policy: its clauses, their sorting, citations and coverage."""
