"""An input that is one string, as a program holds it.

It is a `str`, or a `QuotedNumber` if it came with no dtype and reads as a number. A plan would then
serve only that one value. So where the text only compares the input or computes with it, as in
`tenant == t`, the name is bound to an `UnreadInput`, which a step can take as a tensor.
"""

import ast
import functools
import math
import operator
import re

from tensorwire.core.dtypes import is_text
from tensorwire.errors import TensorwireError, quote
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.scan import parse
from tensorwire.ir.tracer import NotTraceableError, Value
from tensorwire.ops.text import as_text

# A format that only aligns. Any other, such as `.2f` or `05`, is meant for a number.
_ALIGNING = re.compile(r"(.?[<>^])?([1-9]\d*)?s?")
_PLAIN_OPERATORS = (
    ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Add, ast.Sub, ast.Mult, ast.Div,
)  # fmt: skip


class QuotedNumber(str):
    """Such as "007": its spelling beside text, and its number anywhere else."""

    __slots__ = ("name", "number")
    name: str
    number: int | float

    def ambiguous(self, use: str) -> TensorwireError:
        detail = (
            f"The input {quote(self.name)} is a number in quotes, so it may be text or a number, "
            f"which matters {use}. Give it a dtype, such as string or int64."
        )
        return TensorwireError("DTYPE_MISMATCH", detail)

    def __hash__(self) -> int:
        raise self.ambiguous("for a key")

    def __format__(self, spec: str) -> str:
        return format(str(self) if _ALIGNING.fullmatch(spec) else self.number, spec)

    def __bool__(self) -> bool:
        return bool(self.number)

    def __index__(self) -> int:
        return operator.index(self.number)  # type: ignore[arg-type]

    def __int__(self) -> int:
        return int(self.number)

    def __float__(self) -> float:
        return float(self.number)

    def __floor__(self) -> int:
        return math.floor(self.number)

    def __ceil__(self) -> int:
        return math.ceil(self.number)

    __trunc__ = __int__


class UnreadInput:
    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def value(self) -> Value:
        return session().tracer.input(self.name)

    def read(self) -> str:
        current, value = session(), self.value
        if not current.tracer.has_data(value):
            raise NotTraceableError("the program looks at text")
        spelling: str = current.read(as_text(current.tracer, value)).item().decode()
        if is_text(value.dtype):
            return spelling
        quoted = QuotedNumber(spelling)
        quoted.name, quoted.number = self.name, current.read(value).item()
        return quoted


QUOTED_TYPES = frozenset({QuotedNumber, UnreadInput})


@functools.lru_cache(64)
def _names_looked_at(text: str) -> frozenset[str] | None:
    """Those that are more than operands of plain operators. None where a class could see any."""
    nodes = list(ast.walk(parse(text).source.tree))
    operands: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            return None
        if isinstance(node, ast.BinOp) and isinstance(node.op, _PLAIN_OPERATORS):
            operands |= {node.left, node.right}
        if isinstance(node, ast.Compare) and all(isinstance(o, _PLAIN_OPERATORS) for o in node.ops):
            operands |= {node.left, *node.comparators}
    return frozenset(n.id for n in nodes if isinstance(n, ast.Name) and n not in operands)


def quoted_input(name: str, text: str, table_name: str) -> UnreadInput | str:
    """What a program with this text gets for the input."""
    unread = UnreadInput(name)
    if session().eager or not (name.isascii() and name.isidentifier()) or table_name in text:
        return unread.read()
    looked_at = _names_looked_at(text)
    return unread.read() if looked_at is None or name in looked_at else unread
