"""The automatic model: smooth curves and a few pairs, where they clearly beat a line."""
