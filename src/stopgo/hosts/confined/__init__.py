"""Confined commands: what leads from inside the fence to the gate."""
