"""Likelihoods on tables so tall that each pass over the rows counts."""
