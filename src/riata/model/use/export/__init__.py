"""A model as SQL or as plain Python, to predict where Riata is not installed."""
