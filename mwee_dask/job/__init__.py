"""Settings, the plan, and the stages as Dask tasks. Nothing here writes to the terminal."""
