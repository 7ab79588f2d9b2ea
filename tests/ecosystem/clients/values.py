"""From a case's values to a driver's, and whether a driver's outcome is the case's."""

import base64
import functools
import math
import operator

import numpy as np

from tensorwire.core.dtypes import parse_dtype


def _is_tensor(value):
    return (
        isinstance(value, dict)
        and value.keys() >= {"dtype", "shape"}
        and value["dtype"] != "string"
    )


def _array(tensor):
    dtype = parse_dtype(tensor["dtype"])
    if "data" not in tensor:
        return np.arange(math.prod(tensor["shape"])).astype(dtype)
    read = complex if dtype.kind == "c" else float
    return np.array([read(x) if isinstance(x, str) else x for x in tensor["data"]], dtype)


def for_driver(value, results, folder):
    if isinstance(value, str) and value.startswith("$"):
        return functools.reduce(operator.getitem, value[1:].split("."), results)
    if isinstance(value, list):
        return [for_driver(item, results, folder) for item in value]
    if not isinstance(value, dict):
        return value
    if _is_tensor(value):
        text = base64.b64encode(_array(value).tobytes()).decode()
        return {"dtype": value["dtype"], "shape": value["shape"], "base64": text}
    if value.keys() == {"file"}:
        return {"file": str(folder / value["file"])}
    return {name: for_driver(item, results, folder) for name, item in value.items()}


def _check_elements(got, expected, where):
    wanted = _array(expected)
    # Drivers widen 16-bit floats as their users would.
    if expected["dtype"].endswith("float16"):
        wanted = wanted.astype(np.float32)
    elements = np.frombuffer(base64.b64decode(got["base64"]), wanted.dtype)
    np.testing.assert_array_equal(elements, wanted, err_msg=where, strict=True)
    if wanted.dtype.kind == "f":
        assert (np.signbit(elements) == np.signbit(wanted))[wanted == 0].all(), where


def check(got, expected, results, where="it"):
    """An object may have further fields, unless it lists tensors. Null is any empty value."""
    if isinstance(expected, str) and expected.startswith("$"):
        assert got == for_driver(expected, results, None), where
    elif expected is None:
        assert not got, f"{where} is {got}"
    elif isinstance(expected, dict):
        if where.endswith(".tensors"):
            assert got.keys() == expected.keys(), where
        if _is_tensor(expected) and ("data" in expected or "base64" in got):
            _check_elements(got, expected, where)
            expected = {key: expected[key] for key in ("dtype", "shape")}
        for name, part in expected.items():
            check(got.get(name), part, results, f"{where}.{name}")
    elif isinstance(expected, list):
        assert len(got) == len(expected), f"{where} is {got}"
        for index, (item, part) in enumerate(zip(got, expected, strict=True)):
            check(item, part, results, f"{where}[{index}]")
    else:
        assert got == expected, f"{where} is {got!r}"
