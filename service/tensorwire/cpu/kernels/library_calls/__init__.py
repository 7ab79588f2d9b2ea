"""The functions that `Job.call_library` may run, and the helper processes' own side of that.

Such a function takes arrays, which it may only read, and JSON's values. It returns a tuple of
arrays. Its module should import neither numba nor pydantic, which a helper would have to load.
"""

from collections.abc import Callable

from tensorwire.core.arrays import Array

_DRIVERS = "tensorwire.cpu.kernels.linalg.decompositions.drivers"
ALLOWED = frozenset(
    {
        f"{_DRIVERS}:gesdd",
        f"{_DRIVERS}:syevd",
        f"{_DRIVERS}:geev",
        "tensorwire.cpu.kernels.pocketfft:transform",
        "tensorwire.cpu.kernels.library_calls.draws:draw",
        "tensorwire.cpu.kernels.ordering.byte_strings:order_as_strings",
    }
)
# What a helper process takes beyond its function's arrays: its own pages, and BLAS's buffer.
PROCESS_BYTES = 16 << 20


def name_of(function: Callable[..., tuple[Array, ...]]) -> str:
    return f"{function.__module__}:{function.__name__}"
