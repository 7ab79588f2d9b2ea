"""One module a contestant, each with `formulations(op, fields, threads)`.

That yields the ordinary ways to write the op, by name. The fastest right one is timed.
"""

from collections.abc import Callable, Iterator
from typing import Any

Formulations = Iterator[tuple[str, Callable[[], Any]]]
