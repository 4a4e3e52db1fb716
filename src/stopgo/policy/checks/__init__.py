"""Checks that need the list of tools. A problem found here keeps the policy from loading."""
