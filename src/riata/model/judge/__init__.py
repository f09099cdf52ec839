"""Stage 4 of `fit`: from the chosen model to its record, with held-out error and verdict."""
