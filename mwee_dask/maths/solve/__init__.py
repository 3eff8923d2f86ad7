"""The subproblems (22). Start at `solver`."""
