"""The state of one program while it is traced: its tracer, and what it has left to spend."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from tensorwire.core.arrays import Array
from tensorwire.frontend.numpy.refusals import too_large
from tensorwire.ir.graph import Node, Origin
from tensorwire.ir.op import Op
from tensorwire.ir.tracer import Tracer, Value

MAX_STEPS = 10_000
# With the casts and the parts of composites that steps turn into.
_MAX_PRIMITIVES = 6 * MAX_STEPS
# Each part of the text that is evaluated costs one. All of them take under a second.
MAX_EFFORT = 300_000
_CHECK_EVERY = 1024
# The most that one unit of effort can leave behind, as the items of lists.
_EFFORT_BYTES = 128
# Each answer lengthens the key of the plan, and a plan with a long key is not kept.
_MOST_TYPE_QUESTIONS = 16


class Session:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self._effort = self._steps = 0
        self._next_check = _CHECK_EVERY
        # In an update: the entry's tensors, by the names of the inputs that `load` would read.
        self.being_updated: dict[str, Any] = {}
        # Where `+=` rebound a name of each tensor that came with no axes.
        self.rebound: dict[object, Origin] = {}
        # How many times an array or a list has been changed.
        self.changes = 0
        self._type_questions = 0
        self._known: set[Node] = set()
        self._read: dict[Node, Array] = {}

    def spend(self, effort: int = 1) -> None:
        self._effort += effort
        if self._effort >= self._next_check:
            if self._effort > MAX_EFFORT:
                detail = (
                    "The program does too much before it runs: its loops or lists are too long. "
                    "Work on whole tensors instead."
                )
                raise too_large(detail, MAX_EFFORT)
            self.tracer.job.reserve(
                _EFFORT_BYTES * (self._effort + _CHECK_EVERY - self._next_check)
            )
            self._next_check = min(self._effort + _CHECK_EVERY, MAX_EFFORT + 1)
            self.tracer.job.check()

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS or len(self.tracer.steps) > _MAX_PRIMITIVES:
            detail = (
                f"A program may have {MAX_STEPS:,} steps once its loops are unrolled. "
                "Work on whole tensors instead."
            )
            raise too_large(detail, MAX_STEPS)

    def note_choice(self, *values: object) -> None:
        """`/v1/plan` must know if a comparison or a branch looks at a length that it assumed."""
        if numbers := tuple(value for value in values if isinstance(value, int | float)):
            self.tracer.choices.append((self.tracer.origin, numbers))

    def apply(self, op: Op, *arguments: Value) -> Value:
        """For the parts of a step, which are not counted as steps themselves."""
        self.spend()
        return self.tracer.apply(op, *arguments)

    def is_known(self, value: Value) -> bool:
        """Whether it follows from constants, shapes and inputs that are one number."""
        seen, pending = set(), [value.node]
        while pending:
            node = pending.pop()
            if node not in self._known and node not in seen:
                if node.input is not None and node.spec.size != 1:
                    return False
                self.spend()
                seen.add(node)
                pending += node.step.arguments if node.step else ()
        self._known |= seen
        return True

    def may_ask_type(self, *values: Value) -> bool:
        """Whether to look at plain numbers for the type that they give, rather than assume it."""
        self._type_questions += 1
        return (
            self._type_questions <= _MOST_TYPE_QUESTIONS
            and all(source.has_data or source.size != 1 for source in self.tracer.sources.values())
            and all(map(self.is_known, values))
        )

    def read(self, value: Value) -> Array:
        if value.node.constant is not None:
            return value.node.constant
        if value.node not in self._read:
            self._read[value.node] = self.tracer.read(value)
        return self._read[value.node]

    def charge_for_stage(self) -> None:
        """Each stage walks the graph so far, which a long loop of them must not do for ever."""
        self.spend(200 + len(self.tracer.steps) // 4)


_CURRENT: ContextVar[Session] = ContextVar("session")


def session() -> Session:
    """The library's functions find it here, so that their signatures can be NumPy's own."""
    return _CURRENT.get()


@contextlib.contextmanager
def tracing(tracer: Tracer) -> Iterator[None]:
    token, idle = _CURRENT.set(Session(tracer)), tracer.before_stage
    tracer.before_stage = session().charge_for_stage
    try:
        yield
    finally:
        # Otherwise the two would keep each other, and the inputs, until a collection.
        tracer.before_stage = idle
        _CURRENT.reset(token)
