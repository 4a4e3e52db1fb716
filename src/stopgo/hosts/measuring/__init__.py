"""Scores recordings against a policy's measures."""
