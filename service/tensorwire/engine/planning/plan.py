"""A plan: the steps of a graph in order, each with its kernel, and when each array is freed.

It holds none of a request's data, so it serves any inputs of the same dtypes and shapes.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Origin
from tensorwire.request.sources import Source

# By their nodes' numbers.
Arrays: TypeAlias = dict[int, Array]
Run: TypeAlias = Callable[..., list[Array]]


class Load(NamedTuple):
    number: int
    input: str
    spec: TensorSpec
    origin: Origin


class MainSearch(NamedTuple):
    """The action that is most of a plan's work, if that is a search."""

    position: int
    # Gives two runs that stand in for the action's, for one request. The first announces it.
    halves: Callable[[], tuple[Run, Run]]


class Action(NamedTuple):
    """`run(job, *arguments)` returns the results."""

    run: Run
    arguments: tuple[int, ...]
    results: tuple[int, ...]
    frees: tuple[int, ...]
    origin: Origin
    # Where it stands in for a step that was put off: `(job, *arguments)` raises that step's error.
    recheck: Callable[..., object] | None
    # The lines of a program whose steps it does, in order.
    lines: tuple[int, ...]


def _timed(
    actions: list[Action], note: Callable[[tuple[int, ...], float, float], None]
) -> Iterator[Action]:
    """An action that fails is timed too."""
    for action in actions:
        start = time.perf_counter()
        try:
            yield action
        finally:
            if action.lines:
                note(action.lines, start, time.perf_counter())


class Plan(NamedTuple):
    loads: list[Load]
    constants: Arrays
    # What it takes from the earlier stages of its request.
    carried: frozenset[int]
    actions: list[Action]
    # One action may do many steps.
    step_count: int
    outputs: tuple[int, ...]
    # The most that results and scratch space take at any one time.
    working_bytes: int
    work: float
    has_search: bool
    main_search: MainSearch | None
    # The `bool` inputs of which it reads only whether each byte is 0.
    read_as_truths: frozenset[int]
    # Only for a plan that ends its request.
    named_outputs: tuple[tuple[str, int], ...] = ()
    result_bytes: int = 0
    # For one of its `halves`, the actions that this runs.
    half: list[Action] | None = None

    @property
    def peak_bytes(self) -> int:
        return self.working_bytes + sum(load.spec.nbytes for load in self.loads)

    def load(self, job: Job, sources: Mapping[str, Source], arrays: Arrays) -> None:
        arrays |= self.constants
        for number, name, spec, origin in self.loads:
            if number not in arrays:
                try:
                    arrays[number] = sources[name].load(job, spec.dtype)
                except TensorwireError as error:
                    raise origin.blame(error) from None

    def halves(self) -> tuple["Plan", "Plan"]:
        """For one request: up to the announcement of its main search, and from there on."""
        assert self.main_search
        position, (announce, finish) = self.main_search.position, self.main_search.halves()
        before, (search, *after) = self.actions[:position], self.actions[position:]
        first = [*before, search._replace(run=announce, results=(), frees=())]
        rest = [search._replace(run=finish), *after]
        return self._replace(half=first, outputs=()), self._replace(half=rest)

    def results(self, job: Job, arrays: Arrays) -> dict[str, Array]:
        self._act(job, arrays)
        return {name: arrays[number] for name, number in self.named_outputs}

    def run(self, job: Job, arrays: Arrays) -> list[Array]:
        self._act(job, arrays)
        return [arrays[number] for number in self.outputs]

    def _act(self, job: Job, arrays: Arrays) -> None:
        """Takes each array out of `arrays` after its last use."""
        own = self.half or self.actions
        actions = own if job.note_lines is None else _timed(own, job.note_lines)
        for run, arguments, results, frees, origin, _, _ in actions:
            job.check()
            try:
                made = run(job, *map(arrays.get, arguments))
            except TensorwireError as error:
                self._raise_earlier_error(job, arrays)
                raise origin.blame(error) from None
            # Taken out of the list, so that it keeps none of them alive.
            for number in reversed(results):
                arrays[number] = made.pop()
            for number in frees:
                del arrays[number]

    def _raise_earlier_error(self, job: Job, arrays: Arrays) -> None:
        """A step that was put off, and is still not done, would have failed first."""
        for _, arguments, results, _, origin, recheck, _ in self.actions:
            if recheck and results[0] in arrays:
                try:
                    recheck(job, *map(arrays.get, arguments))
                except TensorwireError as error:
                    raise origin.blame(error) from None
