"""The machinery that oracles are built from."""
