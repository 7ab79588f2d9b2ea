"""The usual calls of `scipy.special`, as steps that fuse, can be planned and need no helper."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensorwire.frontend import libraries
from tensorwire.frontend.numpy.conversions import as_tensor
from tensorwire.frontend.numpy.promotion import in_c_order, step
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_result
from tensorwire.ops.elementwise.special import ALIASES, FUNCTIONS, Special, loop_dtype

# By the name that a program uses.
SERVED = {f"scipy.special.{name}": ALIASES.get(name, name) for name in (*FUNCTIONS, *ALIASES)}


def may_change_errors() -> bool:
    """Whether the program may tell SciPy to raise, which only its helper would know."""
    text = session().run.source.text
    return "errstate" in text or "seterr" in text


def _call(function: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    are_plain = all(type(each) in (Tensor, int, float) for each in args)
    if kwargs or not are_plain or may_change_errors():
        return NotImplemented
    operands = [*map(as_tensor, args)]
    if (dtype := loop_dtype(function, [each.dtype for each in operands])) is None:
        return NotImplemented
    (result,) = step(Special(function=function), *operands, dtype=dtype)
    return new_result(result, in_c_order(*operands))


for _name, _function in SERVED.items():
    libraries.override(_name, functools.partial(_call, _function))
