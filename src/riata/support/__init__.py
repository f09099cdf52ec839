"""Errors, compilation, threads and progress: what every other folder may use."""
