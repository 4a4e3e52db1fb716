"""Finds the procedures that a run owes, and judges their steps."""
