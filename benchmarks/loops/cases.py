"""The sample programs, and what real Python makes of them.

The samples are model-written. In a file, each is `=== name`, Python that makes its inputs from a
seeded `rng`, `---`, and the program. A name that starts with `_` is not an input.
"""

import ast
import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.errors import WrongResultError

Inputs = Mapping[str, Any]

_SAMPLES = Path(__file__).parent / "samples"
# Of a result's largest value. Sums in another order differ from NumPy's by far less.
_TOLERANCE = 1e-9


class Case(NamedTuple):
    name: str
    setup: str
    text: str

    def inputs(self, **given: int) -> dict[str, Any]:
        tools = {"np": np, "rng": np.random.default_rng(0), **given}
        exec(self.setup, names := dict(tools))
        return {name: x for name, x in names.items() if name not in tools and name[0] != "_"}


def read_group(group: str) -> list[Case]:
    cases = []
    for part in ("\n" + (_SAMPLES / f"{group}.txt").read_text("utf-8")).split("\n=== ")[1:]:
        name, _, rest = part.partition("\n")
        cases.append(Case(name, *rest.split("\n---\n")))
    return cases


def in_python(
    text: str, wrap_kernel: Callable[[Any], Any] | None = None
) -> Callable[[Inputs], tuple[Any, ...]]:
    """Compile a program. Each call of the result runs it, and gives the values of its last line."""
    tree = ast.parse(text)
    last = compile(ast.Expression(tree.body.pop().value), "program", "eval")
    body = compile(tree, "program", "exec")
    # Every run defines `kernel` anew, and only the first one is wrapped and kept.
    wrapped = functools.cache(lambda: wrap_kernel(names["kernel"]))
    names: dict[str, Any] = {}

    def run(inputs: Inputs) -> tuple[Any, ...]:
        names.clear()
        names.update(inputs, __name__="__main__")
        exec(body, names)
        if wrap_kernel:
            names["kernel"] = wrapped()
        values = eval(last, names)
        return values if isinstance(values, tuple) else (values,)

    return run


def check(results: Iterable[Any], expected: Iterable[Any], who: str) -> None:
    """Dtypes, shapes and whole numbers must be equal, and floats close."""
    for number, pair in enumerate(zip(results, expected, strict=True)):
        got, wanted = map(np.asarray, pair)
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            found = f"{got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
            raise WrongResultError(f"{who}: result {number} is {found}.")
        if wanted.dtype.kind in "fc":
            is_right = abs(got - wanted) <= _TOLERANCE * abs(wanted).max(initial=0)
        else:
            is_right = got == wanted
        if not is_right.all():
            raise WrongResultError(f"{who}: result {number} differs from Python's.")
