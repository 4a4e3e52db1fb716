"""Keeps a run within its scope. Only a run that has one imports this package."""
