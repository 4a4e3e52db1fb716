"""Soft clauses are not enforced. They are asked for in a prompt, and measured on recorded runs."""
