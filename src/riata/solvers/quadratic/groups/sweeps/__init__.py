"""Sweeps whose coordinates are whole groups."""
