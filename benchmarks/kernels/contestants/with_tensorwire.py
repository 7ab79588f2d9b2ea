"""`Engine.run`, with its checks and allocation."""

import functools
from typing import Any

from benchmarks.kernels.contestants import Formulations
from tensorwire.engine import Engine

_engine = functools.cache(Engine)


def formulations(op: str, fields: dict[str, Any], threads: int) -> Formulations:
    yield "Engine.run", functools.partial(_engine(threads).run, op, **fields)
