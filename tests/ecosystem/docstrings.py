"""Runs the examples in the installed libraries' docstrings as programs, against real Python.

A docstring's statements that work in Python make one program. Its outputs are the numbers in each
value that a statement shows or assigns. To see what becomes of some docstrings:

    python -m tests.ecosystem.docstrings scipy.signal numpy.polyfit
"""

import ast
import collections
import contextlib
import doctest
import gc
import importlib
import inspect
import io
import random
import re
import sys
import time
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse

from tensorwire.core.dtypes import DTYPES
from tensorwire.engine import Engine
from tensorwire.errors import TensorwireError
from tensorwire.library_host import names

AGREES, REFUSED, DIFFERS = "agrees", "refused", "differs"
# Python is not given these either, since they reach files, the network, the clock or processes.
_NOT_RUN = re.compile(
    r"datasets|urllib|https?:|tempfile|TemporaryFile|\bopen\(|\.(save|load|dump)\w*\(|tofile|"
    r"memmap|ctypes|multiprocessing|workers ?=|timeit|import time|perf_counter|\bos\.|input\(|"
    r"np\.(test|seterrcall|setbufsize)\(|_backend\("
)
# These run, but what they give is not compared: addresses, and memory that nothing has written.
_UNDEFINED = re.compile(r"\bid\(|np\.empty(_like)?\(|insert\(\d+, tck")
_START = "import numpy as np\nnp.random.seed(7)\n_out = []\n"
_MOST_OUTPUTS, _MOST_PARTS = 120, 12


class Verdict(NamedTuple):
    name: str
    outcome: str
    reason: str = ""


def docstrings(prefix):
    """By name: those of the served modules' functions and classes, and of the classes' methods."""
    found, seen = {}, set()
    for module, kinds in names.table().modules.items():
        if not f"{module}.".startswith(f"{prefix.partition('.')[0]}."):
            continue
        real = importlib.import_module(module)
        for name in sorted(set(kinds) & set(vars(real))):
            value = getattr(real, name)
            members = vars(value) if isinstance(value, type) else {}
            holders = {f"{module}.{name}": value} | {
                f"{module}.{name}.{each}": getattr(value, each, None)
                for each in members
                if not each.startswith("_")
            }
            for dotted, holder in holders.items():
                has_own = not (inspect.ismodule(holder) or isinstance(holder, np.ndarray))
                text = holder.__doc__ if has_own else None
                if isinstance(text, str) and ">>>" in text and text not in seen:
                    seen.add(text)
                    found[dotted] = text
    return {name: text for name, text in found.items() if f"{name}.".startswith(f"{prefix}.")}


def _statements(docstring):
    with contextlib.suppress(ValueError):
        for example in doctest.DocTestParser().get_examples(docstring):
            source = re.sub(r"(default_rng|RandomState)\(\)", r"\1(7)", example.source)
            with contextlib.suppress(SyntaxError):
                yield from ast.parse(source).body


def _parts(text, value, depth=0):
    """Expressions for the arrays and numbers within a value."""
    if isinstance(value, np.ma.MaskedArray):
        return
    if isinstance(value, int | float | complex | np.generic | np.ndarray):
        if np.asarray(value).dtype in DTYPES:
            yield f"np.array({text})"
    elif scipy.sparse.issparse(value) and np.prod(value.shape, dtype=float) < 1e6:
        yield f"{text}.toarray()"
    elif isinstance(value, tuple | list | dict) and depth < 2:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        for key in keys[:_MOST_PARTS]:
            if type(key) in (int, str):
                yield from _parts(f"{text}[{key!r}]", value[key], depth + 1)


@contextlib.contextmanager
def _apart(entropy=0):
    """What an example sets or prints stays here, and plots fail at their import.

    `entropy` stands in for the system's, so that a verdict is the same on every run.
    """
    state = np.random.get_state()
    with (
        mock.patch.object(np.random.bit_generator, "randbits", random.Random(entropy).getrandbits),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        np.printoptions(),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        sys.modules["matplotlib"] = None
        try:
            yield
        finally:
            del sys.modules["matplotlib"]
            np.random.set_state(state)


def _in_python(program, entropy=0):
    variables = {"__name__": "__main__"}
    with _apart(entropy):
        exec(program, variables)
    return variables["_out"]


def as_program(docstring):
    """The program, and what Python makes of it."""
    lines, variables, is_sure = [_START], {"__name__": "__main__"}, True
    with _apart():
        exec(_START, variables)
        for node in _statements(docstring):
            text = ("_shown = " if isinstance(node, ast.Expr) else "") + ast.unparse(node)
            try:
                exec(text, variables)
            except Exception as error:
                # It may have done part of its work.
                is_sure &= isinstance(error, NameError | ImportError) and not hasattr(node, "body")
                continue
            lines.append(text)
            if _UNDEFINED.search(text):
                continue
            targets = getattr(ast.parse(text).body[0], "targets", ())
            bound = [n.id for each in targets for n in ast.walk(each) if isinstance(n, ast.Name)]
            for part in [part for name in bound for part in _parts(name, variables.get(name))]:
                if len(variables["_out"]) < _MOST_OUTPUTS:
                    lines.append(f"_out.append({part})")
                    exec(lines[-1], variables)
    program = "\n".join([*lines, "tuple(_out)"])
    return program, variables["_out"] if is_sure else _in_python(program)


def _is_close(got, expected):
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind in "biu":
        return np.array_equal(got, expected)
    # A solver's answer moves by about this when its inputs move by a rounding.
    tolerance = float(np.finfo(expected.dtype).eps) ** (1 / 3)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    with np.errstate(all="ignore"):
        return np.allclose(got, expected, tolerance, tolerance * max(scale, 1e-2), equal_nan=True)


def judge(engine, name, docstring):
    """None if the docstring cannot be run, or shows no numbers."""
    if any(
        _NOT_RUN.search(line)
        for line in docstring.splitlines()
        if re.match(r"\s*(>>>|\.\.\.) ", line)
    ):
        return None
    try:
        program, expected = as_program(docstring)
    except Exception:
        return None
    if not expected:
        return None
    try:
        got = list(engine.evaluate(program, seed=0).values())
    except TensorwireError as error:
        line = program.splitlines()[error.context.get("line", 1) - 1]
        outcome = REFUSED if error.status == 422 else DIFFERS
        return Verdict(name, outcome, f"{error.code}: {error.detail[:160]} <- {line[:80]}")
    wrong = [at for at, pair in enumerate(zip(got, expected, strict=True)) if not _is_close(*pair)]
    if wrong:
        # What Python itself does not repeat, as with unseeded draws, is not compared.
        again = [_in_python(program, entropy) for entropy in (1, 2)]
        wrong = [
            at
            for at in wrong
            if all(np.array_equal(each[at], expected[at], equal_nan=True) for each in again)
        ]
    if not wrong:
        return Verdict(name, AGREES)
    before = program.split("_out.append(")[: wrong[0] + 1]
    statement = [part.partition("\n")[2] for part in before if part.count("\n") > 1][-1]
    shown = (
        f"{got[wrong[0]]!r:.100}, not {expected[wrong[0]]!r:.100} <- {statement.splitlines()[-1]}"
    )
    return Verdict(name, DIFFERS, " ".join(shown.split())[:320])


def sweep(engine, prefix, skipped=()):
    found = docstrings(prefix)
    # Collections would otherwise walk all of SciPy, again and again.
    gc.freeze()
    for name, docstring in found.items():
        if name not in skipped and (verdict := judge(engine, name, docstring)):
            yield verdict


if __name__ == "__main__":
    from tests.ecosystem.test_docstrings import SLOW

    counts, before = collections.Counter(), time.process_time()
    with Engine(threads=1) as running:
        for prefix in sys.argv[1:]:
            for each in sweep(running, prefix, SLOW):
                counts[each.outcome] += 1
                seconds, before = time.process_time() - before, time.process_time()
                if each.outcome != AGREES or seconds > 0.3:
                    print(*each, f"({seconds:.1f} s)", flush=True)
    print(dict(counts))
