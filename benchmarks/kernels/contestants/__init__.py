"""One module a contestant, each with `formulations(op, fields, threads)`.

That yields the ordinary ways to write the op, by name. The fastest right one is timed.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from benchmarks import texts

Formulations = Iterator[tuple[str, Callable[[], Any]]]


def from_texts(
    ways: Sequence[str], inputs: Mapping[str, Any], names: Mapping[str, Any]
) -> Formulations:
    for number, text in enumerate(ways, 1):
        yield f"text {number}", functools.partial(texts.as_function(text, inputs, names), **inputs)
