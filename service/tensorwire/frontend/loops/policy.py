"""Decides when a loop is worth compiling or waiting for."""

import ast
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.loops import UnrepresentableError
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.loops import iterators
from tensorwire.frontend.loops.execution import Execution
from tensorwire.frontend.loops.places import NotWorthCopyingError, Surroundings
from tensorwire.frontend.loops.records import (
    WORTH_COMPILING,
    Record,
    RestartError,
    compiled,
    record_of,
)
from tensorwire.frontend.loops.translation import Translation
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.python.run import current
from tensorwire.ir.printer import print_graph

Loop = ast.For | ast.While

# About what compiling takes. A run waits for that if it spends longer in the loop.
_COMPILE_SECONDS, _COMPILE_SECONDS_PER_STEP = 0.02, 0.0003
_FUNCTION_SECONDS_PER_STEP = 0.003
# How long the interpreter goes on between two offers of a loop, at most.
_OFFER_SECONDS = 0.002
# What a run may lose by going in and out of one short loop.
_MOST_LOST_SECONDS = 0.005
# What a loop may always spend on going in. For more, it must look like saving as much.
_FREE_SECONDS = 0.0002
# Before a dear look at a loop's values, the interpreter is timed on up to this many rounds.
_MOST_ROUNDS_TIMED = 16
# A loop that has kept less than this is not blamed for a want of memory.
_HOARD_BYTES = 1 << 20


@dataclass
class _Progress:
    """What one run knows of a loop."""

    record: Record
    offered_at: float = 0
    # How many rounds the interpreter was told to run then.
    rounds: int = 0
    offers: int = 0
    round_seconds: float = math.inf
    seconds: float = 0
    lost_seconds: float = 0


def _seconds_to_compile(translation: Translation) -> float:
    """It may have to queue behind a whole function, which is far slower to compile."""
    ahead = [each for each in COMPILER.waiting_keys() if isinstance(each, Translation)]
    steps = sum(each.step_count for each in ahead if each.is_whole_function)
    own = _COMPILE_SECONDS + translation.step_count * _COMPILE_SECONDS_PER_STEP
    return own + steps * _FUNCTION_SECONDS_PER_STEP


class Loops:
    """One for each run."""

    # For tests: every loop is compiled when it is first offered, and waited for.
    at_once: ClassVar[bool] = False

    def __init__(self, host: python.Host) -> None:
        self._host = host
        # Whether any loop was native, or will be in a later run.
        self.ran = False
        self._progress: dict[Loop, _Progress] = {}
        self._reserved = 0
        # Those whose native code has given back an array without knowing its layout.
        self.lost_layouts: set[Record] = set()
        # Those that may have kept much that the program had dropped from its lists and dicts.
        self._hoarders: set[Record] = set()
        # The time in native loops so far, and how often a loop's code was not at hand.
        self.native_seconds, self.compilations = 0.0, 0

    def reconsider(self, refusal: TensorwireError) -> None:
        """Native code may have lacked a layout or some memory that the interpreter would have."""
        # A write to a read-only array stands for a ValueError.
        may_be_about_layout = python.exception_of(refusal) in (None, ValueError)
        if refusal.code == "INVALID_PROGRAM" and may_be_about_layout:
            suspects = self.lost_layouts
        else:
            suspects = self._hoarders if refusal.code == "LIMIT_EXCEEDED" else set()
        for record in suspects:
            record.pause()
        if suspects:
            raise RestartError

    def explain(self, loop: Loop, frame: python.Frame, iterator: Iterator[Any] | None) -> str:
        line, _ = current().source.position(loop)
        translation = Translation(loop, Surroundings(frame, iterator))
        if translation.graph is None:
            return f"The loop at line {line} is interpreted: {translation.refusal}."
        return f"The loop at line {line} is native:\n{print_graph(translation.graph)}"

    def run(
        self, loop: Loop, frame: python.Frame, iterator: Iterator[Any] | None
    ) -> python.Jump | int:
        """As `Host.run_loop`."""
        started = time.perf_counter()
        progress = self._progress.get(loop) or self._begin(loop, started)
        if progress.lost_seconds > _MOST_LOST_SECONDS:
            return python.NEVER
        record = progress.record
        to_come = self._take_time(progress, iterator, started)
        # The first round often changes types, so a look at long lists before it is wasted.
        is_dear = record.suiting_seconds > max(record.round_seconds, _FREE_SECONDS)
        if progress.offers == 1 and is_dear and not self.at_once:
            # One round alone seems far slower than it is, and so worth any copy.
            rounds = math.ceil(record.suiting_seconds / max(record.round_seconds, 1e-7))
            return self._interpret(progress, min(rounds, _MOST_ROUNDS_TIMED))
        if iterators.has_run_out(iterator):
            return self._decline(progress)
        worth = math.inf if self.at_once else _FREE_SECONDS + max(to_come, record.saved_seconds)
        try:
            found = record.suiting(lambda: Surroundings(frame, iterator, most_seconds=worth))
        except NotWorthCopyingError:
            return self._decline(progress)
        if found:
            translation, surroundings = found
        else:
            # Types often settle in the first rounds, and may then suit what there is.
            is_early = progress.offers <= (4 if record.translations else 1)
            if not self.at_once and (is_early or record.seconds + to_come < WORTH_COMPILING):
                return self._decline(progress)
            translation = record.translate(surroundings := Surroundings(frame, iterator))
            self.compilations += 1
        if translation.graph is None:
            return self._decline(progress, is_hopeless=True, cost=time.perf_counter() - started)
        if surroundings.copy_seconds > worth:
            return self._decline(progress)
        self.ran = True
        if (native := COMPILER.get(translation)) is None:
            waits = self.at_once or progress.seconds + to_come > _seconds_to_compile(translation)
            self.compilations += 1
            if (native := compiled(translation, waits)) is None:
                return self._decline(progress, is_hopeless=waits, is_compiling=True)
            started = time.perf_counter()
        try:
            execution = Execution(translation, surroundings, self.account)
        except NotCompiledError:
            return self._decline(progress, is_hopeless=True, cost=time.perf_counter() - started)
        try:
            jump = execution.finish_loop(loop, native)
        except UnrepresentableError:
            record.pause()
            raise RestartError from None
        finally:
            if execution.lost_a_layout:
                self.lost_layouts.add(record)
            if execution.displaced_bytes > _HOARD_BYTES:
                self._hoarders.add(record)
        self.native_seconds += execution.native_seconds
        overhead = time.perf_counter() - started - execution.native_seconds
        record.saved_seconds = (execution.rounds + 1) * min(record.round_seconds, 1)
        if not self.at_once:
            progress.lost_seconds += overhead - record.saved_seconds
        progress.rounds = 0
        return jump

    def _begin(self, loop: Loop, now: float) -> _Progress:
        progress = self._progress[loop] = _Progress(record_of(loop))
        if now < progress.record.paused_until:
            progress.lost_seconds = math.inf
        return progress

    def _take_time(self, progress: _Progress, iterator: Iterator[Any] | None, now: float) -> float:
        """Count the rounds since the last offer. Returns the seconds that the rest may take."""
        progress.offers += 1
        if not progress.rounds:
            return 0
        # The time may include what ran between two starts of the loop, so it is trusted slowly.
        each = min((now - progress.offered_at) / progress.rounds, 2 * progress.round_seconds)
        progress.round_seconds = progress.record.round_seconds = each
        progress.seconds += each * progress.rounds
        progress.record.seconds += each * progress.rounds
        left = None if iterator is None else iterators.rounds_left(iterator)
        return progress.seconds if left is None else each * left

    def _decline(
        self,
        progress: _Progress,
        is_hopeless: bool = False,
        is_compiling: bool = False,
        cost: float = 0,
    ) -> int:
        """Offers come ever more seldom, so that they cost little. `cost` is this one's seconds."""
        rounds = 1 if progress.offers <= 4 else 2 * max(progress.rounds, 1)
        if is_hopeless:
            # Finding the types of long lists can take as long as many rounds.
            cost_in_rounds = int(cost / max(progress.record.round_seconds, 1e-7))
            rounds = 8 * max(progress.rounds, cost_in_rounds, 1)
        elif is_compiling:
            rounds = max(1, int(_OFFER_SECONDS / max(progress.record.round_seconds, 1e-7)))
        elif progress.rounds:
            rounds = max(1, min(rounds, int(_OFFER_SECONDS / max(progress.round_seconds, 1e-7))))
        return self._interpret(progress, rounds)

    @staticmethod
    def _interpret(progress: _Progress, rounds: int) -> int:
        progress.rounds, progress.offered_at = rounds, time.perf_counter()
        return rounds

    def account(self, nbytes: int) -> None:
        """Loops take turns, so a run reserves the most that any one of them holds."""
        if nbytes > self._reserved:
            more = max(nbytes - self._reserved, 1 << 16)
            self._host.reserve(more)
            self._reserved += more
