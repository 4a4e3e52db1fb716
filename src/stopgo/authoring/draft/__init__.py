"""Proposes rules for clauses, and vets what anybody proposes. Nothing here runs a draft."""
