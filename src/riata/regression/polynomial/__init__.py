"""`polyfit`, and the extra precision that it needs."""
