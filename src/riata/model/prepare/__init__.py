"""Stage 2 of `fit`: from those rows to predictors, a target and folds."""
