"""The members of `numpy.random`."""

from typing import Any

import numpy as np

from tensorwire.core.random_states import bits_of
from tensorwire.frontend.numpy.objects import Namespace
from tensorwire.frontend.python.values.objects import METHODS, Builtin, Method, NativeMethod

# These register their methods.
from tensorwire.frontend.random import distributions, samples, seeding  # noqa: F401
from tensorwire.frontend.random.generators import (
    CLASSES,
    GLOBAL_STATE,
    BitGenerator,
    RandomState,
    SeedSequence,
    wrap_generator,
)


def _set_bit_generator(bitgen: Any, /) -> None:
    GLOBAL_STATE.real.__init__(seeding.real_bits(bitgen))


_LEGACY: dict[str, Any] = {
    name: Method(method, GLOBAL_STATE)
    for name, method in METHODS[RandomState].items()
    if type(method) is NativeMethod and hasattr(np.random, name)
}
_LEGACY |= dict.fromkeys(("ranf", "sample"), _LEGACY["random_sample"])
_FUNCTIONS: dict[str, Any] = {
    "default_rng": seeding.default_rng,
    "get_bit_generator": lambda: wrap_generator(bits_of(GLOBAL_STATE.real)),
    "set_bit_generator": _set_bit_generator,
}
_INNER: dict[str, dict[str, Any]] = {
    "bit_generator": {"BitGenerator": BitGenerator, "SeedSequence": SeedSequence},
    # Libraries take the global generator from here.
    "mtrand": {"RandomState": RandomState, "_rand": GLOBAL_STATE, **_LEGACY},
}
NUMPY_MODULES: dict[str, dict[str, Any]] = {
    "numpy.random": {
        **CLASSES,
        **_LEGACY,
        **{name: Builtin(name, function) for name, function in _FUNCTIONS.items()},
        **{name: Namespace(f"numpy.random.{name}", each) for name, each in _INNER.items()},
        "BitGenerator": BitGenerator,
    },
    **{f"numpy.random.{name}": members for name, members in _INNER.items()},
}
