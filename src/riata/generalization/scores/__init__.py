"""What held-out predictions say of a model."""
