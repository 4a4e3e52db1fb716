"""The rules as formulas, so that a solver can speak for every call at once."""
