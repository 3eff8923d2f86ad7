"""Reproduces the experiments of the MWEE-S paper and the CASS poster, and writes docs/papers.md."""
