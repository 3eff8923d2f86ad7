"""The mathematics: arrays in, arrays out. Nothing here knows of Dask, zarr or click."""
