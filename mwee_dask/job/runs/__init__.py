"""A job whose result is stored: submitting, resuming, predicting and its status."""
