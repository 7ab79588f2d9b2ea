"""Which functions native code computes while `np.errstate` raises, and how it watches them.

It only notices that NumPy may have raised. The interpreter then does the step, and decides.
"""

from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.session import session
from tensorwire.ops.elementwise.watching import Watch

_NEVER_FLAGGED = """ceil conj copysign floor fmax fmin imag maximum minimum negative positive real
    round sign trunc"""
_NEVER_TINY = "abs add log log10 log2 sqrt subtract"
# These underflow only if their result is tiny. The others may also do so on the way to it.
_ARITHMETIC = "divide multiply reciprocal square"
_ELEMENTARY = "acos asin atan cos cosh exp exp2 expm1 log1p pow sin sinh tan tanh"
# The exponents for which `**` is another function.
POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}


class NotWatchedError(NotCompiledError):
    """NumPy may flag an error that the function's result does not show."""


def raised_kinds() -> frozenset[str]:
    return frozenset(kind for kind, mode in session().error_modes.items() if mode == "raise")


def watch_for(name: str, dtype: DType) -> Watch | None:
    """For a function with a result of this dtype. None if it needs none."""
    if not (kinds := raised_kinds()) or dtype.kind not in "fc" or name in _NEVER_FLAGGED.split():
        return None
    underflows = "under" in kinds and name not in _NEVER_TINY.split()
    watched = _ARITHMETIC if underflows else f"{_NEVER_TINY} {_ARITHMETIC} {_ELEMENTARY}"
    if name not in watched.split() or dtype not in (FLOAT32, FLOAT64):
        raise NotWatchedError(f"it computes `{name}` in {dtype.name} while errors are raised")
    passes_infinity = name in ("abs", "add", "divide", "multiply", "subtract")
    return Watch(passes_infinity=passes_infinity, underflows=underflows)
