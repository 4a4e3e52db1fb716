"""What routes are written with: actions, the World, and helpers that refuse to guess."""
