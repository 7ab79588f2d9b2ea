"""Writes `names.json` from the installed NumPy and SciPy. Read its diff after an upgrade."""

import importlib
import json
import re
import textwrap
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tensorwire.library_host.access import is_of_library
from tensorwire.library_host.names import TABLE_FILE, Kind

_SCIPY = """
    cluster cluster.hierarchy cluster.vq constants differentiate fft fftpack integrate interpolate
    linalg linalg.blas linalg.interpolative linalg.lapack
    ndimage optimize optimize.elementwise signal signal.windows sparse
    sparse.csgraph sparse.linalg spatial spatial.distance spatial.transform special stats
    stats.contingency stats.distributions stats.mstats stats.qmc stats.sampling
"""
_NUMPY = """
    fft lib.array_utils lib.scimath lib.stride_tricks linalg polynomial polynomial.chebyshev
    polynomial.hermite polynomial.hermite_e polynomial.laguerre polynomial.legendre
    polynomial.polynomial polynomial.polyutils exceptions
"""
# Of Python's own modules, what computes and has no bound on its time, so that it needs a helper.
_STANDARD = {
    "decimal": """
        BasicContext Context ConversionSyntax Decimal DecimalException DefaultContext
        DivisionByZero ExtendedContext InvalidOperation MAX_EMAX MAX_PREC MIN_EMIN Overflow
        ROUND_05UP ROUND_CEILING ROUND_DOWN ROUND_FLOOR ROUND_HALF_DOWN ROUND_HALF_EVEN
        ROUND_HALF_UP ROUND_UP getcontext localcontext setcontext
    """,
    "fractions": "Fraction",
    "json": "JSONDecodeError dumps loads",
    "re": """
        A ASCII DOTALL I IGNORECASE M MULTILINE Match Pattern S U UNICODE VERBOSE X compile error
        escape findall finditer fullmatch match search split sub subn
    """,
    "statistics": """
        NormalDist StatisticsError correlation covariance fmean geometric_mean harmonic_mean
        linear_regression mean median median_grouped median_high median_low mode multimode pstdev
        pvariance quantiles stdev variance
    """,
    "textwrap": "dedent fill indent shorten wrap",
}
MODULES = [
    *_STANDARD,
    "numpy",
    *[f"numpy.{name}" for name in _NUMPY.split()],
    "scipy",
    *[f"scipy.{name}" for name in _SCIPY.split()],
]
_FORMER_MODULES = {
    "scipy.interpolate": "fitpack fitpack2 interpolate",
    "scipy.linalg": "basic decomp matfuncs special_matrices",
    "scipy.ndimage": "filters fourier interpolation measurements morphology",
    "scipy.optimize": "minpack optimize",
    "scipy.signal": "filter_design signaltools",
    "scipy.sparse": "coo csc csr lil",
    "scipy.spatial": "ckdtree kdtree qhull",
    "scipy.stats": "kde morestats stats",
}
# What reaches files, pointers, plots or the process's own state, and what has no tensor to be.
LEFT_OUT = {
    "numpy": """
        asmatrix bmat busday_count busday_offset busdaycalendar datetime64 datetime_as_string
        datetime_data empty empty_like flatiter from_dlpack fromfile fromregex genfromtxt
        get_include getbufsize geterrcall info is_busday isnat load loadtxt memmap ndarray
        nditer nested_iters object_ recarray record save savetxt savez savez_compressed setbufsize
        seterrcall show_config show_runtime test timedelta64 void
    """,
    "numpy.lib.array_utils": "byte_bounds",
    "numpy.lib.stride_tricks": "as_strided",
    "scipy": "LowLevelCallable show_config test",
    "scipy.fft": "register_backend set_backend set_global_backend set_workers skip_backend",
    "scipy.linalg": "find_best_blas_type get_blas_funcs get_lapack_funcs",
    "scipy.optimize": "show_options",
    "scipy.sparse": "load_npz save_npz",
    "scipy.spatial": "convex_hull_plot_2d delaunay_plot_2d voronoi_plot_2d",
}
# Those that take their lengths from their arrays, and follow no pivots. Each has a dtype's letter.
_ROUTINES = {
    "scipy.linalg.blas": "gemm symm syrk trsm",
    "scipy.linalg.lapack": "gesv getrf posv potrf potri potrs trtri trtrs",
}
_WITHHELD_ATTRIBUTES = "capsule cffi ctypes dump dumps lock plot tofile"


def _kind(module: str, name: str) -> Kind:
    if f"{module}.{name}" in MODULES:
        return "module"
    if name in LEFT_OUT.get(module, "").split() or module == "scipy":
        return "left out"
    if module in _STANDARD and name not in _STANDARD[module].split():
        return "left out"
    if module in _ROUTINES and name[1:] not in _ROUTINES[module].split():
        return "left out"
    value = getattr(importlib.import_module(module), name)
    if isinstance(value, types.ModuleType):
        return "left out"
    if isinstance(value, type):
        return "exception" if issubclass(value, Exception) else "class"
    if type(value) in (int, float, re.RegexFlag):
        return "number"
    is_object = is_of_library(type(value)) and not isinstance(value, np.ndarray | np.generic)
    return "function" if callable(value) else "object" if is_object else "value"


def _lines(names: Iterable[str]) -> list[str]:
    return textwrap.wrap(" ".join(sorted(set(names))), 90)


def _classes(base: type = object) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for cls in subclasses:
        yield cls
        yield from _classes(cls)


def survey() -> dict[str, Any]:
    modules: dict[str, dict[Kind, list[str]]] = {module: {} for module in MODULES}
    exceptions: dict[str, list[str]] = {"RankWarning": ["RuntimeWarning"]}
    for module, kinds in modules.items():
        real = importlib.import_module(module)
        inner = [each.rpartition(".")[2] for each in MODULES if each.rpartition(".")[0] == module]
        listed = dir(real) if module in _ROUTINES else getattr(real, "__all__", dir(real))
        listed = [*listed, "RankWarning"] if module == "numpy.exceptions" else listed
        for name in {name for name in (*listed, *inner) if not name.startswith("_")}:
            kinds.setdefault(kind := _kind(module, name), []).append(name)
            for cls in getattr(real, name).__mro__ if kind == "exception" else ():
                if cls.__module__ != "builtins":
                    exceptions[cls.__name__] = [base.__name__ for base in cls.__bases__]
    ours = [cls for cls in _classes() if is_of_library(cls) and cls.__module__ != "numpy"]
    ours += [getattr(np, name) for name in modules["numpy"]["class"]]
    attributes = {name for cls in ours for name in dir(cls) if not name.startswith("_")}
    return {
        "attributes": _lines(attributes - set(_WITHHELD_ATTRIBUTES.split())),
        "exceptions": exceptions,
        "former_modules": {
            f"{module}.{name}": module
            for module, names in _FORMER_MODULES.items()
            for name in names.split()
        },
        "modules": {
            module: {kind: _lines(names) for kind, names in kinds.items()}
            for module, kinds in modules.items()
        },
    }


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        TABLE_FILE.write_text(json.dumps(survey(), indent=1, sort_keys=True) + "\n")
