"""Random numbers for programs: `numpy.random`, and Python's `random`.

Each generator wraps a real one of NumPy's, so the streams are NumPy's own. Only an eager run
draws, and a program that draws has no plan. `frontend/loops/draws/` draws from native code.
"""

# It defines Python's module.
from tensorwire.frontend.random import twister  # noqa: F401
from tensorwire.frontend.random.generators import (
    global_state,
    is_repeatable,
    real_generator,
    wrap_generator,
)
from tensorwire.frontend.random.modules import NUMPY_MODULES
from tensorwire.frontend.random.seeds import fresh_seed

__all__ = [
    "NUMPY_MODULES",
    "fresh_seed",
    "global_state",
    "is_repeatable",
    "real_generator",
    "wrap_generator",
]
