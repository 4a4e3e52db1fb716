"""Where the values in a call came from."""
