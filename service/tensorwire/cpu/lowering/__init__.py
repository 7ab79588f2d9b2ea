"""Lowers ops for the CPU. Every module here is imported, so adding a file adds its lowerings."""

import importlib
import pkgutil

from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.lowering.formulas import may_refuse, record
from tensorwire.cpu.lowering.streamed import Streamed, lower_streamed
from tensorwire.cpu.lowering.table import Lowered, lower, lowers

__all__ = [
    "Kernel",
    "Lowered",
    "Streamed",
    "lower",
    "lower_streamed",
    "lowers",
    "may_refuse",
    "record",
]

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
