"""Python's builtins and `math`. On plain numbers and lists they keep Python's meaning."""

import ast
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensorwire.core.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    INTEGERS,
    DType,
    is_complex,
    is_float,
)
from tensorwire.frontend.numpy import operators
from tensorwire.frontend.numpy.arithmetic import as_mask, elementwise
from tensorwire.frontend.numpy.constants import on_numbers
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    as_integer,
    converted,
    items_of,
    iterate,
    length_of,
    row_of,
    truth,
)
from tensorwire.frontend.numpy.deferred import (
    in_python,
    is_plain,
    may_ask_type,
    plain_type,
    refused_where,
)
from tensorwire.frontend.numpy.library.elementwise import choose, round_to
from tensorwire.frontend.numpy.library.registry import MODULES, Family, call_checked
from tensorwire.frontend.numpy.library.shapes import squeeze
from tensorwire.frontend.numpy.objects import Function, describe
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, python_number

family = Family("Python's own")


@family.add("builtins.len")
def length(obj: Any, /) -> int:
    if isinstance(obj, Tensor) and obj.ndim:
        return obj.shape[0]
    if not isinstance(obj, SEQUENCES):
        raise invalid_program(f"Cannot take the length of {describe(obj)}.")
    return length_of(obj)


@family.add("builtins.range")
def count(*bounds: int) -> range:
    return on_numbers("range", range, *bounds)  # type: ignore[no-any-return]


@family.add("builtins.slice")
def make_slice(*bounds: Any) -> slice:
    return on_numbers("slice", slice, *bounds)  # type: ignore[no-any-return]


@family.add("builtins.tuple")
def make_tuple(iterable: Any = (), /) -> tuple[Any, ...]:
    return tuple(items_of(iterable))


@family.add("builtins.list")
def make_list(iterable: Any = (), /) -> list[Any]:
    return items_of(iterable)


@family.add("builtins.enumerate")
def numbered(iterable: Any, start: int = 0) -> Iterator[Any]:
    return (pair for pair in enumerate(iterate(iterable), start))


@family.add("builtins.zip")
def zipped(*iterables: Any, strict: bool = False) -> Iterator[Any]:
    def rows(columns: list[Iterator[Any]]) -> Iterator[Any]:
        try:
            yield from zip(*columns, strict=strict)
        except ValueError:
            raise invalid_program("zip's arguments have different lengths.") from None

    return rows([*map(iterate, iterables)])


@family.add("builtins.reversed")
def backwards(sequence: Any, /) -> Iterator[Any]:
    """Lazily, as Python does: a loop sees the changes that it makes."""
    if isinstance(sequence, SEQUENCES):
        return iterate(reversed(sequence))
    return (row_of(sequence, index) for index in reversed(range(length(sequence))))


@family.add("builtins.sorted")
def in_order(iterable: Any, /, *, reverse: bool = False) -> list[Any]:
    items = items_of(iterable)
    if not all(map(is_plain, items)):
        raise invalid_program("sorted takes plain numbers here; for a tensor, use np.sort.")
    # Python's sort asks only whether one item is less than another.
    key = functools.cmp_to_key(lambda a, b: -truth(operators.compare(ast.Lt, a, b)))
    return sorted(items, key=key, reverse=reverse)


def one_number(x: Tensor, dtype: DType) -> Any:
    if x.size != 1 or (is_complex(x.dtype) and dtype != COMPLEX128):
        raise invalid_program(f"Cannot make one real number of {describe(x)}; use .astype().")
    return python_number(converted(squeeze(x) if x.ndim else x, dtype).value)


def _add_conversion(kind: Callable[..., Any], dtype: DType) -> None:
    @family.add(f"builtins.{kind.__name__}")
    def convert(x: Any = 0, /) -> Any:
        if isinstance(x, Tensor) and not x.python_number:
            return one_number(x, dtype)
        session().spend(len(x) // 8 if isinstance(x, str) else 0)
        return in_python(kind.__name__, kind, x)

    MODULES["builtins"][kind.__name__].dtype = dtype


for _kind, _dtype in ((bool, BOOL), (int, INT64), (float, FLOAT64)):
    _add_conversion(_kind, _dtype)


def _complex(real: Any, imag: Any) -> complex:
    """Python's own warns of a complex part, from 3.14 on."""
    if isinstance(real, complex):
        rest = _complex(real.real, imag)
        return complex(rest.real, rest.imag + real.imag)
    if isinstance(imag, complex):
        return complex(real - imag.imag, imag.real)
    return complex(real, imag)


@family.add("builtins.complex")
def make_complex(real: Any = 0, imag: Any = 0) -> Any:
    if any(isinstance(part, Tensor) and part.ndim for part in (real, imag)):
        raise invalid_program("complex takes single numbers; for tensors, write a + 1j * b.")
    return in_python("complex", _complex, real, imag)


MODULES["builtins"]["complex"].dtype = COMPLEX128


@family.add("builtins.abs")
def magnitude(x: Any, /) -> Any:
    if isinstance(x, Tensor) and not x.python_number:
        return elementwise("abs", x)
    return in_python("abs", abs, x)


def _round_plain(number: Any, ndigits: int | None) -> Any:
    return round(number, ndigits and max(-999, min(ndigits, 999)))


@family.add("builtins.round")
def rounded(number: Any, ndigits: Any = None) -> Any:
    if ndigits is not None and not (is_plain(ndigits) and plain_type(ndigits) is int):
        ndigits = as_integer(ndigits, "round's ndigits")
    # Python rounds to decimals exactly, and NumPy does not.
    if is_plain(number) or not isinstance(number, Tensor):
        return in_python("round", _round_plain, number, ndigits)
    result = round_to(number, 0 if ndigits is None else as_integer(ndigits, "round's ndigits"))
    return one_number(result, INT64) if number.scalar and ndigits is None else result


@family.add("builtins.pow")
def power(base: Any, exp: Any) -> Any:
    return operators.binary(ast.Pow, base, exp)


@family.add("builtins.divmod")
def divided(x: Any, y: Any, /) -> tuple[Any, Any]:
    return operators.binary(ast.FloorDiv, x, y), operators.binary(ast.Mod, x, y)


def _total(iterable: Any, /, start: Any = 0) -> Any:
    return functools.reduce(functools.partial(operators.binary, ast.Add), iterate(iterable), start)


def _plain_winner(better: Tensor, item: Any, best: Any) -> Any:
    """It keeps its own type. If that cannot be asked, a constant is assumed not to win."""
    if plain_type(item) is not plain_type(best) and may_ask_type(better):
        return item if truth(better) else best
    likely = best if isinstance(best, Tensor) else item
    return in_python("max", _either, better, item, best, gives=plain_type(likely))


def _either(first_wins: bool, first: Any, second: Any) -> Any:
    return first if first_wins else second


def _extreme(beats: type[ast.cmpop], *given: Any) -> Any:
    if not (items := items_of(given[0]) if len(given) == 1 else list(given)):
        raise invalid_program("There are no items to choose from.")
    best = items[0]
    for item in items[1:]:
        better = operators.compare(beats, item, best)
        if not isinstance(better, Tensor):
            best = item if better else best
        elif better.ndim:
            raise invalid_program(
                "Python's max and min compare numbers; use np.maximum or np.minimum."
            )
        elif is_plain(item) and is_plain(best):
            best = _plain_winner(better, item, best)
        else:
            plain = all(not isinstance(x, Tensor) or x.untyped for x in (item, best))
            chosen = choose(better, item, best)
            best = python_number(chosen.value) if plain else chosen
    return best


def _test_each(op: str, iterable: Any, /) -> Any:
    """Without a branch, so that computed items serve too."""
    decisive, result, changes = op == "logical_or", None, 0
    for item in iterate(iterable):
        if result is not None and session().changes != changes:
            raise invalid_program(
                "Python would stop at the first item that decides, and what comes after it changes "
                "a list or an array. Make a list of the items first, or write a loop."
            )
        if isinstance(item, Tensor) and not item.ndim:
            result = as_mask(item) if result is None else elementwise(op, result, item)
            changes = session().changes
        elif truth(item) == decisive:
            return decisive
    return not decisive if result is None else python_number(result.value)


def _as_pythons(name: str, vector: Tensor, result: Tensor) -> Any:
    """NumPy's result for a vector, refused if the values make Python's another."""
    if name in ("any", "all"):
        return python_number(result.value)
    if name == "sum":
        # Python adds in the vector's own dtype.
        return converted(result, vector.dtype) if vector.dtype in INTEGERS else result
    if not is_float(vector.dtype):
        return result
    nans = [elementwise("isnan", each) for each in (result, row_of(vector, 0))]
    detail = f"Python's {name} and NumPy's differ on NaN; write np.{name} or np.nan{name}."
    return refused_where(elementwise("not_equal", *nans), result, "INVALID_PROGRAM", detail)


def _add_two_minded(name: str, pythons: Callable[..., Any]) -> None:
    """A name that both Python and NumPy have, which is refused where they would disagree."""

    def call(positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        first = positional[0] if positional else None
        for_numpy = bool(named.keys() & {"axis", "keepdims", "dtype"})
        rank = first.ndim if isinstance(first, Tensor) else 0
        if not (for_numpy or rank or (isinstance(first, Tensor) and len(positional) == 1)):
            return call_checked(name, pythons, positional, named)
        if not for_numpy and (len(positional) > 1 or named or rank > 1):
            pairwise = f", or np.{name}imum(x, y) for pairs" if name in ("max", "min") else ""
            raise invalid_program(
                f"Python's {name} and NumPy's would disagree here. Write np.{name}(x) for all "
                f"elements, {name}(x, axis=0) along an axis{pairwise}."
            )
        result = MODULES["numpy"][name].call(positional, named)
        return result if for_numpy or not rank else _as_pythons(name, positional[0], result)

    family.functions.append((pythons, [f"builtins.{name}"]))
    MODULES["builtins"][name] = Function(name, call)


def _largest(*items: Any) -> Any:
    return _extreme(ast.Gt, *items)


def _least(*items: Any) -> Any:
    return _extreme(ast.Lt, *items)


def _any(iterable: Any, /) -> Any:
    return _test_each("logical_or", iterable)


def _all(iterable: Any, /) -> Any:
    return _test_each("logical_and", iterable)


for _name, _pythons in (
    ("sum", _total),
    ("max", _largest),
    ("min", _least),
    ("any", _any),
    ("all", _all),
):
    _add_two_minded(_name, _pythons)
