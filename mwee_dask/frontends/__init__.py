"""What users call: the command line, the estimator and the report."""
