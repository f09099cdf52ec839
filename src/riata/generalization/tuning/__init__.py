"""Choosing lam, or a model, by held-out error."""
