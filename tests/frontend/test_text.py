"""Text in programs: against NumPy's own strings, on a first run and by a plan."""

import json

import numpy as np
import pytest

from tensorwire.core.arrays import quietly
from tensorwire.core.job import Job
from tensorwire.core.text import decode_text
from tensorwire.engine import Engine, calls
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.errors import TensorwireError
from tensorwire.formats.json.request import JsonReader
from tensorwire.frontend.numpy.library.registry import MODULES
from tests.support import refused

IDS = np.array(["b", "a-17", "é", "", "a", "zebra crossing 42", "b", "日本", "007"])
GRID = np.array([["q", "a"], ["a", "zz"], ["q", "a"]])
ARRAYS = {"ids": IDS, "grid": GRID, "x": np.arange(9.0)}


@pytest.fixture(scope="module")
def engine():
    with Engine(threads=1) as engine:
        yield engine


def as_json(array):
    dtype = "string" if array.dtype.kind == "U" else array.dtype.name
    return {"dtype": dtype, "data": array.tolist()}


def execute(engine, program, **inputs):
    """As a JSON request, which alone can have quoted inputs."""
    given = {name: as_json(array) for name, array in ARRAYS.items()} | inputs
    body = np.frombuffer(json.dumps({"program": program, "inputs": given}).encode(), np.uint8)
    call = calls.program(JsonReader(Job()).pipeline_fields(body))
    with (job := PooledJob(engine.pool, engine.buffers)):
        execution = engine.executor.prepare(job, call)
        return quietly(execution.finish)["result"], execution.plan


def outcome(engine, program, **inputs):
    try:
        result, _ = execute(engine, program, **inputs)
    except TensorwireError as error:
        return error.code
    return (decode_text(result) if result.dtype.kind == "S" else result).tolist()


def run(engine, program, **inputs):
    """The same eagerly, and then by a plan if it can have one."""
    first, *later = [outcome(engine, program, **inputs) for _ in range(4)]
    assert later == [first] * 3
    return first


LIKE_NUMPY = """
ids == "b"
"b" != ids
ids == "far longer than any element is"
ids < "b"
ids >= ids[::-1]
grid[:, :1] == grid[0]
ids[[5, 0, 2]]
ids[x > 4]
ids[x.argmax()]
ids[1].upper() + ids[2]
[len(each) for each in ids][2]
"|".join(ids)
"|".join(sorted(set(ids.tolist())))
max(ids) + min(ids)
f"{ids[1]:>6}"
{"a-17": 5}[ids[1]]
isinstance(ids[0], str) and "é" in ids and "e" not in ids
np.concatenate([ids, grid[0], ["a much longer piece of text"]])
np.append(ids, "more text than the others have")
np.stack([ids[:2], grid[1]])
np.sort(ids)
np.sort(grid, axis=0)
np.argsort(ids, kind="stable")
np.unique(ids)
np.unique(grid, axis=0)
np.unique(ids, return_counts=True)[1]
np.unique(grid, return_inverse=True)[1]
np.unique(ids[:0])
np.isin(ids, ["b", "日本", "no"])
np.isin(ids, ["b"], invert=True)
np.isin(ids, [str(n).zfill(3) for n in range(40)])
np.isin(ids, ids[:0])
np.searchsorted(np.sort(ids), ["b", "a-1", "zzzzzzzzzzzzzzzzzzzzzzzzzzzzzz"], side="right")
np.where(x > 4, ids, "none")
np.where(x > 4, "yes", "no")
np.array(["a", "bc"])
np.array([["a"], ["bc"]]).T
np.array([ids[0], "c"], dtype=str)
np.array(["cat", "dog"])[(x > 3).astype(int)]
np.full(2, "ab")
np.setdiff1d(ids, grid)
np.lexsort((x, ids))
np.vectorize(len)(ids)
np.vectorize(lambda s: s + "é")(ids)
np.array2string(grid)
np.random.default_rng(0).choice(ids, 3)
np.zeros(2, dtype=str)
np.tile(grid, 2)
np.roll(ids, 2)
np.repeat(ids, 2)
np.take_along_axis(grid, np.argsort(grid, axis=1), axis=1)
np.array_equal(ids, ids[::-1])
ids + "-" + ids
np.arange(3).astype(str)
(x / 7).astype(str)
ids[8:].astype(int)
np.array(["1.5", "2"], dtype=float)
ids.dtype.kind == "U" and np.issubdtype(ids.dtype, np.str_)
sum(1 for i in range(3000) if ids[i % 9] == "b")
"""


@pytest.mark.parametrize("program", LIKE_NUMPY.strip().splitlines())
def test_it_gives_what_numpy_gives(engine, program):
    assert run(engine, program) == np.asarray(eval(program, {"np": np, **ARRAYS})).tolist()


LONG = "a piece of text that is longer than any before it"


@pytest.mark.parametrize(
    "change",
    [
        "y[0] = long",
        "y[x > 4] = long",
        "y[[1, 2]] = [long, 'z']",
        "view = y[::2]; view[1] = long",
        "y[1] = 'q'; y[2] = long; y[3] = 'r'",
        "y += long",
        "y[2:4] += long",
        "y.fill(long)",
        "y.sort()",
        "y = np.insert(y, 1, long)",
        "y = np.pad(y, 1, constant_values=long)",
        "np.put(y, [0], long)",
    ],
)
def test_assigned_text_is_never_cut_short(engine, change):
    names = {"np": np, "y": IDS.astype("U99"), "long": LONG, **ARRAYS}
    exec(change, names)
    assert run(engine, f"y = ids.copy()\n{change}\ny", long=LONG) == names["y"].tolist()


@pytest.mark.parametrize(
    ("program", "inputs", "expected"),
    [
        ("t.upper() + t[0]", {"t": "acme"}, "ACMEa"),
        ("t", {"t": "x" * 200}, "x" * 200),
        ("t", {"t": "1_000"}, "1_000"),
        ("t", {"t": "[draft]"}, "[draft]"),
        ("(ids == t).argmax()", {"t": "007"}, 8),
        ("(ids == t).any()", {"t": "7"}, False),
        ("np.isin(ids, [t]).any()", {"t": "007"}, True),
        ("np.array([t], dtype=str)", {"t": "007"}, ["007"]),
        ("some.astype(str)", {"some": ["007"]}, ["007"]),
        ("some.astype(str)", {"some": [7]}, ["7"]),
        ("np.isin(ids, t).argmax()", {"t": "007"}, 8),
        ("np.append(ids, t)[-1]", {"t": "1e3"}, "1e3"),
        ("ids[0] = t\nids[0]", {"t": "NaN"}, "NaN"),
        ("f'{t}/{t:>4}/{t:.1f}/' + t + str(t) + '%s' % t", {"t": "007"}, "007/ 007/7.0/007007007"),
        ("t.zfill(4) + t[:2] + '-'.join([t, t])", {"t": "007"}, "000700007-007"),
        ("'a007'.endswith(t) and t == '007' and t == 7 and len(t) == 3", {"t": "007"}, True),
        ("(x * t)[1] - t + -t + abs(t) + sum(range(t)) + x[t]", {"t": "003"}, 6.0),
        ("t + 1", {"t": "9007199254740993"}, 9007199254740994),
        ("t < u", {"t": "9", "u": "10"}, True),
        ("t == u", {"t": "007", "u": "7"}, "DTYPE_MISMATCH"),
        ("t == u", {"t": "007", "u": "acme"}, False),
        ("t == u", {"t": {"dtype": "string", "data": "007"}, "u": "7"}, False),
        ("{'007': 1}[t]", {"t": "007"}, "DTYPE_MISMATCH"),
        ("{'007': 1}[t]", {"t": {"dtype": "string", "data": "007"}}, 1),
        ("ids == t", {"t": 7}, "DTYPE_MISMATCH"),
        ("ids == 7", {}, "DTYPE_MISMATCH"),
        ("x != t", {"t": "acme"}, "DTYPE_MISMATCH"),
        ("n == 'auto'", {"n": 7}, False),
        ("np.isin(ids, some).sum()", {"some": ["b", "007"]}, 3),
        ("np.isin(ids, some).sum()", {"some": []}, 0),
        ("np.isin(ids, some)", {"some": ["b", 7]}, "DTYPE_MISMATCH"),
        ("np.append(ids, some)[-2:]", {"some": ["01", LONG]}, ["01", LONG]),
        ("some == 'b'", {"some": ["b", "c"]}, [True, False]),
        ("some", {"some": ["b", "c"]}, "INVALID_TENSOR"),
        ("np.concatenate([ids, x])", {}, "DTYPE_MISMATCH"),
        ("np.array(['a', 1])", {}, "DTYPE_MISMATCH"),
        ("ids[0] = 1\nids", {}, "DTYPE_MISMATCH"),
        ("y = ids.copy(); y[0] = 'a'; y[1] = True\ny", {}, "DTYPE_MISMATCH"),
        ("x[0] = '1'\nx", {}, "DTYPE_MISMATCH"),
        ("np.mean(ids[8:])", {}, "UNSUPPORTED_DTYPE"),
        ("ids * 2", {}, "UNSUPPORTED_DTYPE"),
        ("ids.astype(int)", {}, "INVALID_TENSOR"),
        ("np.array(['a\\0'])", {}, "INVALID_TENSOR"),
        ("np.array(['\\ud800'])", {}, "INVALID_TENSOR"),
    ],
)
def test_quoted_inputs_and_refusals(engine, program, inputs, expected):
    assert run(engine, program, **inputs) == expected


@pytest.mark.parametrize("tenants", [["b", "a", "é", "q", "a-17"], ["1", "2", "3", "4", "007"]])
def test_a_filter_needs_no_new_plan_for_a_new_tenant(engine, tenants):
    for tenant in tenants:
        result, plan = execute(engine, "x * (ids == t)", t=tenant)
        assert result.tolist() == (ARRAYS["x"] * (tenant == IDS)).tolist()
    assert plan


def test_a_plan_for_a_number_does_not_serve_one_in_quotes(engine):
    assert run(engine, "f'{t}'", t=7) == "7"
    assert run(engine, "f'{t}'", t="007") == "007"


@pytest.mark.parametrize("width", [*range(1, 18), 24, 37])
def test_a_filter_sees_a_difference_in_any_byte(engine, width):
    key = "a" * width
    column = np.array([key, *(key[:i] + c + key[i + 1 :] for i in range(width) for c in ("b", ""))])
    got = engine.run("not_equal", a=column.astype("S"), b=key)
    assert got.tolist() == (column != key).tolist()


def test_many_strings_sort_as_numpy_sorts_them(engine):
    random = np.random.default_rng(0)
    letters = random.choice(list("aé日𝄞"), (6000, 7))
    words = np.array(["".join(row[: random.integers(8)]) for row in letters])
    assert engine.run("argsort", x=words).tolist() == np.argsort(words, stable=True).tolist()
    assert engine.run("unique_values", x=words).tolist() == np.unique(words).tolist()
    assert engine.run("flip", x=words).tolist() == words[::-1].tolist()


def test_every_function_takes_text_or_refuses_it(engine):
    statuses = {}
    for name in sorted(MODULES["numpy"]):
        for arguments in ("digits", "digits, digits"):
            try:
                engine.evaluate(f"np.{name}({arguments})", {"digits": [["1", "2"], ["3", "5"]]})
            except TensorwireError as error:
                statuses[name] = error.status
    assert {name for name, status in statuses.items() if status != 422} == set()
    assert {"sum", "sqrt", "dot", "cumsum"} <= statuses.keys()


def test_a_refusal_keeps_its_line_when_the_request_comes_again(engine):
    for _ in range(4):
        with refused("DTYPE_MISMATCH", line=2):
            engine.evaluate('n = 1\na[n:] == "7"', {"a": [1, 7]})
