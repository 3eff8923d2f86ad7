"""Where tasks run: threads, local processes, SLURM or a running Dask cluster."""
