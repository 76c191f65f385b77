"""The algorithms that the oracles are built from."""
