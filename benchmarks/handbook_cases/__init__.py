"""Runs the HANDBOOK.md cases through a gateway. See handbook.py."""
