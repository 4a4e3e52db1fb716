"""Turns a tool's call into the built-in actions: for the hosts' own tools, the broker and unmapped tools."""
