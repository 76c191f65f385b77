"""From the named columns of a CSV or ARFF file to features and labels."""
