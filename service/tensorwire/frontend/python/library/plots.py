"""matplotlib and seaborn. Nothing is drawn, and whatever they would give back cannot be used."""

import math
import operator
from collections.abc import Iterator
from typing import Any

from tensorwire.frontend.python.exceptions import ask
from tensorwire.frontend.python.library.modules import define_package
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.objects import Args, Builtin, Keywords, Missing

_DETAIL = (
    "Plots are not drawn here, so what matplotlib gives back cannot be used. Compute the numbers "
    "with NumPy, and end the program with them or name them in `outputs`."
)


def _say_so() -> None:
    ask(current().host.write, "Plots are not drawn here.\n")


class Drawing(Missing):
    """Any part of the library, or of a figure. Only a grid of axes has a shape."""

    __slots__ = ("shape",)
    takes_changes = True

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__(_DETAIL)
        self.shape = shape

    def attribute(self, name: str) -> Any:
        flat = Drawing((math.prod(self.shape),)) if self.shape else DRAWING
        if name in ("flatten", "ravel"):
            return Builtin(name, lambda: flat)
        if self is _LIBRARY:
            return _SPECIAL.get(name, self)
        return flat if name == "flat" else DRAWING

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        current().state(_say_so)
        return DRAWING

    def assign(self, name: str, value: Any) -> None:  # type: ignore[override]
        return None

    def __getitem__(self, index: Any) -> "Drawing":
        parts = index if type(index) is tuple else (index,)
        return DRAWING if slice in map(type, parts) else Drawing(self.shape[len(parts) :])

    def __len__(self) -> int:  # type: ignore[override]
        return self.shape[0] if self.shape else self.refuse()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return (self[row] for row in range(len(self)))


def _subplots(nrows: Any = 1, ncols: Any = 1, *, squeeze: Any = True, **options: Any) -> Any:
    shape = operator.index(nrows), operator.index(ncols)
    return DRAWING.invoke((), None), Drawing(tuple(n for n in shape if n != 1 or not squeeze))


_LIBRARY, DRAWING = Drawing(), Drawing()
# An animation calls the program's functions, which may compute what it goes on to use.
_NO_ANIMATION = Missing("Animations are not run here.")
_SPECIAL = {"animation": _NO_ANIMATION, "subplots": Builtin("subplots", _subplots)}

for _name in ("matplotlib", "mpl_toolkits", "seaborn"):
    define_package(_name, _LIBRARY)
define_package("matplotlib.animation", _NO_ANIMATION)
