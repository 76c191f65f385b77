"""Taskar, Guestrin and Koller on max-margin Markov networks. See docs/results/sequences.md."""
