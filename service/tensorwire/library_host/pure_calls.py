"""The functions and methods that a pure callback may use. None changes anything or draws.

One for which a program has rules of its own is here only if `pure_functions.py` checks them.
"""

import math

import numpy as np

# With the most arguments that each may be given by position, since the next may be `out`.
_NUMPY_BY_ARGUMENTS = {
    1: "copy nan_to_num ones_like zeros_like",
    2: """
        all amax amin angle any append argmax argmin argsort array asarray atleast_1d atleast_2d
        column_stack concatenate cross cumprod cumsum diag diff dot eye flip full full_like hstack
        identity imag inner linalg.inv linalg.norm linalg.solve
        max mean median min nanmean nansum ndim ones outer polyval
        prod ravel real repeat reshape roll round shape sinc size sort squeeze stack std sum tile
        trace transpose var vdot vstack zeros fft.fft fft.ifft fft.irfft fft.rfft
    """,
    3: "arange clip interp linspace where",
}
NUMPY = {
    f"numpy.{name}": most for most, names in _NUMPY_BY_ARGUMENTS.items() for name in names.split()
}
# An element that was never set is zero here.
RENAMED = {"numpy.empty": "numpy.zeros", "numpy.empty_like": "numpy.zeros_like"}
# Their results share no memory with their arguments. Nor do those of ufuncs.
_CREATING = "array copy eye full full_like identity linspace ones ones_like zeros zeros_like"
CREATING = frozenset(f"numpy.{name}" for name in _CREATING.split())
# These may give integers, on which they do no arithmetic.
_MOVING = """
    append arange argmax argmin argsort array asarray atleast_1d column_stack concatenate copy flip
    flatten hstack max maximum min minimum ravel repeat reshape roll sort squeeze stack tile
    transpose vstack where
"""
MOVING = frozenset(_MOVING.split())
_METHODS_BY_ARGUMENTS = {
    0: "conj conjugate copy flatten item ravel toarray tolist",
    1: "all any argmax argmin cumsum dot get matvec max mean min prod solve squeeze std sum var",
    2: "clip ev",
    # Those of distributions have no `out`.
    8: "cdf isf logcdf logpdf logpmf logsf pdf pmf ppf reshape sf transpose",
}
METHODS = {name: most for most, names in _METHODS_BY_ARGUMENTS.items() for name in names.split()}
ATTRIBUTES = frozenset(["T", "dtype", "imag", "ndim", "real", "shape", "size"])
KEYWORDS = frozenset(
    ["axis", "ddof", "df", "dtype", "endpoint", "keepdims", "loc", "ord", "scale", "mean", "cov"]
)
BUILTINS = {
    each.__name__: each
    for each in (abs, all, any, bool, complex, enumerate, float, int, len, list, max, min)
} | {each.__name__: each for each in (pow, range, reversed, round, sum, tuple, zip)}
_MATH = """
    acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh degrees erf erfc exp expm1 fabs
    factorial floor fmod gamma hypot isfinite isinf isnan lgamma log log10 log1p log2 pow radians
    sin sinh sqrt tan tanh
"""
MATH = {name: getattr(math, name) for name in _MATH.split()}
# Objects from here compute when they are called, as splines and polynomials do.
CALLED_OBJECTS = ("numpy.polynomial", "scipy.integrate", "scipy.interpolate", "scipy.stats._kde")
_NOT_ELEMENTWISE = ("scipy.special.errstate", "scipy.special.geterr", "scipy.special.seterr")
# The helper checks a ufunc's own count.
_MOST_OPERANDS = 6


def is_ufunc(name: str) -> bool:
    return isinstance(getattr(np, name.removeprefix("numpy."), None), np.ufunc)


def most_arguments(name: str) -> int:
    """Negative for a function that may not be used at all."""
    if is_ufunc(name) or (name.startswith("scipy.special.") and name not in _NOT_ELEMENTWISE):
        return _MOST_OPERANDS
    module, *members = name.removeprefix("scipy.").split(".")
    # Such as `scipy.stats.norm.pdf`.
    is_of_distribution = module == "stats" and len(members) == 2
    return METHODS.get(members[1], -1) if is_of_distribution else NUMPY.get(name, -1)
