"""What a run-only key may do: run an entry's own program, and learn nothing but its results."""

import ast
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from tensorwire.errors import CODES, TensorwireError, quote
from tensorwire.frontend.program import Program, as_python_reads
from tensorwire.ir.tracer import Call, Value
from tensorwire.store.entry import MappedEntry
from tensorwire.store.recipes import OnEntry, UpdateOfEntry


def forbidden(problem: str = "", pointer: str | None = None) -> TensorwireError:
    detail = f"This key is run-only: it may only run an entry's stored program. {problem}"
    return TensorwireError("FORBIDDEN", detail.rstrip(), pointer)


def redacted(error: TensorwireError) -> TensorwireError:
    """A program's error may quote its text, a stored value, or anything that it printed."""
    if error.code == "FORBIDDEN":
        return TensorwireError(error.code, error.detail)
    meaning = CODES.get(error.code, CODES["INTERNAL"]).text
    own_input = error.pointer if (error.pointer or "").startswith("/inputs/") else None
    detail = f"{meaning} A run-only key is told no more; another key can see the cause."
    return TensorwireError(error.code, detail, own_input)


@dataclasses.dataclass(frozen=True)
class _OwnResults(Program):
    """Picks among what the last statement gives. `outputs` would reach any of its variables."""

    picked: tuple[str, ...] = ()

    def _outputs(
        self, names: Mapping[str, Any], last: ast.stmt, last_value: Any
    ) -> Iterator[tuple[str, Value]]:
        own = dict(super()._outputs(names, last, last_value))
        for index, name in enumerate(self.picked):
            if not (found := [each for each in own if f"{each}.".startswith(f"{name}.")]):
                # With this pointer, the detail is given no line of the program.
                raise forbidden(f"{quote(name)} is none of its results.", f"/outputs/{index}")
            yield from ((each, own[each]) for each in found)


@dataclasses.dataclass(frozen=True)
class _Confined(OnEntry):
    given_names: tuple[str, ...] = ()

    def recipe_for(self, entry: MappedEntry | None) -> Program:
        program = super().recipe_for(entry)
        assert entry is not None
        self._check_inputs(entry)
        return _OwnResults(program.text, picked=self.outputs) if self.outputs else program

    def _check_inputs(self, entry: MappedEntry) -> None:
        """Any other could stand in for a name of NumPy's, such as `inf`, and change the program."""
        allowed = entry.inputs()
        if self.names_are_loose and len(self.given_names) == len(allowed) == 1:
            return
        for name in self.given_names:
            if name not in allowed and as_python_reads(name).partition(".")[0] not in allowed:
                raise forbidden(f"{quote(name)} is none of its inputs.")


def confined(call: Call) -> Call:
    given = call.recipe
    if not isinstance(given, OnEntry) or isinstance(given, UpdateOfEntry) or not given.runs_own:
        raise forbidden("Send no program.")
    if given.seed is not None:
        raise forbidden("A seed would let it foresee the program's random numbers.")
    fields = {field.name: getattr(given, field.name) for field in dataclasses.fields(given)}
    return call._replace(recipe=_Confined(**fields, given_names=tuple(call.inputs)))
