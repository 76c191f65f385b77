"""Structures of a user's own, written in JAX with `jssvm.structure`."""
