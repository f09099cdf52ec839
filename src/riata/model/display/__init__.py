"""Stage 5 of `fit`: from a record to a summary or a report."""
