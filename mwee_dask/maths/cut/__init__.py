"""From coefficients to labels. Start at `cuts`, then read `decision` and `ensemble`."""
