"""Python's own operators on plain values, bounded so that no short text can make a vast one."""

import operator
from collections.abc import Callable
from typing import Any

from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.objects import Number, describe
from tensorwire.frontend.numpy.refusals import invalid_program, too_large
from tensorwire.frontend.numpy.session import session

# Enough for any float64, and for the factorials and powers that are divided to give one.
MAX_INTEGER_BITS = 4096
_LISTS = (list, tuple)


def _too_many_bits() -> TensorwireError:
    detail = f"An integer may have {MAX_INTEGER_BITS} bits; use floats for larger numbers."
    return too_large(detail, MAX_INTEGER_BITS)


def bounded(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        raise _too_many_bits()
    return value


def on_numbers(name: str, function: Callable[..., Any], *numbers: Any) -> Any:
    """Call one of Python's functions on numbers, and word its failures."""
    if len(numbers) == 2:
        _check_growth(function, *numbers)
    try:
        return bounded(function(*numbers))
    except ZeroDivisionError:
        detail = "Python refuses to divide a plain number by zero."
        raise TensorwireError("DIVISION_BY_ZERO", detail) from None
    except OverflowError:
        raise TensorwireError("NUMERIC_OVERFLOW", f"The result of {name} is too large.") from None
    except (TypeError, ValueError):
        kinds = " and ".join(map(describe, numbers[:3])) or "nothing"
        raise invalid_program(f"Python's {name} has no result for these values: {kinds}.") from None


def _check_growth(function: Callable[..., Any], left: Any, right: Any) -> None:
    if not (isinstance(left, int) and isinstance(right, int)):
        return
    if function is operator.pow and (abs(left).bit_length() - 1) * right > MAX_INTEGER_BITS:
        raise _too_many_bits()
    if function is operator.lshift and left and right > MAX_INTEGER_BITS:
        raise _too_many_bits()


def fold(symbol: str, function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """`left symbol right`, where neither is a tensor."""
    if isinstance(left, Number) and isinstance(right, Number):
        session().spend(sum(n.bit_length() for n in (left, right) if isinstance(n, int)) // 256)
        return on_numbers(symbol, function, left, right)
    for kind in _LISTS:
        if symbol == "+" and isinstance(left, kind) and isinstance(right, kind):
            session().spend((len(left) + len(right)) // 8)
            return kind((*left, *right))
    for items, count in ((left, right), (right, left)):
        if symbol == "*" and isinstance(items, _LISTS) and isinstance(count, int):
            session().spend(len(items) * max(count, 0) // 8)
            return items * (max(count, 0) if items else 0)
    raise invalid_program(
        f"Python has no `{symbol}` for {describe(left)} and {describe(right)}; "
        "np.array() makes a tensor of a list."
    )
