"""What users' labels mean. The readers need it, so it imports neither JAX nor scikit-learn."""
