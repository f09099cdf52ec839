"""What a fitted model does next: explain, evaluate, refit, export and invert."""
