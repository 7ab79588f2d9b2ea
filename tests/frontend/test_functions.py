"""Each function against NumPy's own, in several dtypes, and with any arguments at all."""

import inspect
import random
import re
from pathlib import Path

import array_api_strict
import numpy as np
import pytest

from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.library.attributes import FUNCTION_METHODS, OWN_METHODS
from tensorwire.frontend.numpy.library.registry import MODULES, Family
from tests.frontend.oracle import assert_as_numpy, assert_close, in_numpy
from tests.support import refused

# Groups of programs, one to a line, each under a line of the dtypes to try them in.
_GROUPS = (Path(__file__).parent / "functions.txt").read_text().strip().split("\n\n")
CASES = [
    (program, dtype)
    for dtypes, *programs in map(str.splitlines, _GROUPS)
    for program in programs
    for dtype in dtypes.split()
]


def inputs_of(dtype):
    """x is [2, 3, 4], m is [3, 4], s is positive definite, and v and w are vectors."""
    x = np.random.default_rng(5).integers(0, 4, (2, 3, 4))
    s = np.array([[9, 1, 0, 2], [1, 7, 1, 0], [0, 1, 8, 3], [2, 0, 3, 6]])
    arrays = {"x": x, "m": x[1], "s": s, "v": np.array([2, 0, 3, 1]), "w": np.array([1, 1, 0, 2])}
    turn = {name: 1 + 0.5j if np.dtype(dtype).kind == "c" and name != "s" else 1 for name in arrays}
    return {name: (array * turn[name]).astype(dtype) for name, array in arrays.items()}


@pytest.mark.parametrize(("program", "dtype"), CASES, ids=[f"{d} {p[:30]}" for p, d in CASES])
def test_a_function_gives_what_numpys_does(engine, program, dtype):
    assert_as_numpy(engine, program, inputs_of(dtype), roundings=256)


@pytest.mark.parametrize("decimals", [22, 23, 30, 308, -23, -300])
def test_round_has_numpys_bits_where_the_power_of_ten_is_no_float(engine, decimals):
    x = np.random.default_rng(0).uniform(3, 900, 50) * 10.0**-decimals
    assert_as_numpy(engine, f"np.round(x, {decimals})", {"x": x}, roundings=0)


def test_the_functions_that_numpy_lacks(engine):
    pairs = {
        "softmax(m)": "exp(m) / exp(m).sum(1)[:, None]",
        "log_softmax(m, 0)": "m - log(exp(m).sum(0))",
        "logsumexp(m, 1), logsumexp(m)": "log(exp(m).sum(1)), log(exp(m).sum())",
        "sigmoid(v), erf(v)": "1 / (1 + exp(-v)), array([math.erf(each) for each in v])",
        "normalize(m)": "m / norm(m, axis=1)[:, None]",
        "cdist(m, s)": "norm(m[:, None] - s, axis=2)",
        "top_k(v, 2)": "sort(v)[:1:-1], argsort(-v)[:2]",
        "segment_sum(m, [1, 0, 1])": "stack([m[1], m[0] + m[2]])",
        "sort(v, descending=True)": "sort(v)[::-1]",
        "resize_image(x, (2, 6), 'nearest')": "x.repeat(2, 1)",
    }
    inputs = inputs_of("f8")
    for program, spelt_out in pairs.items():
        results = engine.evaluate(program, inputs).values()
        for got, expected in zip(results, in_numpy(spelt_out, inputs), strict=True):
            assert_close(got, expected)


_NOT_OURS = re.compile(r"from_dlpack|Device|__version__|.*(strict_flags|StrictFlags)")
STANDARD = [
    (module, name, getattr(theirs, name))
    for module, theirs in [
        ("numpy", array_api_strict),
        ("numpy.linalg", array_api_strict.linalg),
        ("numpy.fft", array_api_strict.fft),
    ]
    for name in theirs.__all__
    if not _NOT_OURS.fullmatch(name)
]


def test_the_whole_array_api_standard_is_there():
    assert array_api_strict.__array_api_version__ == MODULES["numpy"]["__array_api_version__"]
    ours = {name: f for family in Family.all for f, names in family.functions for name in names}
    missing = []
    for module, name, theirs in STANDARD:
        if name not in MODULES[module]:
            missing.append(name)
        elif inspect.isfunction(theirs):
            signature = inspect.signature(ours[f"{module}.{name}".removeprefix("numpy.")])
            parameters = [
                p for p in inspect.signature(theirs).parameters.values() if p.name != "device"
            ]
            for by_name in (False, True):
                kinds = [
                    inspect.Parameter.KEYWORD_ONLY,
                    *[inspect.Parameter.POSITIONAL_OR_KEYWORD] * by_name,
                ]
                named = {p.name: None for p in parameters if p.kind in kinds}
                try:
                    signature.bind(*[None] * (len(parameters) - len(named)), **named)
                except TypeError as error:
                    missing.append(f"{name}: {error}")
    assert len(STANDARD) > 190
    assert missing == []


def test_a_wrong_choice_is_named(engine):
    with refused("INVALID_PROGRAM", "'largest' or 'smallest'"):
        engine.evaluate("top_k([1], 1, mode='best')")


ODD_ARGUMENTS = """
    x m s v v[0] m>1 m*1j m[:0] v.astype(int) m.astype('f2') 0 1 -1 2 99 10**30 0.5 nan inf 1j True
    None 'a' () (0,1) [] [[1,2]] (1,None) np.int8 bfloat16 np np.sum range(2) ... (m,m) zip(v)
""".split()  # noqa: SIM905


def test_any_call_gives_a_result_or_a_refusal(engine):
    choices, inputs = random.Random(12), inputs_of("f4")
    functions = [
        (n, f) for family in Family.all for f, names in family.functions for n in names[:1]
    ]
    functions += [(f"m.{name}", lambda: None) for name in (*FUNCTION_METHODS, *OWN_METHODS)]
    for name, function in functions * 12:
        callee = (
            name.removeprefix("builtins.") if re.match(r"builtins|math|m\.", name) else f"np.{name}"
        )
        arguments = choices.choices(ODD_ARGUMENTS[:10], k=choices.randint(0, 1))
        arguments += choices.choices(ODD_ARGUMENTS, k=choices.randint(0, 2))
        for keyword in list(inspect.signature(function).parameters)[len(arguments) :]:
            arguments += [f"{keyword}={choices.choice(ODD_ARGUMENTS)}"] * (choices.random() < 0.3)
        program = f"{callee}({', '.join(arguments)})"
        try:
            engine.evaluate(program, inputs)
        except TensorwireError as error:
            status = error.status
        except Exception as error:
            pytest.fail(f"{program}: {error!r}")
        else:
            status = 200
        # An `Engine` has no store to load from.
        assert status in (200, 422) or (name, status) == ("load", 503), program


IN_C_ORDER = """
    where(m>1,m,0) where(v,x,m) x.sum(1) x.max(0) x.mean(2) x.std(1) x.argmax(1) x.any(0) sort(x,0)
    argsort(x,1) x.cumsum(1) diff(x,1,0) concatenate([m,s]) stack([m,m],2) tril(x) pad(m,1)
    outer(v,w) kron(m,s) tile(m,2) repeat(m,[1,0,2],0) roll(x,1,1) take(x,[1,0],2) x[[1,0]]
    x@s inv(s) solve(s,s) cholesky(s) eigh(s)[1] svd(m)[2] cross(x[...,1:],x[...,:3]) nan_to_num(m)
    norm(x,axis=1) searchsorted(sort(v),m) x[x[...,0]>0]
""".split()  # noqa: SIM905


@pytest.mark.parametrize("made", IN_C_ORDER)
def test_a_write_through_ravel_reaches_a_new_array(engine, made):
    program = f"made = {made}\nflat = made.ravel()\nflat[:] = 1\nmade"
    assert_as_numpy(engine, program, inputs_of("f8"))
