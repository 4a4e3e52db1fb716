"""The sandbox that confines a command, the broker that is its only way to the network, and staged writes."""
