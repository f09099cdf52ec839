"""The algorithms, one to a file. `choice` and `direct` decide among them."""
