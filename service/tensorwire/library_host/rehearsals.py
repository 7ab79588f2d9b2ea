"""Small calls that touch the pages which a program's calls of the same module will touch.

A new process faults on each page that it first runs or writes, which doubles the time of a small
fit. These calls have fixed data and draw nothing, so no result shows whether they were made.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

_X = np.linspace(1, 2, 8)
_MATRIX = np.eye(3) + _X[:3]

# Each is given its module.
_BY_MODULE: dict[str, list[Callable[[Any], Any]]] = {
    "numpy": [
        lambda m: m.sum(m.exp(-_X[1:]) * m.cos(_X[:-1]) ** 2 / m.sqrt(m.log(_X[1:]) + _X[0])),
        lambda m: m.linalg.solve(_MATRIX @ _MATRIX.T, m.sort(_X)[:3]),
    ],
    "scipy.integrate": [
        lambda m: m.solve_ivp(lambda _, y: -y, (0, 0.01), _X),
        lambda m: m.quad(np.exp, 0, 1),
    ],
    "scipy.interpolate": [lambda m: m.CubicSpline(_X, _X)(_X)],
    "scipy.linalg": [lambda m: m.solve(_MATRIX, m.expm(_MATRIX))],
    "scipy.optimize": [
        lambda m: m.curve_fit(lambda x, a, b: a * x + b, _X, _X * _X),
        lambda m: m.minimize(lambda x: x @ x, _X[:1]),
    ],
    "scipy.signal": [lambda m: m.filtfilt(*m.butter(1, 0.2), _X)],
    "scipy.sparse": [lambda m: m.csr_array(_MATRIX) @ _X[:3]],
    "scipy.stats": [lambda m: m.ttest_1samp(_X, 1)],
}


def _rehearse(call: Callable[[Any], Any], module: str) -> None:
    with contextlib.suppress(Exception):
        call(sys.modules[module])


def of_modules(modules: Iterable[str]) -> Iterator[Callable[[], None]]:
    """Of NumPy, and of those that have been imported."""
    for module in dict.fromkeys(["numpy", *modules]):
        for call in _BY_MODULE.get(module, ()):
            yield functools.partial(_rehearse, call, module)
