"""How a policy has changed: its rules by proof, the rest by reading, and recorded runs by replay."""
