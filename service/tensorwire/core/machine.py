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


def _memory_limits(folder: Path) -> Iterator[str]:
    # Past `memory.high` nothing is killed, but the process is slowed to a crawl.
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        yield _read(folder / name)
    # In v1, the only trace of an ancestor's limit that a container can see, as on Amazon ECS.
    for line in _read(folder / "memory.stat").splitlines():
        name, _, value = line.partition(" ")
        if name == "hierarchical_memory_limit":
            yield value


def usable_memory(root: Path = _ROOT) -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for folder in _cgroup_folders(root, "memory"):
        limits += [int(limit) for limit in _memory_limits(folder) if limit.isdigit()]
    return min(limits)
