"""Looks at the processes that a server or an engine has started."""

import contextlib
from pathlib import Path


def children_of(pid):
    found = []
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            found += map(int, (thread / "children").read_text().split())
    return found


def helper_processes_of(pid):
    """They are the children of its fork server."""
    return [helper for child in children_of(pid) for helper in children_of(child)]


def state_of(pid):
    """As `ps` shows it: T is stopped, and Z has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"
