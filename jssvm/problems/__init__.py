"""Margin problems: all that a solver sees of a model and its data, and the certificate."""
