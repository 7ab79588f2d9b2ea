"""Tunes the garbage collector, for a process that Tensorwire owns."""

import gc

_USUAL_THRESHOLD = gc.get_threshold()[0]


def wait_for_imports() -> None:
    """They make nearly half a million objects, and no garbage to speak of."""
    gc.set_threshold(1_000_000)


def collect_rarely() -> None:
    """For a start, after its imports. numba makes millions of objects, and few are garbage."""
    gc.freeze()
    gc.set_threshold(50_000)


def settle() -> None:
    """Ends a start. All that exists now stays, so later collections need not walk it."""
    gc.set_threshold(_USUAL_THRESHOLD)
    gc.collect()
    gc.freeze()
