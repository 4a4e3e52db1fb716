"""Load a policy folder, check it against the tools, and compile it."""
