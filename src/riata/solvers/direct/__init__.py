"""Least squares and ridge, by factoring. `choice` decides how."""
