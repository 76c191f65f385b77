"""Margin problems, which are all that a solver sees of a model and its data, and their bounds."""
