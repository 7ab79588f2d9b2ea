"""`math` and `cmath`."""

import ast
import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.library.arithmetic import by_special, offering
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.arithmetic import LARGE, bounded, check_bits
from tensorwire.frontend.python.values.iteration import as_tuple, polled
from tensorwire.frontend.python.values.objects import NUMBERS
from tensorwire.frontend.python.values.operators import binary

_BOTH = (
    "acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan log log10 sin sinh sqrt "
    "tan tanh"
)
_REAL = """atan2 cbrt copysign degrees erf erfc exp2 expm1 fabs fma fmod frexp gamma hypot ldexp
    lgamma log1p log2 modf nextafter pow radians remainder ulp"""
_KEYWORDS = ("rel_tol", "abs_tol", "steps", "start")
# `math.comb` cannot be interrupted, so a long product is taken this many factors at a time.
_FACTORS_AT_ONCE = 256


def _quick(name: str, native: Callable[..., Any]) -> Callable[..., Any]:
    """A function that takes a constant time."""
    general = offering(name, lambda *args, **kwargs: native(*args, **kwargs), *_KEYWORDS)

    def compute(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and type(args[0]) in NUMBERS and not kwargs:
            return native(args[0])
        return general(*args, **kwargs)

    return compute


def _permutations(n: Any, k: Any = None, /) -> int:
    n = operator.index(n)
    k = n if k is None else operator.index(k)
    if 0 < k <= n:
        check_bits(k)
        # The factors' geometric mean is at least n / e.
        check_bits(k * (math.log2(n) - math.log2(math.e)))
    return bounded(math.perm(n, k))  # type: ignore[no-any-return]


def _factorial(n: Any, /) -> int:
    return math.factorial(n) if operator.index(n) < 0 else _permutations(n)


def _combinations(n: Any, k: Any, /) -> int:
    n, k = operator.index(n), operator.index(k)
    if (fewer := min(k, n - k)) > 0:
        check_bits(fewer)
        # No fewer than (n / k) ** k, and no more than (e * n / k) ** k.
        check_bits(fewer * (math.log2(n) - math.log2(fewer) + 1))
    if fewer <= _FACTORS_AT_ONCE:
        return bounded(math.comb(n, k))  # type: ignore[no-any-return]
    count = 1
    for done in range(0, fewer, _FACTORS_AT_ONCE):
        more = min(_FACTORS_AT_ONCE, fewer - done)
        count = bounded(count * math.perm(n - done, more) // math.perm(done + more, more))
    return count


def _on_integers(native: Callable[..., int], *numbers: Any) -> int:
    numbers = tuple(map(operator.index, numbers))
    if not all(-LARGE < each < LARGE for each in numbers):
        current().refuel()
    return bounded(native(*numbers))  # type: ignore[no-any-return]


def _folded(native: Callable[..., int]) -> Callable[..., int]:
    step = functools.partial(_on_integers, native)
    return lambda *numbers: functools.reduce(step, polled(numbers), native())


def _product(iterable: Any, /, *, start: Any = 1) -> Any:
    return functools.reduce(functools.partial(binary, ast.Mult), polled(iterable), start)


def _sum_of_products(left: Any, right: Any, /) -> Any:
    left, right = as_tuple(left), as_tuple(right)
    if {float}.issuperset(map(type, polled(left + right))) and hasattr(math, "sumprod"):
        return math.sumprod(polled(left), polled(right))
    total = 0
    for pair in zip(polled(left), right, strict=True):
        total = binary(ast.Add, total, binary(ast.Mult, *pair))
    return total


def _distance(p: Any, q: Any, /) -> float:
    return math.dist(as_tuple(p), as_tuple(q))


def _natives(module: Any, names: str) -> dict[str, Any]:
    return {
        name: _quick(f"{module.__name__}.{name}", getattr(module, name))
        for name in names.split()
        if hasattr(module, name)
    }


def _constants(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


_GUARDED: dict[str, Callable[..., Any]] = {
    "ceil": by_special("__ceil__", math.ceil),
    "floor": by_special("__floor__", math.floor),
    "trunc": by_special("__trunc__", math.trunc),
    "comb": _combinations,
    "perm": _permutations,
    "factorial": _factorial,
    "gcd": _folded(math.gcd),
    "lcm": _folded(math.lcm),
    "isqrt": lambda number, /: _on_integers(math.isqrt, number),
    "dist": _distance,
    "fsum": lambda iterable, /: math.fsum(polled(iterable)),
    "prod": _product,
    "sumprod": _sum_of_products,
}

define_module(
    "math",
    **_natives(math, f"{_BOTH} {_REAL} isclose"),
    **_constants(math, "e inf nan pi tau"),
    **{
        name: offering(f"math.{name}", function, "start", takes_items=True)
        for name, function in _GUARDED.items()
    },
)
define_module(
    "cmath",
    **_natives(cmath, f"{_BOTH} isclose phase polar rect"),
    **_constants(cmath, "e inf infj nan nanj pi tau"),
)
