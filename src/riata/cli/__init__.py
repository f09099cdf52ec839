"""The `riata` command: a thin face on `riata.fit` and the model."""

from riata.cli.running import main

__all__ = ["main"]
