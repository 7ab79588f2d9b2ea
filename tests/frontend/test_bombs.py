"""Text that would take endless time or memory ends at the deadline or at a limit."""

import numpy as np
import pytest

from tensorwire.errors import TensorwireError
from tests.frontend.limited import run_within_limits

INPUTS = {"v": np.float64([3, -1, 4, 1.5, -9]), "m": np.ones((3, 4)), "i": np.int64([2, 0, 2])}
BOMBS = [
    "while True: " + "a = " * 300 + "1",
    "while True: import " + "math, " * 9_000 + "math",
    "while True: lambda " + ", ".join(f"a{n}" for n in range(5_000)) + ": 1",
    "v[(None,) * 10 ** 6]",
    "while True: m = m.reshape(4, 3).T",
    "while True: a = np.bincount(i[1:])",
    "9 ** 9 ** 9",
    "9 ** 9 ** int(i[0] + 7)",
    "1 << 10 ** 12",
    "0x" + "f" * 60_000,
    "[0] * 10 ** 10",
    "[0] * (i[0] * 10 ** 10)",
    "for n in range(10 ** 30): pass\nv",
    "while True: pass",
    "while v.sum() != 0: v = -v",
    "list(range(10 ** 12))",
    "np.array(range(10 ** 12))",
    "np.zeros((10 ** 5, 10 ** 5)).tolist()",
    "np.zeros((10 ** 5, 10 ** 5, 0)).tolist()",
    "list(np.broadcast_to(1.0, 10 ** 11))",
    "np.fromiter(iter(int, 1), float)",
    "a = 3\nfor n in range(99): a *= a\na",
    "a = [1]\nfor n in range(99): a = a + a\na",
    "a = (1,)\nfor n in range(30): a = (a, a)\nnp.array(a)",
    "a = (v,)\nfor n in range(30): a = (a, a)\nnp.array(a)",
    "a = (v,)\nfor n in range(30): a = (a, a)\na",
    "a = b = (1,)\nfor n in range(99): a, b = (a, a), (b, b)\na == b",
    "a = []\na.append(a)\na",
    "a = [1]\nfor n in a: a.append(n)\na",
    "a = []\nwhile True: a.append(np.ones(10 ** 5) + len(a))\na",
    "while True: v = np.concatenate([v, v])",
    "a = np.zeros((10 ** 6, 10 ** 6))\na[0, 0] = 1",
    "np.zeros((10 ** 6, 10 ** 6))",
    "np.split(v[:0], 10 ** 9)",
    "list(np.ndindex(10 ** 6, 10 ** 6))",
    "list(np.broadcast_to(1.0, 10 ** 11).flat)",
    "for x in np.nditer(np.broadcast_to(1.0, 10 ** 11)): pass",
    "np.vectorize(abs)(np.broadcast_to(1.0, 10 ** 11))",
    "np.apply_along_axis(len, 1, np.zeros((10 ** 12, 0)))",
    "np.add.at(v, np.broadcast_to(0, 10 ** 11), 1)\nv",
    "np.negative.at(v, np.zeros(10 ** 5, int))\nv",
    "np.resize(v, 10 ** 12)",
    "v.resize(10 ** 12)\nv",
    "len(np.broadcast_to(1.0, 10 ** 11).tobytes())",
    "a = [v]\nfor n in range(25): a = [a, a]\nnp.block(a)",
    "(" * 30_000 + ")" * 30_000,
    "-" * 60_000 + "v",
    "v" + "+v" * 30_000,
    "v + 1 # " + "x" * 270_000,
    "a = range(9)\nwhile True: a = zip(a)\nlist(a)",
]


@pytest.mark.parametrize("program", BOMBS, ids=lambda program: program[:40])
def test_text_that_would_blow_up_is_ended(engine, program):
    with pytest.raises(TensorwireError) as caught:
        run_within_limits(engine, program, INPUTS)
    assert caught.value.code in ("LIMIT_EXCEEDED", "DEADLINE_EXCEEDED", "INVALID_PROGRAM")
