"""From coefficients to labels. Start at `cuts`."""
