"""Stage 3 of `fit`: from prepared data to the chosen model, fitted."""
