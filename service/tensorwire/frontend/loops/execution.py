"""One run of a compiled loop: its values go in, it may call back, and its values come out."""

import ast
import time
from collections.abc import Callable, Sequence
from typing import Any

from tensorwire.cpu.loops import Heap, NativeGraph, UnrepresentableError
from tensorwire.cpu.loops.layout import SITE_WORDS, WORD
from tensorwire.frontend import python
from tensorwire.frontend.loops import iterators, packing
from tensorwire.frontend.loops.boxing import Boxer
from tensorwire.frontend.loops.builder import Site
from tensorwire.frontend.loops.interpreted import type_of_result
from tensorwire.frontend.loops.memory import Memory
from tensorwire.frontend.loops.places import Place, Surroundings, items_of
from tensorwire.frontend.loops.translation import ENDING, ENDINGS, RESULT, ROUNDS, Translation
from tensorwire.frontend.loops.types import ArrayType, NumberType, Static, TupleType
from tensorwire.frontend.loops.unboxing import Unboxer, lists_in, number_word
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.python.compiler.comprehensions import MADE
from tensorwire.frontend.python.exceptions import catchable, for_host
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.objects import ABSENT


class Execution:
    """Making one changes nothing that a program can see. It may raise `NotCompiledError`."""

    def __init__(
        self, translation: Translation, surroundings: Surroundings, account: Callable[[int], None]
    ) -> None:
        if not iterators.is_in_step(surroundings.iterator):
            raise NotCompiledError("it loops over a dict or a set that has changed")
        self._translation, self._surroundings = translation, surroundings
        self._memory = Memory(Heap(session().tracer.job, account))
        self._unboxer = unboxer = Unboxer(translation.types, surroundings, self._memory)
        given = [
            (surroundings[slot.place], kind, slot)
            for slot, kind in translation.inputs.items()
            if slot.place and not isinstance(kind, Static)
        ]
        for value, kind, slot in given if translation.written else ():
            for tensor, source in unboxer.tensors(value, kind, slot):
                if source in translation.written:
                    self._memory.make_writable(tensor)
        self._inputs = [
            word for value, kind, _ in given for word in unboxer.words(value, kind, (kind,))
        ]
        if translation.reshapes_matrices and not self._memory.has_c_order:
            raise NotCompiledError("it reshapes matrices, and one may not be in C order")
        self._memory.has_c_order &= not translation.transposes
        self._results = self._boxer(unboxer.batches)
        self.rounds, self.native_seconds = 0, 0.0

    @property
    def lost_a_layout(self) -> bool:
        return self._memory.lost_a_layout

    @property
    def displaced_bytes(self) -> int:
        return self._memory.heap.displaced_bytes

    def finish_loop(self, loop: ast.stmt, native: NativeGraph) -> python.Jump:
        """It raises `UnrepresentableError` if only a new run can go on."""
        run, started = current(), time.perf_counter()
        job, heap = session().tracer.job, self._memory.heap
        outcome = native.run(job, self._inputs, heap, run.poll_if_due, self._interpret)
        self.native_seconds = time.perf_counter() - started
        if outcome.failed is None:
            return self._ended(loop, self._write_back(outcome.outputs, self._list_to_pack()))
        site = self._translation.sites[outcome.failed]
        operands = self._operands(site, outcome.operands)
        if run.in_try:
            self._skip(loop, self._write_back(outcome.outputs), is_exhausted=False)
        self._do(site, operands)
        raise UnrepresentableError

    def _boxer(self, originals: Any = None) -> Boxer:
        return Boxer(self._translation.types, self._surroundings, self._memory, originals)

    def _operands(self, site: Site, words: Sequence[int]) -> list[Any]:
        boxer = self._boxer()
        if site.work.packs and (packed := boxer.packed(words[0], site.operands[0][0])):  # type: ignore[arg-type]
            return [[packed]]
        return boxer.values(words, site.operands, site.lengths_only)

    def _do(self, site: Site, operands: list[Any]) -> Any:
        """What the interpreter would, with its errors."""
        work, run = site.work, current()
        if work.action is None:
            raise UnrepresentableError
        run.node = site.node
        # As within a `try`, nothing is put off, since the operands will soon be gone.
        run.tries.append(False)
        try:
            return for_host(work.action, *[self._surroundings] * work.needs_surroundings, *operands)
        except BaseException as error:
            if site.in_try and catchable(error):
                raise UnrepresentableError from None
            raise
        finally:
            run.tries.pop()

    def _interpret(self, number: int, words: Sequence[int], slots: int) -> list[int]:
        site = self._translation.sites[number]
        assert site.result
        current().spend()
        if site.work.compacts:
            table: Any = site.operands[0][0]
            self._results.compact(table, words)
            return []
        try:
            operands = self._operands(site, words)
            result, (kind,) = self._do(site, operands), site.result
        except BaseException as error:
            # The variables are in registers, where no handler can see them.
            if current().in_try and catchable(error):
                raise UnrepresentableError from None
            raise
        if site.work.changes_first:
            target: Any = site.operands[0][0]
            self._memory.array(target, words[: 2 + 2 * target.rank])[...] = operands[0].array()
        if type_of_result(self._surroundings, result) != kind:
            raise UnrepresentableError
        parts = (
            zip(items_of(result), kind.items, strict=True)
            if isinstance(kind, TupleType)
            else [(result, (kind,))]
        )
        results: list[int] = []
        for at, (part, (own,)) in enumerate(parts):
            if isinstance(own, ArrayType):
                # As from `matrix_power(a, 1)`. A copy would not follow the operand's changes.
                if any(part is each for each in operands):
                    raise UnrepresentableError
                self._memory.has_c_order &= part.in_c_order
                if self._translation.reshapes_matrices and not part.in_c_order:
                    raise UnrepresentableError
                results += self._memory.heap.hold_copy(slots + at * SITE_WORDS * WORD, part.array())
            elif isinstance(own, NumberType):
                results.append(number_word(part, own.dtype))
        return results

    def _list_to_pack(self) -> Any:
        if name := self._translation.module_that_takes:
            module, made = (self._surroundings[Place("variable", None, x)] for x in (name, MADE))
            return made if packing.is_numpy(module) else None
        return None

    def _write_back(self, words: Sequence[int], to_pack: Any = None) -> dict[Any, Any]:
        """Returns the values of the places that only the loop's end has."""
        translation, boxer = self._translation, self._results
        values = boxer.values(words, [*translation.outputs.values()])
        for batch in self._unboxer.batches:
            if translation.changed_lists.isdisjoint(lists_in(batch.kind)):
                continue
            if batch.objects[0] is to_pack and (
                packed := boxer.packed(batch.headers[0, 0], batch.kind)
            ):
                to_pack[:] = [packed]
            else:
                boxer.refill(batch)
        self._memory.finish()
        exits: dict[Any, Any] = {}
        for place, value in zip(translation.outputs, values, strict=True):
            if value is not ABSENT:
                (exits if place.kind == "exit" else self._surroundings)[place] = value
        return exits

    def _skip(self, loop: ast.stmt, exits: dict[Any, Any], is_exhausted: bool) -> None:
        self.rounds = exits.get(ROUNDS, 0)
        if isinstance(loop, ast.For) and self._surroundings.iterator is not None:
            iterators.finish(loop, self._surroundings.iterator, self.rounds, is_exhausted)

    def _ended(self, loop: ast.stmt, exits: dict[Any, Any]) -> python.Jump:
        ending: Any = ENDINGS[exits.get(ENDING, 0)]
        self._skip(loop, exits, ending == "exhausted")
        return python.Jump(ending, exits.get(RESULT))
