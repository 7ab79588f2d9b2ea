"""Matches named tensors to an op's inputs, in formats whose writers choose names of their own."""

from tensorwire.errors import pointer_to
from tensorwire.ir.op import Op
from tensorwire.request.fields import Fields


def name_lone_tensor(op: type[Op], sources: Fields) -> Fields:
    """For an op that needs one input, the only source that is no parameter is that input."""
    if not op.inputs or op.inputs[0].name in sources:
        return sources
    needed = sum(not input_.optional for input_ in op.inputs)
    candidates = [name for name in sources if len(sources) == 1 or name not in op.model_fields]
    if needed != 1 or len(candidates) != 1:
        return sources
    others, input_ = dict(sources), op.inputs[0]
    lone = others.pop(candidates[0])
    if input_.variadic:
        lone.pointer = pointer_to(input_.name, 0)
        return others | {input_.name: [lone]}
    lone.pointer = pointer_to(input_.name)
    return others | {input_.name: lone}
