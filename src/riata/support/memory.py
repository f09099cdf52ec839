"""How much memory there is to use."""

import os

from riata.support.quota import memory_quota


def physical_memory() -> int:
    """The machine's, or a container's share of it."""
    if hasattr(os, "sysconf"):
        return int(min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), memory_quota()))
    return 16 * 10**9  # Windows does not say; this is a common laptop.
