"""The ops. Every module here is imported, so adding a file adds its ops."""

import importlib
import pkgutil

from tensorwire.errors import TensorwireError, quote
from tensorwire.ir.op import OPS, Op
from tensorwire.ops.spelling import suggest_function

__all__ = ["OPS", "Op", "find_op"]

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
for _name in sorted(OPS):
    OPS[_name] = OPS.pop(_name)


def find_op(name: str, pointer: str | None = None) -> type[Op]:
    if name not in OPS:
        detail = (
            f"There is no op {quote(name)}.{suggest_function(name, OPS)} GET /v1/ops lists them "
            "all."
        )
        raise TensorwireError("UNKNOWN_OP", detail, pointer)
    return OPS[name]
