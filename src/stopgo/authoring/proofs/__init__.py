"""Translates the rules into formulas, so that an SMT solver can answer a question about all calls at once."""
