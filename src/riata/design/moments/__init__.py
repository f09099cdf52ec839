"""Means and covariances that merge across blocks of rows."""

# Accumulators that 0.1.0 pickled name `riata.design.moments.Moments`.
from riata.design.moments.moments import Moments

__all__ = ["Moments"]
