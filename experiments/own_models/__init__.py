"""Models in plain Python, for `StructuredSVM`. See docs/own-structures.md."""
