"""X as a NumPy array."""
