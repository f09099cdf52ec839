"""Following the solution as lam falls."""
