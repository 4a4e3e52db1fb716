"""Proposes rules for a handbook's clauses, and checks a draft before a person accepts it."""
