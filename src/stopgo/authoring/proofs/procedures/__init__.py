"""Finds procedures that can never be completed, and steps that the policy forbids."""
