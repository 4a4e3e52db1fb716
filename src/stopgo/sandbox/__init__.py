"""Confinement, the broker that is its only way out, and staged writes."""
