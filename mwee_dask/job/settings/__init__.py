"""What a job computes, and where it runs."""
