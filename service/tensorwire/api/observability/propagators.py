"""Loads those of `OTEL_PROPAGATORS` that are installed. Import this before FastAPI.

FastAPI imports `opentelemetry.propagate`, whose own import fails on a name that is not installed,
and a whole cluster may be given the names that its other services use.
"""

import importlib
import os
from importlib.metadata import entry_points

_VARIABLE = "OTEL_PROPAGATORS"


def _load() -> list[str]:
    """Returns the names that were left out. If that is all of them, the default applies."""
    if not (given := os.environ.get(_VARIABLE)):
        return []
    known = {"none", *entry_points(group="opentelemetry_propagator").names}
    names = given.lower().replace(",", " ").split()
    os.environ[_VARIABLE] = ",".join(name for name in names if name in known)
    try:
        importlib.import_module("opentelemetry.propagate")
    finally:
        os.environ[_VARIABLE] = given
    return [name for name in names if name not in known]


MISSING_PROPAGATORS = _load()
