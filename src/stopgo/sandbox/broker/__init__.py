"""The only way out of the sandbox: an HTTP proxy that asks the gate about each request."""
