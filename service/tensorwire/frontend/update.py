"""A program that updates an entry. Beside its outputs, it gives the tensors to write back."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensorwire.core.dtypes import DTYPE_NAMES, DType
from tensorwire.errors import TensorwireError, quote, suggest
from tensorwire.frontend.numpy.conversions import as_tensor, converted
from tensorwire.frontend.numpy.objects import Number
from tensorwire.frontend.numpy.promotion import kind_rank
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.statements import Interpreter
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.program import Program, as_python_reads, output_value
from tensorwire.ir.references import input_name_of
from tensorwire.ir.tracer import Tracer, Value
from tensorwire.request.fields import RESULT, invalid_request

# Leads the name of each result that is to be written. No output's name can hold it.
WRITTEN = "\n"


@dataclass(frozen=True)
class Update(Program):
    entry: str = ""
    # The entry's tensors, which are among the inputs.
    stored: tuple[str, ...] = ()
    save: tuple[str, ...] = ()

    def _inputs(self, tracer: Tracer) -> dict[str, Any]:
        """What it loads from its own entry is the same array under another name."""
        inputs = super()._inputs(tracer)
        paths = {f"{self.entry}/{name}": name for name in self.stored}
        if len(self.stored) == 1:
            paths[self.entry] = self.stored[0]
        session().being_updated = {
            input_name_of(path): inputs[as_python_reads(name)] for path, name in paths.items()
        }
        return inputs

    def _outputs(self, interpreter: Interpreter, last: ast.stmt) -> Iterator[tuple[str, Value]]:
        if self.outputs:
            yield from super()._outputs(interpreter, last)
        names = interpreter.scope.names
        if isinstance(last, ast.Expr):
            names = {RESULT: interpreter.last_value} | names
        saved = {as_python_reads(name): name for name in self.save}
        for index, name in enumerate(self.save):
            if as_python_reads(name) not in names:
                detail = f"The program gives no {quote(name)} to save.{suggest(name, names)}"
                raise invalid_request(detail, f"/save/{index}")
        try:
            for name in self.stored:
                read_as = as_python_reads(name)
                self._refuse_lost_change(name, names.get(read_as))
                if saved.pop(read_as, None):
                    yield WRITTEN + name, output_value(name, names[read_as])
                elif changed := _changed(name, names.get(read_as)):
                    yield WRITTEN + name, changed
            for read_as, name in saved.items():
                yield WRITTEN + name, output_value(name, names[read_as])
        except TensorwireError as error:
            raise interpreter.syntax.origin_of(last).blame(error) from None

    def _refuse_lost_change(self, name: str, final: Any) -> None:
        stored = session().being_updated[input_name_of(f"{self.entry}/{name}")]
        if final is stored and stored in session().rebound:
            detail = (
                f"{quote(name)} has no axes, so this gives only this name a new value, and the "
                "stored tensor would stay as it was. Assign the result to its own name, or "
                "write `[...]` before the operator."
            )
            if stored.value.node is session().tracer.input(name).node:
                raise session().rebound[stored].blame(invalid_program(detail))


def _changed(name: str, final: Any) -> Value | None:
    """A stored tensor's new value, if it has one."""
    if final is None:
        raise invalid_program(
            f"An update cannot remove the stored tensor {quote(name)}; put the entry again instead."
        )
    before, value = session().tracer.input(name), output_value(name, final)
    if value.node is before.node:
        return None
    if value.dtype == before.dtype:
        return value
    if _has_no_dtype(final) and kind_rank(value.dtype) <= kind_rank(before.dtype):
        return converted(as_tensor(final), before.dtype).value
    raise _dtype_changed(name, before.dtype, value.dtype)


def _has_no_dtype(value: Any) -> bool:
    return value.untyped if isinstance(value, Tensor) else isinstance(value, Number)


def _dtype_changed(name: str, before: DType, after: DType) -> TensorwireError:
    names = {"expected": DTYPE_NAMES[before], "got": DTYPE_NAMES[after]}
    detail = (
        f"The stored tensor {quote(name)} is {names['expected']}, but would become {names['got']}. "
        "Convert it with .astype(), or name it in `save` to change its dtype."
    )
    return TensorwireError("DTYPE_MISMATCH", detail, None, names)
