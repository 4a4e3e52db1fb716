"""Where a value came from: what a run has seen, under which labels, and how values are matched."""
