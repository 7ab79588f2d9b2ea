"""The state of one run of a program, as NumPy's functions see it."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from tensorwire.core.arrays import Array
from tensorwire.frontend import python
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.graph import Node, Origin
from tensorwire.ir.op import Op
from tensorwire.ir.tracer import NotTraceableError, Tracer, Value

# A longer trace, with its loops unrolled, is not worth a plan.
MOST_TRACED_STEPS = 10_000
# In steps: what a millisecond of plain Python counts for.
_POLL_EFFORT = 25
# With the casts and the parts of composites that steps turn into.
_MOST_TRACED_EFFORT = 6 * MOST_TRACED_STEPS
# Each answer lengthens the key of the plan, and a plan with a long key is not kept.
_MOST_TYPE_QUESTIONS = 16


class Session:
    run: python.Run
    # The `Link` to its helper process, which the host makes.
    libraries: Any

    def __init__(self, tracer: Tracer, seed: int | None = None) -> None:
        self.tracer = tracer
        # The request's, for the random numbers that the program does not seed itself.
        self.seed = seed
        # The same tracer, if it computes as it goes.
        self.eager = tracer if isinstance(tracer, EagerTracer) else None
        # In an update: the entry's tensors, by the names of the inputs that `load` would read.
        self.being_updated: dict[str, Any] = {}
        # Where `+=` rebound a name of each cell that came with no axes.
        self.rebound: dict[object, Origin] = {}
        # What `np.errstate` has spelt out, such as {"over": "raise"}.
        self.error_modes: Mapping[str, str] = {}
        self.raises_float_errors = False
        # What `np.set_printoptions` has changed.
        self.print_options: Mapping[str, Any] = {}
        # Whether the text has imported NumPy, and so is real Python.
        self.imports_numpy = False
        self._steps = self._type_questions = 0
        self._origins: dict[python.Node, Origin] = {}
        self._known: set[Node] = set()
        self._read: dict[Node, Array] = {}

    @property
    def wraps_unsigned(self) -> bool:
        return self.error_modes.get("over") == "ignore"

    def set_error_modes(self, modes: Mapping[str, str]) -> None:
        self.error_modes, self.raises_float_errors = modes, "raise" in modes.values()

    @property
    def errors_can_be_seen(self) -> bool:
        return self.run.in_try or self.raises_float_errors

    def origin_of(self, node: python.Node) -> Origin:
        if node not in self._origins:
            line, column = self.run.source.position(node)
            self._origins[node] = Origin(line=line, column=column)
        return self._origins[node]

    def locate(self) -> None:
        """The steps that come next belong to what the interpreter is carrying out."""
        origin = self.origin_of(self.run.node)
        if self.eager:
            self.eager.runs_at_once = self.errors_can_be_seen
            self.eager.move_to(origin)
        else:
            self.tracer.origin = origin

    def spend(self, ticks: int = 1) -> None:
        self.run.spend(ticks)

    def poll(self) -> None:
        self.tracer.job.check()
        self.tracer.effort += _POLL_EFFORT
        if not self.eager and self.tracer.effort > min(
            self.tracer.most_effort, _MOST_TRACED_EFFORT
        ):
            raise NotTraceableError("its loops are too long to unroll")

    def count_step(self) -> None:
        self.run.spend(4)
        if not self.eager:
            self._steps += 1
            if self._steps > min(self.tracer.most_effort, MOST_TRACED_STEPS):
                raise NotTraceableError("its loops are too long to unroll")
            if self.errors_can_be_seen:
                raise NotTraceableError("the program may catch an error of this step")

    def apply(self, op: Op, *arguments: Value) -> Value:
        """For the parts of a step, which are not counted as steps themselves."""
        return self.tracer.apply(op, *arguments)

    def is_known(self, value: Value, assuming: bool = False) -> bool:
        """Whether it can be read. In a plan, it must follow from constants and single numbers."""
        if self.eager:
            return True
        seen, pending = set(), [value.node]
        assumed = self.tracer.notes.assumed if self.tracer.notes and not assuming else ()
        while pending:
            node = pending.pop()
            if node not in self._known and node not in seen:
                if node in assumed or (node.input is not None and node.spec.size != 1):
                    return False
                self.spend()
                seen.add(node)
                pending += node.step.arguments if node.step else ()
        if not assuming:
            self._known |= seen
        return True

    def may_ask_type(self, *values: Value) -> bool:
        """Whether to look at plain numbers for the type that they give, rather than assume it."""
        self._type_questions += 1
        sources = self.tracer.sources.values()
        return (
            self._type_questions <= _MOST_TYPE_QUESTIONS
            and all(source.has_data or source.size != 1 for source in sources)
            and all(map(self.is_known, values))
        )

    def has_read(self, value: Value) -> bool:
        """Whether the plan depends on it already."""
        return value.node in self._read

    def read(self, value: Value) -> Array:
        if self.eager or value.node.constant is not None:
            return self.tracer.read(value)
        if value.node not in self._read:
            self._read[value.node] = self.tracer.read(value)
        return self._read[value.node]


_CURRENT: ContextVar[Session] = ContextVar("session")
# The library's functions find it here, so that their signatures can be NumPy's own.
session = _CURRENT.get


@contextlib.contextmanager
def in_session(current: Session) -> Iterator[None]:
    token = _CURRENT.set(current)
    try:
        yield
    finally:
        _CURRENT.reset(token)
