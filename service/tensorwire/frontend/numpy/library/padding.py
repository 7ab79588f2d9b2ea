"""`np.pad`."""

import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL
from tensorwire.core.shapes import resolve_axis
from tensorwire.frontend import libraries
from tensorwire.frontend.numpy.boundary import inward
from tensorwire.frontend.numpy.conversions import (
    as_integer,
    as_integers,
    as_operand,
    as_real,
    as_tensor,
    assignable,
    converted,
    items_of,
    typed,
)
from tensorwire.frontend.numpy.deferred import is_plain
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.in_process import call_quickly
from tensorwire.frontend.numpy.library.joining import family
from tensorwire.frontend.numpy.promotion import compute, is_text_tensor, result_type
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor

_PADDING_VALUES = {"constant_values", "end_values"}


def _pairs(given: Any, rank: int) -> list[list[int]]:
    """Before and after, from one number, one pair, or a number or a pair for each axis."""
    if isinstance(given, dict):
        by_axis = {resolve_axis(as_integer(key, "An axis"), rank): x for key, x in given.items()}
        widths = [as_integers(inward(by_axis.get(axis, 0)), "A width") for axis in range(rank)]
        given = [pair * 2 if len(pair) == 1 else pair for pair in widths]
    rows = items_of(given) if as_tensor(given).ndim > 1 else [given]
    table = [as_integers(row, "pad's pad_width") for row in rows]
    if not table or len(table) not in (1, rank) or len(table[0]) not in (1, 2):
        raise invalid_program("pad's pad_width is a number, a pair, or a pair for each axis.")
    return list(np.broadcast_to(np.array(table, object), (rank, 2)).T.tolist())


@family.add("pad")
def pad(array: Tensor, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if not isinstance(mode, str):
        raise NotTakenError
    (before, after), mode = _pairs(pad_width, array.ndim), mode.replace("empty", "constant")
    if not options and mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
        return compute("pad", array, before=before, after=after, mode=mode)
    given = [as_operand(options[key]) for key in options.keys() & _PADDING_VALUES]
    has_fractions = array.untyped and array.dtype != BOOL and given
    source = converted(array, result_type([array, *given])) if has_fractions else typed(array)
    if is_text_tensor(source):
        source = converted(source, result_type([source, *given]))
    elif mode == "constant" and options.keys() == {"constant_values"}:
        value = given[0]
        if not isinstance(value, complex) and (is_plain(value) or _is_one_known_real(value)):
            value = as_real(value, "pad's constant_values")
            return compute("pad", source, before=before, after=after, value=value)
    options |= {
        key: assignable(options[key], source.dtype) for key in options.keys() & _PADDING_VALUES
    }
    widths = [*zip(before, after, strict=True)]
    # With the first two, NumPy may warn, or wrap.
    if (
        options.keys() & {"stat_length", "reflect_type"}
        or not array.ndim
        or min((*before, *after), default=0) < 0
    ):
        return libraries.call("numpy.pad", (source, widths, mode), options)
    size = math.prod(max(n + sum(pair), 1) for n, pair in zip(source.shape, widths, strict=True))
    return call_quickly("pad", size, source, as_tensor(widths), mode, **options)


def _is_one_known_real(value: Any) -> bool:
    return not value.ndim and value.dtype.kind != "c" and value.is_readable
