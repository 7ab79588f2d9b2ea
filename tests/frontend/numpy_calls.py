"""Draws calls of NumPy's functions that NumPy accepts, on odd shapes, NaN and empty input."""

import inspect
import operator

import numpy as np

from tests.frontend.oracle import in_numpy

INPUTS = {
    "v": np.array([2.5, -1, 0, 4]),
    "i": np.array([2, 0, 3, 1]),
    "m": np.array([[9, 1, 0, 2], [1, 7, 1, 0], [0, 1, 8, 3], [2, 0, 3, 6.0]]),
    "t": np.arange(24).reshape(2, 3, 4) % 5,
    "f": np.float32([[0.5, 3, -2, 1]]),
    "z": np.array([1 + 2j, 0, -1j, 3]),
    "b": np.array([True, False, True, True]),
    "u": np.uint8([200, 3, 0, 100]),
    "gaps": np.array([[1, np.nan, 3, np.inf], [np.nan, np.nan, 0, -2]]),
    "one": np.array([[2.0]]),
    "none": np.zeros(0),
    "no_rows": np.zeros((0, 4), int),
}
# NumPy wraps small integers, so there is nothing to compare with for those.
_ARRAYS = [
    *(name for name in INPUTS if name != "u"),
    *"vvimmt",
    "m.T[1:]",
    "v[::-2]",
    "v[0]",
    "[1, 2]",
]
_ANY = [*_ARRAYS, *"0 1 2 3 -1 0.5 (2,2) (1,0) [v,v] [b,~b] [m,m] float np.int32".split()]  # noqa: SIM905
_BY_NAME = {
    "axis axis1 axis2 axisa axisb axisc": "0 -1 1 None (0,1)",
    "axes": "(1,0) (-1,) 1",
    "bins": "3 [0,1,5] 'auto'",
    "bitorder": "'little'",
    "casting": "'unsafe' 'safe'",
    "device": "'cpu'",
    "dtype": "float complex np.float32 int",
    "indexing": "'ij'",
    "initial": "1 0",
    "kind": "'stable' 'sort' 'introselect'",
    "like": "v",
    "method": "'lower' 'hazen' 'inverted_cdf'",
    "mode": "'wrap' 'clip' 'same' 'full' 'edge' 'mean' 'linear_ramp' 'r' 'complete'",
    "n N M k deg source destination offset ddof decimals num ndim ind shift": "0 1 2 3 -1",
    "norm": "'ortho' 'forward'",
    "ord p": "1 2 np.inf 'fro' 'nuc' -1",
    "order": "'F' 'C' 'A' 'K'",
    "range": "(0,4) [(0,4),(0,9)]",
    "side": "'right'",
    "signature": "'dd->d' 'd->d'",
    "trim": "'f' 'b'",
    "where": "b True",
}
_VALUES = {name: values.split() for names, values in _BY_NAME.items() for name in names.split()}
_ATTEMPTS = 12
# With the last three, NumPy may give anything.
_NOT_DRAWN = ("out", "assume_unique", "overwrite_input", "sorted")


def parameters_of(name):
    """`name` is within `np`, or is a method, such as `.sum`."""
    real = getattr(INPUTS["m"], name[1:]) if name[0] == "." else operator.attrgetter(name)(np)
    try:
        return list(inspect.signature(real).parameters.values())
    except ValueError:
        return []


def _draw(choices, name, parameters):
    arguments = []
    for each in parameters:
        values = _VALUES.get(each.name, _ANY)
        if each.kind is each.VAR_POSITIONAL:
            arguments += choices.choices(values, k=choices.randint(0, 2))
        elif each.default is each.empty and each.kind is not each.VAR_KEYWORD:
            arguments.append(choices.choice(values))
    by_name = [
        p for p in parameters if p.default is not p.empty and p.kind is not p.POSITIONAL_ONLY
    ]
    by_name = [each for each in by_name if each.name not in _NOT_DRAWN]
    for each in choices.sample(by_name, min(len(by_name), choices.randint(0, 2))):
        is_flag = isinstance(each.default, bool) or each.name == "keepdims"
        values = _VALUES.get(each.name, ["True", "False"] if is_flag else _ANY)
        arguments.append(f"{each.name}={choices.choice(values)}")
    callee = choices.choice(_ARRAYS[:-1]) + name if name[0] == "." else f"np.{name}"
    return callee, arguments


def draw_call(choices, name):
    """A program whose results are the call's and then every input, with NumPy's. Or None."""
    parameters = parameters_of(name)
    for _ in range(_ATTEMPTS):
        callee, arguments = _draw(choices, name, parameters)
        call = f"{callee}({', '.join(arguments)})"
        has_where = any(each.startswith("where=") for each in arguments)
        if any(each.name == "out" for each in parameters) and (has_where or choices.random() < 0.2):
            plain = ", ".join(each for each in arguments if not each.startswith("where="))
            call = f"{call[:-1]}, out=np.ones_like({callee}({plain})))"
        program = (
            f"r = {call}\n"
            "r = [] if r is None else r if isinstance(r, (tuple, list)) else [r]\n"
            f"*r, {', '.join(INPUTS)}"
        )
        try:
            expected = in_numpy(program, INPUTS)
        except Exception:
            continue
        if all(each.dtype.kind in "biufc" for each in expected):
            return program, expected
    return None
