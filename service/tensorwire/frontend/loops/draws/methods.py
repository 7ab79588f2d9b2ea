"""Finds the rule for a call that has to do with random numbers."""

from collections.abc import Callable

from tensorwire.frontend.loops.draws import inlining, of_numpy, of_python
from tensorwire.frontend.loops.draws.draw import Draw, owner_of
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import NONE, Static
from tensorwire.frontend.loops.values import Value
from tensorwire.frontend.random.twister import Random

# It is told whether a list that is spelt out may be a tuple.
Arguments = Callable[[bool], tuple[list[Value], dict[str, Value]]]


def call(
    t: Translator, inline: inlining.Inline, callee: Value, name: str | None, arguments: Arguments
) -> Value | None:
    """Of the callee, or of its method `name`. None if it is nothing of this kind."""
    if isinstance(callee, Static) and isinstance(callee.value, inlining.Part):
        return inlining.call_part(t, inline, callee.value, arguments(False)[0])
    if (owner := owner_of(callee)) is None or (owner.method is None) == (name is None):
        return None
    draw = Draw(t, inline, callee, name or owner.method or "")
    args, kwargs = arguments(draw.name != "shuffle")

    def of_one_type(*values: Value) -> Value:
        given, named = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        if draw.name == "seed":
            return draw.interpreted(draw.work(*given, **named), NONE)
        rule = of_python.call if owner.family is Random else of_numpy.call
        return rule(draw, given, named)

    return t.all_cases([*map(t.settled, [*args, *kwargs.values()])], of_one_type)
