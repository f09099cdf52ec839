"""X as a SciPy sparse matrix."""
