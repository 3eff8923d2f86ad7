"""From a user's rows to the solver's. Start at `preparation`."""
