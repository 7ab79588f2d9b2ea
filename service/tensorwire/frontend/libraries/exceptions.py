"""The libraries' exceptions and warnings, as a program and its caller see them."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from tensorwire.errors import TensorwireError, quote
from tensorwire.frontend import python
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.python.exceptions import EXCEPTIONS, Report, with_report
from tensorwire.library_host import names

_LONGEST_MESSAGE = 500
_GAVE_UP = re.compile(
    "not converge|(failed|unable) to converge|no convergence|parameters not found|good progress|"
    "max(imum|imal)? number of (iter|func|subdiv|call)|calls to function has reached|"
    "derivative was zero|tolerance of .* reached|exited (at iteration|postprocessing)|excess work|"
    "larger nsteps|step size becomes too small|may be inaccurate|not reaching the requested|"
    "no further improvement|theoretically impossible result|desired error not necessarily",
    re.IGNORECASE,
)
# The first that fits gives the code: a class among the ancestors, and words of the message.
_ERRORS = (
    ("NoConvergence", "", "NOT_CONVERGED"),
    ("ArpackNoConvergence", "", "NOT_CONVERGED"),
    ("Exception", _GAVE_UP, "NOT_CONVERGED"),
    ("LinAlgError", "positive definite", "NOT_POSITIVE_DEFINITE"),
    ("LinAlgError", "infs or NaNs", "NON_FINITE_INPUT"),
    ("LinAlgError", "(?i)singular", "SINGULAR_MATRIX"),
    ("RuntimeError", "exactly singular", "SINGULAR_MATRIX"),
    ("ValueError", "infs or NaNs", "NON_FINITE_INPUT"),
    ("AxisError", "", "INVALID_AXIS"),
    ("IndexError", "", "INDEX_OUT_OF_RANGE"),
    ("ZeroDivisionError", "", "DIVISION_BY_ZERO"),
    ("OverflowError", "", "NUMERIC_OVERFLOW"),
    ("AttributeError", "", "INVALID_PROGRAM"),
)
# Warnings that an answer may be wrong.
_DOUBTS = (
    ("IntegrationWarning", "", "NOT_CONVERGED"),
    ("ODEintWarning", "^(?!Integration successful)", "NOT_CONVERGED"),
    ("LinAlgWarning", "", "SINGULAR_MATRIX"),
    ("MatrixRankWarning", "", "SINGULAR_MATRIX"),
    ("RankWarning", "", "SINGULAR_MATRIX"),
    ("BadCoefficients", "", "SINGULAR_MATRIX"),
    ("OptimizeWarning", "Covariance of the parameters", "SINGULAR_MATRIX"),
    ("ComplexWarning", "", "DTYPE_MISMATCH"),
    ("Warning", _GAVE_UP, "NOT_CONVERGED"),
)
# NumPy's remarks on floats, which a program's own arithmetic never makes either.
_ABOUT_FLOATS = re.compile("(divide by zero|invalid value|overflow|underflow) encountered in ")
# Python would have done what the helper was kept from doing.
_OUT_OF_REACH = ("ImportError", "OSError")


@functools.cache
def exception_named(name: str) -> type[BaseException]:
    """SciPy's have stand-ins, so that this process need not import it."""
    real = EXCEPTIONS.get(name) or getattr(np.exceptions, name, getattr(np.linalg, name, None))
    bases = names.table().exceptions
    return real or type(name, tuple(map(exception_named, bases[name])), {})


def _nearest(ancestry: Sequence[str]) -> type[BaseException]:
    known = (name for name in ancestry if name in EXCEPTIONS or name in names.table().exceptions)
    return exception_named(next(known, "Exception"))


def _code(rules: Sequence[tuple[str, object, str]], ancestry: Sequence[str], text: str) -> str:
    fitting = (
        code
        for name, words, code in rules
        if name in ancestry and re.search(words, text)  # type: ignore[call-overload]
    )
    return next(fitting, "")


def _one_line(text: str) -> str:
    return quote(" ".join(text.split()), 300)


def raised(function: str, ancestry: Sequence[str], message: str) -> BaseException:
    """What the program may catch. It ends the request with a code of its own if nothing does."""
    name = ancestry[0][:100]
    detail = f"{function} raised {name}" + (f": {_one_line(message)}." if message else ".")
    context = {"exception": name, "message": message[:_LONGEST_MESSAGE]}
    if any(each in ancestry for each in _OUT_OF_REACH):
        return TensorwireError("INVALID_PROGRAM", f"{function} needs files, or a missing module.")
    code = _code(_ERRORS, ancestry, message) or "PROGRAM_RAISED"
    kind = _nearest(ancestry)
    error = ValueError(message) if issubclass(kind, UnicodeError) else kind(message)
    refusal = TensorwireError(code, detail, None, context)
    return with_report(error, Report(session().run.node, refusal=refusal))


def warn(function: str, ancestry: Sequence[str], text: str, is_reported: bool) -> None:
    """`is_reported` if the result says itself how well it went, or if there is no result."""
    if _ABOUT_FLOATS.match(text):
        return
    is_shown = python.warn(text, _nearest(ancestry))
    if is_shown and not is_reported and (code := _code(_DOUBTS, ancestry, text)):
        name = ancestry[0][:100]
        detail = (
            f"{function} warned that its answer may be wrong: {_one_line(text)}. To have it all "
            f"the same, ignore {name} with warnings.simplefilter."
        )
        context = {"warning": name, "message": text[:_LONGEST_MESSAGE]}
        refusal = TensorwireError(code, detail, None, context)
        is_singular = code == "SINGULAR_MATRIX" and name in ("LinAlgWarning", "MatrixRankWarning")
        raise python.stands_for(refusal, np.linalg.LinAlgError) if is_singular else refusal
