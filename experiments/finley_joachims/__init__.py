"""Finley and Joachims on loopy MRFs: multi-label data. See docs/results/multilabel.md."""
