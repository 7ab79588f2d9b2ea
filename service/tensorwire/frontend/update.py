"""A program that updates an entry. Beside its outputs, it gives the tensors to write back."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tensorwire.core.dtypes import DTYPE_NAMES, DType, is_text
from tensorwire.errors import TensorwireError, quote, suggest
from tensorwire.frontend.numpy.boundary import inward
from tensorwire.frontend.numpy.conversions import as_tensor, converted
from tensorwire.frontend.numpy.named import find_name
from tensorwire.frontend.numpy.objects import Number
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.stored_cells import SMALLEST_TRACKED_BYTES, StoredCell
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.program import Program, as_python_reads, output_value, with_last_value
from tensorwire.ir.references import input_name_of
from tensorwire.ir.tracer import Value
from tensorwire.ops.promotion.rules import kind_rank
from tensorwire.request.fields import invalid_request

# Leads the name of each result that is to be written. No output's name can hold it.
WRITTEN = "\n"
# If only some of its rows are, that name is followed by this, and by each field of a `RowChange`.
PART = "\t"


@dataclass(frozen=True)
class Update(Program):
    entry: str = ""
    # The entry's tensors, which are among the inputs.
    stored: tuple[str, ...] = ()
    save: tuple[str, ...] = ()

    def _bind_inputs(self, names: dict[str, Any]) -> Mapping[str, Any]:
        """What it loads from its own entry is the same array under another name."""
        inputs = super()._bind_inputs(names)
        for name in self.stored:
            source = session().tracer.sources[name]
            if source.open_scratch and source.spec.nbytes >= SMALLEST_TRACKED_BYTES:
                inputs[name].cell = StoredCell(inputs[name].value, source.open_scratch)
        paths = {f"{self.entry}/{name}": name for name in self.stored}
        if len(self.stored) == 1:
            paths[self.entry] = self.stored[0]
        session().being_updated = {
            input_name_of(path): inputs[name] for path, name in paths.items()
        }
        return inputs

    def _outputs(
        self, names: Mapping[str, Any], last: ast.stmt, last_value: Any
    ) -> Iterator[tuple[str, Value]]:
        if self.outputs:
            yield from super()._outputs(names, last, last_value)
        names = with_last_value(names, last, last_value)
        saved = {as_python_reads(name): name for name in self.save}
        for index, name in enumerate(self.save):
            if find_name(names, as_python_reads(name)) is None:
                detail = f"The program gives no {quote(name)} to save.{suggest(name, names)}"
                raise invalid_request(detail, f"/save/{index}")
        for name in self.stored:
            final = inward(find_name(names, as_python_reads(name)))
            if final is None and "." in name:
                # Another tensor has part of its name, so only `tensors` could reach it.
                final = self._as_given(name)
            self._refuse_lost_change(name, final)
            if saved.pop(as_python_reads(name), None):
                yield from self._written(name, output_value(name, final))
            elif changed := _changed(name, final):
                yield from self._written(name, changed)
        for read_as, name in saved.items():
            yield WRITTEN + name, output_value(name, find_name(names, read_as))

    def _written(self, name: str, value: Value) -> Iterator[tuple[str, Value]]:
        cell = self._as_given(name).cell
        if change := isinstance(cell, StoredCell) and cell.change_to(value):
            for field, each in change._asdict().items():
                yield WRITTEN + name + PART + field, each
        else:
            yield WRITTEN + name, value

    def _as_given(self, name: str) -> Tensor:
        stored: Tensor = session().being_updated[input_name_of(f"{self.entry}/{name}")]
        return stored

    def _refuse_lost_change(self, name: str, final: Any) -> None:
        stored = self._as_given(name)
        if final is stored and stored.cell in session().rebound:
            detail = (
                f"{quote(name)} has no axes, so this gives only this name a new value, and the "
                "stored tensor would stay as it was. Assign the result to its own name, or "
                "write `[...]` before the operator."
            )
            if stored.value.node is session().tracer.input(name).node:
                raise session().rebound[stored.cell].blame(invalid_program(detail))


def _changed(name: str, final: Any) -> Value | None:
    """A stored tensor's new value, if it has one."""
    if final is None:
        raise invalid_program(
            f"An update cannot remove the stored tensor {quote(name)}; put the entry again instead."
        )
    before, value = session().tracer.input(name), output_value(name, final)
    if value.node is before.node:
        return None
    if value.dtype == before.dtype or (is_text(value.dtype) and is_text(before.dtype)):
        return value
    adapts = _has_no_dtype(final) and not is_text(before.dtype)
    if adapts and kind_rank(value.dtype) <= kind_rank(before.dtype):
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
