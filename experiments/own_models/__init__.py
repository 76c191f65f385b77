"""Models in plain Python, for `StructuredSVM`. See docs/guide/own-structures.md."""
