"""The CPUs and memory that this process may really use. `os.cpu_count` ignores containers."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/")


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroups, v1 or v2, and their ancestors: any of them may set a limit."""
    mount = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for folder in (own, *own.parents):
                yield mount / (controller if controllers else "") / folder


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def usable_cpus(root: Path = _ROOT) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    for folder in _cgroup_folders(root, "cpu"):
        quota, period = _read(folder / "cpu.max").split() or (
            _read(folder / "cpu.cfs_quota_us"),
            _read(folder / "cpu.cfs_period_us"),
        )
        if quota.isdigit():
            cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus


def usable_memory(root: Path = _ROOT) -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for folder in _cgroup_folders(root, "memory"):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            memory = min(memory, int(limit))
    return memory
