"""The whole story, offline."""
