"""The parts of `fit`: building the problem, choosing what is left open, and solving."""
