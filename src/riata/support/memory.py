"""How much memory there is to use."""

import os


def physical_memory() -> int:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return 16 * 10**9  # Windows does not say; this is a common laptop.
