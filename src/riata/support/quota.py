"""The cores and memory that a container, or a job scheduler, allows through control groups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def core_quota(root: Path = Path("/")) -> float:
    """Processor time for each unit of time, or infinity."""
    quotas = [math.inf]
    for group in _groups(root, "cpu"):
        words = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # No limit is written as "max" or -1.
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


@cache
def memory_quota(root: Path = Path("/")) -> float:
    """Bytes, or infinity."""
    limits = (
        word
        for group in _groups(root, "memory")
        for word in _words(group, "memory.max", "memory.limit_in_bytes")
    )
    return min((int(word) for word in limits if word.isdigit()), default=math.inf)


def _groups(root: Path, resource: str) -> Iterator[Path]:
    """This process's group and those around it, each of which may set a limit."""
    for line in _words(root, "proc/self/cgroup"):
        resources, _, name = line.partition(":")[2].partition(":")
        # Version 2 has one tree, and names no resources; version 1 has a tree for each.
        if name and (not resources or resource in resources.split(",")):
            tree, own = root / "sys/fs/cgroup" / (resources and resource), Path(name.lstrip("/"))
            yield from (tree / group for group in (own, *own.parents))


def _words(folder: Path, *names: str) -> list[str]:
    """Of those files that exist."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return words
