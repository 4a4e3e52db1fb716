"""Measures soft clauses, which no rule enforces: puts them in a prompt, and scores recorded runs against them."""
