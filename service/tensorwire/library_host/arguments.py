"""Keeps a call's arguments from reaching files, other processes, or memory beyond their arrays."""

import contextlib
import inspect
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorwire.library_host.access import (
    RefusalError,
    is_of_library,
    may_be_called,
    not_here,
)

# No function takes `workers` among its first two.
_FIRST_PLACE_OF_WORKERS = 2
# These take a function that maps, for which more than one worker means a pool of processes.
_MAPPING_PACKAGES = ("scipy.optimize", "scipy.integrate", "scipy.stats._mgc")
_THREADING_PACKAGES = ("scipy.fft", "scipy.spatial", "scipy.stats._qmc", "scipy.interpolate")
# In bytes, a longer one would wrap around.
_LONGEST_WINDOW = 1 << 56
_QHULL_CLASSES = ("ConvexHull", "Delaunay", "HalfspaceIntersection", "Voronoi")
# Those that steer the geometry. Others, such as `TO`, name files.
_QHULL_OPTIONS = re.compile(r"(\s*[QACEW][A-Za-z]{0,2}[-+.:\de]*(?=\s|$)|\s*(Pp|i|Fa|FA)\b)*\s*")
# SciPy passes any other option to HiGHS as it is.
_HIGHS_OPTION_OF_FILES = re.compile("file|write|read|thread|parallel")
_HIGHS_FUNCTIONS = ("linprog", "milp")
_DISTRIBUTION_CLASSES = ("rv_continuous", "rv_discrete", "rv_histogram")
_SCREENED = (*_QHULL_CLASSES, *_HIGHS_FUNCTIONS, *_DISTRIBUTION_CLASSES, "frombuffer")
# A distribution's class takes it here or later.
_FIRST_PLACE_OF_SHAPES = 7


def _package_of(function: Any) -> str:
    return str(getattr(getattr(function, "__self__", function), "__module__", ""))


def _one_worker(function: Any, workers: Any) -> Any:
    """The same results, from this process and thread."""
    if not isinstance(workers, int | np.integer) or workers in (0, 1):
        return workers
    return map if _package_of(function).startswith(_MAPPING_PACKAGES) else 1


def _place_of_workers(function: Any) -> int:
    """Vast, if it takes none."""
    if _package_of(function).startswith(_MAPPING_PACKAGES + _THREADING_PACKAGES):
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code and "workers" in code.co_varnames[: code.co_argcount]:
            return int(code.co_varnames.index("workers")) - inspect.ismethod(function)
    return sys.maxsize


def _check_for_crashes(name: str, function: Any, given: list[Any]) -> None:
    """SciPy does not check these arguments, and crashes on some."""
    if name == "ConvexHull" and given and all(np.ndim(each) != 2 for each in given):
        raise ValueError("The points must be a matrix, with a row for each.")
    takes_dense = name == "squareform" or _package_of(function).startswith("scipy.special")
    if takes_dense and any(map(is_sparse, given)):
        raise TypeError("It takes dense arrays, and not sparse ones.")
    is_vast = (isinstance(each, int | np.integer) and each > _LONGEST_WINDOW for each in given)
    if "_filter" in name and any(is_vast):
        raise RefusalError("LIMIT_EXCEEDED", f"The window of {name[:48]} is too large.")
    if name == "jnjnp_zeros" and given and np.any(np.less(given[0], 0)):
        raise ValueError("The number of zeros cannot be negative.")
    if name.startswith("mathieu") and not all(np.isfinite(each).all() for each in given[:2]):
        raise RefusalError("NON_FINITE_INPUT", f"The order and q of {name} must be finite.")


def check_callbacks(given: Iterable[Any]) -> None:
    """What a library calls by itself is not screened, so it cannot be given what needs to be."""
    for each in given:
        if type(each) is dict:
            check_callbacks(each.values())
        elif type(each) in (tuple, list) and not set(map(type, each)) <= {int, float}:
            check_callbacks(each)
        elif callable(each) and not _is_dtype_class(each):
            name = str(getattr(each, "__name__", ""))
            is_screened = name in _SCREENED and is_of_library(each)
            if is_screened or not may_be_called(each):
                raise not_here(f"Giving {name[:48]} to a library")


def _is_dtype_class(value: Any) -> bool:
    is_class = isinstance(value, type)
    return is_class and (value in (bool, int, float, complex, str) or issubclass(value, np.generic))


def screen(name: str, function: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
    """It may change the arguments."""
    check_callbacks([*args, *kwargs.values()])
    if type(options := kwargs.get("options")) is dict and "workers" in options:
        kwargs["options"] = options | {"workers": _one_worker(function, options["workers"])}
    if "workers" in kwargs:
        kwargs["workers"] = _one_worker(function, kwargs["workers"])
    elif len(args) > _FIRST_PLACE_OF_WORKERS and (place := _place_of_workers(function)) < len(args):
        args[place] = _one_worker(function, args[place])
    _check_for_crashes(name, function, [*args, *kwargs.values()])
    if name in _QHULL_CLASSES:
        for each in (*args, *kwargs.values()):
            if isinstance(each, str | bytes) and not _QHULL_OPTIONS.fullmatch(str(each)):
                raise not_here(f"Qhull's option {each[:48]!r}")
    elif name in _HIGHS_FUNCTIONS:
        for options in (each for each in (*args, *kwargs.values()) if isinstance(each, dict)):
            for key in filter(_HIGHS_OPTION_OF_FILES.search, map(str, options)):
                raise not_here(f"The option {key[:48]!r}")
    elif name == "samples" and _package_of(function) == "statistics" and kwargs.get("seed") is None:
        # It would draw from the helper's `random`, and not from the program's.
        raise not_here("`samples` with no seed")
    elif name == "frombuffer" and any(map(_holds_objects, (*args, *kwargs.values()))):
        raise not_here("The memory of an array of objects")
    elif name in _DISTRIBUTION_CLASSES and (
        "shapes" in kwargs or len(args) > _FIRST_PLACE_OF_SHAPES
    ):
        # SciPy would write them into code of its own.
        raise not_here("A distribution with `shapes`")


def _holds_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.hasobject


def is_sparse(value: Any) -> bool:
    return (sparse := sys.modules.get("scipy.sparse")) is not None and sparse.issparse(value)


def _check_rows(matrix: Any) -> None:
    height, width = matrix.shape
    if len(matrix.rows) != height or [*map(len, matrix.rows)] != [*map(len, matrix.data)]:
        raise ValueError("rows and data must have the same lengths")
    if not all(0 <= column < width for row in matrix.rows for column in row):
        raise ValueError(f"columns must be from 0 to {width - 1}")


def check_indices(matrix: Any) -> None:
    """SciPy trusts a sparse matrix's indices, and would read and write past its arrays."""
    try:
        if matrix.format == "coo":
            type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
        elif matrix.format == "lil":
            _check_rows(matrix)
        elif matrix.format in ("csr", "csc", "bsr"):
            with contextlib.suppress(AttributeError):
                type(matrix)(matrix, copy=False).check_format(full_check=True)
    except ValueError as error:
        detail = f"A sparse matrix's indices do not fit its shape: {str(error)[:200]}."
        raise RefusalError("INDEX_OUT_OF_RANGE", detail) from None
