"""For study: textbook descent, known distributions, bounds and example tables."""
