"""Tunes the garbage collector, for a process that Tensorwire owns."""

import gc

_USUAL_THRESHOLD = gc.get_threshold()[0]


def collect_rarely() -> None:
    """For a start. Imports and numba make millions of objects, and few of them are garbage."""
    gc.freeze()
    gc.set_threshold(50_000)


def settle() -> None:
    """Ends a start. All that exists now stays, so later collections need not walk it."""
    gc.set_threshold(_USUAL_THRESHOLD)
    gc.collect()
    gc.freeze()
