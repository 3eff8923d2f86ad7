"""How a job is divided, and what that takes, worked out before any of it is done."""
