"""Tries a draft on a copy of the policy, loops a model against that, and moves an accepted draft in."""
