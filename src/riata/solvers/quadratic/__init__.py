"""A quadratic plus a penalty. `choice` decides among the methods."""
