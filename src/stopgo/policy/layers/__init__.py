"""A policy that extends others: finding its bases, and merging their settings, rules and locks."""
