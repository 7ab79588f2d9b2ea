"""How a call's arguments are bound to parameters, by Python's rules."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorwire.errors import quote
from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.iteration import ITEMS_PER_TICK, as_tuple
from tensorwire.frontend.python.values.objects import ABSENT, Args, Keywords


class Signature(NamedTuple):
    """`places` has the parameters that can be named, and `names` all but `*args` and `**kwargs`."""

    names: Sequence[str]
    places: Mapping[str, int]
    positional: int
    has_rest: bool = False
    has_keywords: bool = False

    def bind(
        self, function: str, args: Args, kwargs: Keywords, defaults: Mapping[str, Any]
    ) -> list[Any]:
        """A value for each name, and then the rest and the keywords if it takes them."""
        current().spend(len(self.names) // ITEMS_PER_TICK)
        values = list(args[: self.positional])
        values += [ABSENT] * (len(self.names) - len(values))
        if self.has_rest:
            values.append(as_tuple(args[self.positional :]))
        elif len(args) > self.positional:
            counts = f"{self.positional} positional arguments but {len(args)} were given"
            raise failure(TypeError, f"{function}() takes {counts}")
        others: dict[str, Any] = {}
        for name, value in (kwargs or others).items():
            if (place := self.places.get(name)) is None and self.has_keywords:
                others[name] = value
            elif place is None:
                detail = f"{function}() got an unexpected keyword argument {quote(name)}"
                raise failure(TypeError, detail)
            elif values[place] is not ABSENT:
                detail = f"{function}() got multiple values for argument {quote(name)}"
                raise failure(TypeError, detail)
            else:
                values[place] = value
        for place in range(min(len(args), self.positional), len(self.names)):
            if values[place] is ABSENT:
                if (name := self.names[place]) not in defaults:
                    detail = f"{function}() missing required argument: {quote(name)}"
                    raise failure(TypeError, detail)
                values[place] = defaults[name]
        return [*values, others] if self.has_keywords else values


def simple_signature(names: Sequence[str], positional: int) -> Signature:
    return Signature(names, {name: place for place, name in enumerate(names)}, positional)
