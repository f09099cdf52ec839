"""Rows in blocks: in memory, in files or on Dask."""
