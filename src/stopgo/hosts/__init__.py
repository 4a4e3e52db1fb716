"""Hosts translate between an agent and the gate. They never decide."""
