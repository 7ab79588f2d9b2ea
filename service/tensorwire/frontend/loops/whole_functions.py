"""Decides when a function that has native loops is compiled whole.

Once its loops are native, the few steps around them can take most of a call's time. No request
waits for the compiler, and the code is used only where it has been the quicker: a large step is
better fused by the interpreter's plans.
"""

import math
import time
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.loops import UnrepresentableError
from tensorwire.frontend import python
from tensorwire.frontend.loops.execution import Execution
from tensorwire.frontend.loops.places import NotWorthCopyingError, Surroundings
from tensorwire.frontend.loops.policy import Loops
from tensorwire.frontend.loops.records import (
    WORTH_COMPILING,
    Record,
    RestartError,
    Timings,
    compiled,
    known_record,
    record_of,
)
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.run import current

# Native code frees nothing before it ends, so it may not hold more than this.
_MOST_BYTES = 64 << 20
# So many native calls are timed before the quicker way is chosen.
_TRIALS = 5
_FIRST_RETRIAL = 4


class _Start(NamedTuple):
    """Of a call that is interpreted."""

    size: int
    time: float
    native_seconds: float
    compilations: int


def _size_of(args: Sequence[Any]) -> int:
    return sum([each.size for each in args if type(each) is Tensor]).bit_length()


class WholeFunctions:
    """One for each run."""

    # For tests: every function is compiled when it is first offered, and waited for.
    at_once: ClassVar[bool] = False

    def __init__(self, loops: Loops) -> None:
        self._loops = loops
        self._starts: dict[Any, _Start] = {}

    def run(self, function: python.Function, args: Sequence[Any]) -> python.Jump | None:
        """As `Host.run_call`."""
        loops, size, text = self._loops, _size_of(args), function.code.node
        record = record_of(text) if self.at_once else known_record(text)
        if record and self._is_worth_trying(record, size):
            started = time.perf_counter()
            if jump := self._run_natively(record, function, args):
                timings = record.timings.setdefault(size, Timings())
                timings.native = min(timings.native, time.perf_counter() - started)
                timings.native_calls += 1
                return jump
        self._starts[text] = _Start(
            size, time.perf_counter(), loops.native_seconds, loops.compilations
        )
        return None

    def note_return(self, function: python.Function) -> None:
        loops, start = self._loops, self._starts.pop(function.code.node, None)
        if start and loops.compilations == start.compilations:
            seconds = time.perf_counter() - start.time
            if in_loops := loops.native_seconds - start.native_seconds:
                record = record_of(function.code.node)
                record.seconds += seconds - in_loops
                timings = record.timings.setdefault(start.size, Timings())
                timings.interpreted = min(timings.interpreted, seconds)

    def _is_worth_trying(self, record: Record, size: int) -> bool:
        if session().errors_can_be_seen or time.perf_counter() < record.paused_until:
            return False
        if (timings := record.timings.get(size)) is None:
            return self.at_once
        if timings.native_calls < _TRIALS or timings.native < timings.interpreted:
            return True
        # The trials may have run before its maps were compiled, so it gets more, ever more seldom.
        timings.calls_declined += 1
        if timings.calls_declined >= _FIRST_RETRIAL and timings.calls_declined.bit_count() == 1:
            timings.native_calls = 0
        return not timings.native_calls

    def _run_natively(
        self, record: Record, function: python.Function, args: Sequence[Any]
    ) -> python.Jump | None:
        def surrounded(most_seconds: float = math.inf) -> Surroundings:
            return Surroundings(function.new_frame(), None, (function, *args), most_seconds)

        worth = record.timings.get(_size_of(args), Timings()).interpreted
        try:
            found = record.suiting(lambda: surrounded(math.inf if self.at_once else worth))
        except NotWorthCopyingError:
            return None
        if found:
            translation, surroundings = found
        else:
            if not self.at_once and record.seconds < WORTH_COMPILING:
                return None
            translation = record.translate(surroundings := surrounded())
            self._loops.compilations += 1
        if translation.graph is None:
            return None
        if not (native := COMPILER.get(translation) or compiled(translation, self.at_once)):
            return None
        try:
            execution = Execution(translation, surroundings, self._account)
        except NotCompiledError:
            return None
        try:
            jump = execution.finish_loop(record.text, native)
        except Exception:
            if current().ended:
                raise
            # The interpreter may put off the step that failed, and then never need it.
            record.pause()
            raise RestartError from None
        self._loops.ran = True
        self._loops.native_seconds += execution.native_seconds
        if execution.lost_a_layout:
            self._loops.lost_layouts.add(record)
        return jump

    def _account(self, nbytes: int) -> None:
        if nbytes > _MOST_BYTES:
            raise UnrepresentableError
        self._loops.account(nbytes)
