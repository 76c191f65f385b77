"""From the named columns of a table to features and labels."""
