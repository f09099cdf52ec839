"""Coordinate descent with momentum, for sixteen lams at once in single precision."""
