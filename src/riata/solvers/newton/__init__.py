"""Any loss as a sequence of quadratic problems."""
