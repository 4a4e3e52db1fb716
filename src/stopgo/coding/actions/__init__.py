"""The built-in actions, and how a path or a URL becomes one. `shell` and `calls` both build on this."""
