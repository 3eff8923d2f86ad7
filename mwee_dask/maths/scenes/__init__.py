"""What the grid of a cube adds to the spectra of its pixels."""
