"""From a handbook to a policy: clauses, their sorting, citations and coverage."""
