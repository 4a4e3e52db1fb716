"""Finds calls by what they named, through an index that is filled after they are recorded."""
