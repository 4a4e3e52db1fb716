"""Offline tools for whoever writes a policy. No live call can import them."""
