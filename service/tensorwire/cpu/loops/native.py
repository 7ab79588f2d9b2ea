"""Compiles a graph, and runs it without the GIL."""

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorwire.core.job import Job
from tensorwire.cpu.codegen.native import LoadedCode, compile_functions
from tensorwire.cpu.loops import layout, tasks
from tensorwire.cpu.loops.allocator import allocator
from tensorwire.cpu.loops.control import variables_in
from tensorwire.cpu.loops.emitter import ENTRY, Emitter
from tensorwire.cpu.loops.heap import Heap
from tensorwire.cpu.loops.maps import compile_maps
from tensorwire.cpu.loops.queue import Queue, QueuedMaps
from tensorwire.ir.graph import Graph

_Callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)
_Entry = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, _Callback, *[ctypes.c_void_p] * 5
)
# Takes a fallback's number, its operands' words and its site, and gives its results' words.
Interpret = Callable[[int, Sequence[int], int], Sequence[int]]


class Outcome(NamedTuple):
    # The words of the outputs. After a failed check they mean something only in an `Attempt`.
    outputs: list[int]
    # The fallback of the check that failed, if one did, and the words of its operands.
    failed: int | None
    operands: list[int]


class NativeGraph:
    """It holds nothing of any run, so threads share it."""

    def __init__(self, graph: Graph) -> None:
        emitter = Emitter()
        text = emitter.function_of(graph, [*dict.fromkeys(variables_in(graph))])
        functions = [(emitter.code, text), *([allocator()] if emitter.code.sites else [])]
        self._code = LoadedCode(compile_functions([*functions, *emitter.code.helpers.values()]))
        self._entry = _Entry(self._code.address_of(ENTRY))
        self._callees, self.nbytes = emitter.callees, self._code.nbytes
        self._maps = QueuedMaps(emitter.maps, compile_maps)
        value_words = max(
            sum(layout.word_count(node.spec) for node in nodes)
            for nodes in (graph.inputs, graph.outputs)
        )
        self._values = ctypes.c_int64 * value_words
        self._words = ctypes.c_int64 * emitter.most_words
        self._slots = ctypes.c_int64 * (emitter.code.sites * layout.SITE_WORDS)

    def run(
        self,
        job: Job,
        inputs: Sequence[int],
        heap: Heap,
        poll: Callable[[], object],
        interpret: Interpret,
    ) -> Outcome:
        """Whatever `poll`, `interpret` or the heap raises ends the run, and comes out of this."""
        values, words, slots = self._values(*inputs), self._words(), self._slots()
        slots[:] = [heap.nobody] * len(slots)
        errors: list[BaseException] = []
        queue, loan = Queue(self._maps, job, heap), tasks.TeamLoan(job)

        def serve(request: int, first: int, second: int) -> int:
            loan.end()
            poll()
            if request == layout.COMPILE_MAP:
                queue.compile(first)
            if request in (layout.POLL, layout.COMPILE_MAP):
                return 1
            # Whatever else Python does may read or free the memory that queued maps use.
            queue.run()
            if request == layout.ALLOCATE:
                return heap.allocate(first, second)
            if request == layout.SHARE:
                return loan.share(first, second)
            if request == layout.GROW:
                heap.grow(first, second)
            elif request == layout.RENEW_ARENA:
                heap.renew_arena()
            elif request != layout.RUN_QUEUE:
                results = interpret(request, words[:], first)
                words[: len(results)] = [*results]
            return 1

        def callback(request: int, first: int, second: int) -> int:
            try:
                return 0 if errors else serve(request, first, second)
            except BaseException as error:
                errors.append(error)
                return 0

        addresses = loan.address, values, heap.nobody, queue.address, heap.arena
        try:
            status = self._entry(words, slots, _Callback(callback), *addresses)
        finally:
            loan.end()
        if errors:
            raise errors.pop()
        queue.run()
        return Outcome(values[:], None if status == layout.FINISHED else status, words[:])
