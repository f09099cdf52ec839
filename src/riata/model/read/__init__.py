"""Stage 1 of `fit`: from a file or frame to its usable rows and their statistics."""
