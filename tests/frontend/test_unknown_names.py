"""The check of a program's names, which is made when it is stored."""

import pytest

from tensorwire.frontend.unknown_names import check_names
from tests.support import refused


def check(engine, text):
    check_names(text, lambda program: engine.evaluate(program.text))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("y = x + 1\ntpo_k(y, 3)", 2, "'tpo_k'"),
        ("np.sum(np.sqr(x))", 1, "Did you mean 'sqrt'"),
        ("np.linalg.nrom(x).max()", 1, "'nrom'"),
        ("list(map(np.sqr, x))", 1, "'sqr'"),
        ("import numpy as n\n\nn.sqr(x)", 3, "'sqr'"),
        ("from numpy import sqr\nsqr(x)", 2, "'sqr'"),
        ("import torch\ntorch.relu(x)", 2, "'torch' is not available"),
        ("math.sqr(x)", 1, "'sqr'"),
        ("open('f')", 1, "open"),
        ("for i in range(3):\n    x = nope(x)\nx", 2, "'nope'"),
        ("[nope(row) for row in x]", 1, "'nope'"),
        ("if nope(x):\n    x = 1\nx", 1, "'nope'"),
        ("with np.errstate(all='ignore'):\n    y = nope(x)", 2, "'nope'"),
        ("if __name__ == '__main__':\n    nope(x)", 2, "'nope'"),
    ],
)
def test_a_function_that_is_not_here_is_refused(engine, text, line, words):
    with refused("INVALID_PROGRAM", words, line=line):
        check(engine, text)


@pytest.mark.parametrize(
    "text",
    [
        "top_k(vectors @ q, k)",
        "x.anything() + size.max() + fc.weight.sum()",
        "def f(x):\n    return nope(x)\nf(x)",
        "f = lambda x: np.nope(x)\nx",
        "class A:\n    pass\nA() and nope(x)",
        "if x > 0:\n    nope(x)\nnope(x) if x else 0",
        "try:\n    y = np.nope(x)\nexcept AttributeError:\n    y = x\ny",
        "try:\n    from fast import f\nexcept ImportError:\n    f = abs\nf(x)",
        "try:\n    from math import *\nfinally:\n    pass\ngcd(x, 2)",
        "import contextlib\nwith contextlib.suppress(NameError):\n    nope(x)\nx",
        "import torch\nT = torch.Tensor\ny: torch.Tensor = x\ny",
        "from math import *\ngcd(x, 2)",
        "import random\nrandom.random() + np.random.default_rng(0).normal()",
        "np = x\nnp.anything()",
        "[f(x) for f in (np.sin, np.cos)]",
    ],
)
def test_what_may_run_is_not(engine, text):
    check(engine, text)
