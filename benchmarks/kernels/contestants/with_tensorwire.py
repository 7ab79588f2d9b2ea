"""`Engine`, with its checks and allocation."""

import functools
from typing import Any

from benchmarks.kernels.contestants import Formulations
from tensorwire.engine import Engine

_engine = functools.cache(Engine)


def formulations(op: str, fields: dict[str, Any], threads: int) -> Formulations:
    engine = _engine(threads)
    if op == "evaluate":
        yield "evaluate", lambda: [*engine.evaluate(fields["text"], fields["inputs"]).values()]
    else:
        yield "run", functools.partial(engine.run, op, **fields)
