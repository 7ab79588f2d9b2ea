"""The attributes of arrays, of modules and of a program's plain instances."""

from typing import Any

from tensorwire.frontend.loops import arrays
from tensorwire.frontend.loops.elementwise import lengths_of
from tensorwire.frontend.loops.places import Place
from tensorwire.frontend.loops.slots import Slot
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import OPAQUE, PYTHON_INT, UNBOUND, Object, Static, static
from tensorwire.frontend.loops.values import (
    PYTHON_TYPES,
    Array,
    Lazy,
    NotCompiledError,
    Number,
    Value,
    is_complex_number,
    literal,
    tuple_of,
)
from tensorwire.frontend.numpy.objects import Function, Namespace
from tensorwire.frontend.python.library.modules import Module
from tensorwire.frontend.python.values.instances import Instance


def is_instance(value: Value) -> bool:
    return isinstance(value, Object) and type(value.kind) is tuple and value.kind[0] is Instance


def _slots(t: Translator, instance: Object, name: str) -> tuple[Slot, Slot]:
    """The instance's own attribute of a name, and its class's."""
    if name.startswith("__") and name != "__call__":
        raise NotCompiledError("it uses a private name")
    field, member = (t.slot_at(Place(kind, instance.number, name)) for kind in ("field", "member"))
    (kind,) = t.peek(member).types
    if kind == OPAQUE or is_instance(kind):  # type: ignore[arg-type]
        raise NotCompiledError(f"`{name[:48]}` is a property, or something else that computes")
    return field, member


def method_of(t: Translator, instance: Object, name: str) -> Object | None:
    if not is_instance(instance):
        return None
    field, member = _slots(t, instance, name)
    (kind,) = t.peek(member).types
    return kind if isinstance(kind, Object) and t.peek(field).types == (UNBOUND,) else None


def field_to_write(t: Translator, holder: Value, name: str) -> Slot:
    if not (isinstance(holder, Object) and holder.kind == (Instance, True)):
        raise NotCompiledError(
            "it assigns to an attribute of something other than a plain instance"
        )
    field, _ = _slots(t, holder, name)
    if t.peek(field).types == (UNBOUND,):
        raise NotCompiledError("it gives an instance a new attribute")
    return field


def _of_array(t: Translator, array: Array | Lazy, name: str) -> Value | None:
    if name == "T":
        return arrays.permuted(t, t.settled(array), range(array.type.rank)[::-1])  # type: ignore[arg-type]
    if name in ("shape", "size"):
        size, *others = lengths = lengths_of(t, array.node)
        if name == "shape":
            return tuple_of(Number(PYTHON_INT, each) for each in lengths)
        for length in others:
            size = t.plain("multiply", size, length)
        return Number(PYTHON_INT, size)
    return {"ndim": literal(array.type.rank), "dtype": static(array.type.dtype)}.get(name)


def get(t: Translator, holder: Value, name: str) -> Value:
    found: Any = None
    if isinstance(holder, Array | Lazy):
        found = _of_array(t, holder, name)
    elif is_complex_number(holder):
        found = dict(zip(("real", "imag"), holder.items, strict=True)).get(name)
    elif isinstance(holder, Static) and isinstance(holder.value, Function | Module | Namespace):
        if name in holder.value.members:
            member = holder.value.members[name]
            found = (
                literal(member)
                if type(member) in PYTHON_TYPES
                else t.facts.surroundings.type_of(member)
            )
            found = found if isinstance(found, Number | Static) and found != OPAQUE else None
    elif isinstance(holder, Object) and is_instance(holder) and not method_of(t, holder, name):
        field, member = _slots(t, holder, name)
        found = t.read(member if t.peek(field).types == (UNBOUND,) else field)
    if found is None:
        raise NotCompiledError(f"it reads the attribute `{name[:48]}`")
    return found  # type: ignore[no-any-return]
