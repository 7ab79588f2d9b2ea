"""The arguments that many of NumPy's functions share, and the cases that ours leave to NumPy."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import COMPLEX128, FLOAT64
from tensorwire.frontend.numpy.conversions import as_tensor, assignable
from tensorwire.frontend.numpy.indexing import as_out, write_out
from tensorwire.frontend.numpy.refusals import raises, wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor

Call = Callable[[Sequence[Any], Mapping[str, Any]], Any]
Parameters = Mapping[str, inspect.Parameter]

# Each concerns subclasses, or only lets NumPy take a short cut.
HINTS = ("hermitian", "like", "overwrite_input", "subok")
_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class NotTakenError(Exception):
    """One of our functions leaves this case to NumPy's own. It has changed nothing."""


def take_only_if(condition: object) -> None:
    if not condition:
        raise NotTakenError


@functools.cache
def numpys_parameters(name: str) -> Parameters:
    """Of a function such as `linalg.inv`. There are none if NumPy lacks it, or does not tell."""
    try:
        return inspect.signature(operator.attrgetter(name)(np)).parameters
    except (AttributeError, TypeError, ValueError):
        return {}


def plain_argument_count(name: str) -> int:
    """How many arguments a function or a method takes before one that is about memory."""
    parameters = numpys_parameters(name) or numpys_parameters(f"ndarray.{name}")
    names = [key for key, each in parameters.items() if each.kind in _BY_POSITION]
    return next(
        (at for at, key in enumerate(names) if key in ("out", "copy", "order")), sys.maxsize
    )


def check_device(device: Any) -> None:
    if device is not None and not (isinstance(device, str) and device == "cpu"):
        raise raises(ValueError, "The only device is 'cpu'.")


def _is_default(value: Any, parameter: inspect.Parameter) -> bool:
    return type(value) is type(parameter.default) and value == parameter.default


def simplified(
    parameters: Parameters, positional: Sequence[Any], named: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The same call, with what is required given by position, and of the rest only what matters."""
    positional, named = list(positional), dict(named)
    ordered = [each for each in parameters.values() if each.kind in _BY_POSITION]
    required = sum(
        each.default is each.empty or each.kind is each.POSITIONAL_ONLY for each in ordered
    )
    optional = {
        each.name: x for each, x in zip(ordered[required:], positional[required:], strict=False)
    }
    if len(positional) <= len(ordered) and not optional.keys() & named.keys():
        positional, named = positional[:required], optional | named
    while len(positional) < required and ordered[len(positional)].name in named:
        positional.append(named.pop(ordered[len(positional)].name))
    if "device" in parameters:
        check_device(named.pop("device", None))
    for key in named.keys() & parameters.keys():
        if key in HINTS or _is_default(named[key], parameters[key]):
            del named[key]
    return positional, named


def with_out(
    call: Call, parameters: Parameters, positional: Sequence[Any], named: Mapping[str, Any]
) -> Any:
    """Make a call that does not take `out`, and then write its result there."""
    named = dict(named)
    if "out" not in parameters or (out := named.pop("out", None)) is None:
        return call(positional, named)
    out = as_out(out[0] if isinstance(out, tuple) and len(out) == 1 else out)
    if {"a", "dtype"} <= parameters.keys() and out.dtype in (FLOAT64, COMPLEX128):
        # A reduction is computed in the precision of its `out`.
        named.setdefault("dtype", out.dtype)
    result: Tensor = as_tensor(call(positional, named))
    if result.shape != out.shape:
        raise wrong_shape(f"out has shape {list(out.shape)}, but the result {list(result.shape)}.")
    if "casting" in parameters:
        return write_out(out, result, str(named.get("casting", "same_kind")))
    return write_out(out, result if out.untyped else assignable(result, out.dtype))
