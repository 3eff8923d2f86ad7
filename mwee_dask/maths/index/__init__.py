"""An index that finds, among all atoms, the few that are worth opening to each sample."""
