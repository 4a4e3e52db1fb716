"""A policy that extends others: merging their settings, rules and locks."""
