"""Whether a model will hold on new data: folds, tuning and held-out scores."""
