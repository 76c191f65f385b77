"""Text, linked pages and images. See docs/results/sequences.md."""
