"""Decides when a loop is worth compiling or waiting for, and keeps what was compiled."""

import ast
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from tensorwire.core.lru import LruCache
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.loops import NativeGraph, UnrepresentableError
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.loops import iterators
from tensorwire.frontend.loops.execution import Execution
from tensorwire.frontend.loops.places import Surroundings
from tensorwire.frontend.loops.translation import Translation
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.python.run import current
from tensorwire.ir.printer import print_graph

Loop = ast.For | ast.While

# In seconds of interpreting, spent over all runs or still to come in this one.
_WORTH_COMPILING = 0.02
# About what compiling takes. A run waits for that if it spends longer in the loop.
_COMPILE_SECONDS, _COMPILE_SECONDS_PER_STEP = 0.02, 0.0003
_WAIT_BETWEEN_POLLS = 0.005
# How long the interpreter goes on between two offers of a loop, at most.
_OFFER_SECONDS = 0.002
# How long a loop stays with the interpreter once it has made a request start again.
_PAUSE_SECONDS = 60
# What a run may lose by going in and out of one short loop.
_MOST_LOST_SECONDS = 0.005
_MOST_TRANSLATIONS = 6
_CACHE_BYTES = 16 << 20
# A node is one of the text, or a step of a graph.
_RECORD_BYTES, _BYTES_PER_NODE = 4 << 10, 1 << 10


class RestartError(BaseException):
    """Native code met what it cannot represent. Run the request again from its start."""


@dataclass
class _Record:
    """What all runs know of a loop."""

    # The newest first. It is replaced whole, since threads share it.
    translations: tuple[Translation, ...] = ()
    # Spent in the interpreter since it was last translated.
    seconds: float = 0
    round_seconds: float = math.inf
    paused_until: float = 0


@dataclass
class _Progress:
    """What one run knows of a loop."""

    record: _Record
    offered_at: float = 0
    # How many rounds the interpreter was told to run then.
    rounds: int = 0
    offers: int = 0
    round_seconds: float = math.inf
    seconds: float = 0
    lost_seconds: float = 0


_RECORDS: LruCache[_Record] = LruCache(_CACHE_BYTES)


def _keep(loop: Loop, record: _Record) -> None:
    steps = sum(each.step_count for each in record.translations)
    nbytes = _RECORD_BYTES + (sum(1 for _ in ast.walk(loop)) + steps) * _BYTES_PER_NODE
    # It must be kept even so, or a request could start again for ever.
    _RECORDS.put(loop, record, min(nbytes, _CACHE_BYTES // 2))


def _pause(loop: Loop, record: _Record) -> None:
    record.paused_until = time.perf_counter() + _PAUSE_SECONDS
    _keep(loop, record)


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
        self._lost_layouts: set[Loop] = set()

    def reconsider(self, refusal: TensorwireError) -> None:
        """The run may have been refused for want of a layout that the interpreter would know."""
        # A write to a read-only array stands for a ValueError.
        may_be_about_layout = python.exception_of(refusal) in (None, ValueError)
        if self._lost_layouts and refusal.code == "INVALID_PROGRAM" and may_be_about_layout:
            for loop in self._lost_layouts:
                _pause(loop, self._progress[loop].record)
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
        if session().raises_float_errors:
            return self._decline(progress, is_hopeless=True)
        for translation in record.translations:
            if translation.suits(surroundings := Surroundings(frame, iterator)):
                break
        else:
            # Types often settle in the first rounds, and may then suit what there is.
            is_early = progress.offers <= (4 if record.translations else 1)
            if not self.at_once and (is_early or record.seconds + to_come < _WORTH_COMPILING):
                return self._decline(progress)
            translation = Translation(loop, surroundings := Surroundings(frame, iterator))
            record.translations = translation, *record.translations[: _MOST_TRANSLATIONS - 1]
            record.seconds = 0
            _keep(loop, record)
        if translation.graph is None:
            return self._decline(progress, is_hopeless=True)
        self.ran = True
        compiling = _COMPILE_SECONDS + translation.step_count * _COMPILE_SECONDS_PER_STEP
        waits = self.at_once or progress.seconds + to_come > compiling
        if (native := COMPILER.get(translation)) is None:
            if (native := self._compile(translation, waits)) is None:
                return self._decline(progress, is_hopeless=waits)
            started = time.perf_counter()
        try:
            execution = Execution(translation, surroundings, self._account)
        except NotCompiledError:
            return self._decline(progress, is_hopeless=True)
        try:
            jump = execution.finish_loop(loop, native)
        except UnrepresentableError:
            _pause(loop, record)
            raise RestartError from None
        finally:
            if execution.lost_a_layout:
                self._lost_layouts.add(loop)
        overhead = time.perf_counter() - started - execution.native_seconds
        if not self.at_once:
            progress.lost_seconds += overhead - (execution.rounds + 1) * min(
                record.round_seconds, 1
            )
        progress.rounds = 0
        return jump

    def _begin(self, loop: Loop, now: float) -> _Progress:
        if (record := _RECORDS.get(loop)) is None:
            _keep(loop, record := _Record())
        progress = self._progress[loop] = _Progress(record)
        if now < record.paused_until:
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

    def _decline(self, progress: _Progress, is_hopeless: bool = False) -> int:
        """Offers come ever more seldom, so that they cost little."""
        rounds = 1 if progress.offers <= 4 else 2 * max(progress.rounds, 1)
        if is_hopeless:
            rounds = 8 * max(progress.rounds, 1)
        elif progress.rounds:
            rounds = max(1, min(rounds, int(_OFFER_SECONDS / max(progress.round_seconds, 1e-7))))
        progress.rounds, progress.offered_at = rounds, time.perf_counter()
        return rounds

    def _compile(self, translation: Translation, waits: bool) -> NativeGraph | None:
        graph = translation.graph
        assert graph
        COMPILER.submit(translation, lambda: NativeGraph(graph))
        while waits and COMPILER.is_waiting(translation):
            COMPILER.wait(translation, _WAIT_BETWEEN_POLLS)
            current().refuel()
        return COMPILER.get(translation)  # type: ignore[no-any-return]

    def _account(self, nbytes: int) -> None:
        """Loops take turns, so a run reserves the most that any one of them holds."""
        if nbytes > self._reserved:
            more = max(nbytes - self._reserved, 1 << 16)
            self._host.reserve(more)
            self._reserved += more
