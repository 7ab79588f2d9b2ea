"""The table of lowerings, which the module of each family of ops fills."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.ir.op import Primitive

Result = TypeVar("Result")
Rule = TypeVar("Rule", bound=Callable[..., Any])


class Rules(Generic[Result]):
    """A function for each class of op, which serves its subclasses too."""

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._rules: dict[type, Callable[..., Result]] = {}

    def register(self, kind: type[Primitive]) -> Callable[[Rule], Rule]:
        def add(rule: Rule) -> Rule:
            if self._rules.setdefault(kind, rule) is not rule:
                raise TypeError(f"{kind.__name__} already has a {self._purpose}")
            return rule

        return add

    def find(self, kind: type[Primitive]) -> Callable[..., Result]:
        for base in kind.__mro__:
            if base in self._rules:
                return self._rules[base]
        raise NotImplementedError(f"{kind.__name__} has no {self._purpose}")


KERNELS: Rules[Kernel] = Rules("lowering")
# Decorates a function from an op and a spec for each input to a `Kernel`.
lowers = KERNELS.register


def lower(op: Primitive, specs: Sequence[TensorSpec]) -> Kernel:
    """Choose the kernel, for inputs that `op.infer` has accepted."""
    return KERNELS.find(type(op))(op, *specs)


class Lowered(Primitive):
    """What a pass puts in the place of steps for which it has built one kernel."""

    kernel: Kernel

    def __repr__(self) -> str:
        return f"{self.printed_name()}()"


@lowers(Lowered)
def _lowered(op: Lowered, *_: TensorSpec) -> Kernel:
    return op.kernel
