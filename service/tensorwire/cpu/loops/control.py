"""Emits loops, branches, variables and calls."""

from collections.abc import Iterator

from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.loops.code import Held, Strided, from_words
from tensorwire.cpu.loops.emitter import RULES, Emitter, fallback_of, has_maps
from tensorwire.cpu.loops.layout import word_count
from tensorwire.cpu.loops.shortcuts import SITES_PER_CALL, shortcut_for
from tensorwire.ir import control
from tensorwire.ir.graph import Graph, Step
from tensorwire.ir.nested import Nested

# About what a call of native code costs, in rounds.
_CALL_FUEL = 16


def variables_in(graph: Graph) -> Iterator[control.Variable]:
    for step in graph.steps:
        if isinstance(step.op, control.Read | control.Write):
            yield step.op.variable
        elif isinstance(step.op, Nested):
            for _, inner in step.op.graphs():
                yield from variables_in(inner)


@RULES.register(control.Block)
def _block(emitter: Emitter, step: Step) -> None:
    assert isinstance(step.op, control.Block)
    end = emitter.ends[step.op.name_] = emitter.code.new_label()
    if isinstance(step.op, control.Attempt):
        emitter.end_of_attempt = end
    emitter.emit(step.op.body)
    emitter.code.jump(end, then_enter=end)


@RULES.register(control.Loop)
def _loop(emitter: Emitter, step: Step) -> None:
    assert isinstance(step.op, control.Loop)
    outer = emitter.loop, emitter.may_have_queued
    # A loop over single numbers then has no need to look at the queue.
    if not (queues := has_maps(step.op.body)):
        emitter.finish_queue()
    emitter.loop, emitter.may_have_queued = step, queues
    top, emitter.ends[step.op.name_] = emitter.code.new_label(), emitter.code.new_label()
    emitter.code.jump(top, then_enter=top)
    emitter.emit(step.op.body)
    emitter.poll()
    emitter.code.jump(top, then_enter=emitter.ends[step.op.name_])
    emitter.loop, emitter.may_have_queued = outer


@RULES.register(control.Branch)
def _branch(emitter: Emitter, step: Step, condition: Elements) -> None:
    assert isinstance(step.op, control.Branch)
    with emitter.code.if_(condition):
        emitter.emit(step.op.then)
    with emitter.code.else_():
        emitter.emit(step.op.otherwise)


@RULES.register(control.Leave)
def _leave(emitter: Emitter, step: Step) -> None:
    assert isinstance(step.op, control.Leave)
    emitter.code.jump(emitter.ends[step.op.block])


@RULES.register(control.Read)
def _read(emitter: Emitter, step: Step) -> Held:
    assert isinstance(step.op, control.Read)
    variable = step.op.variable
    words = [each.value for each in emitter.words_of(variable)]
    return from_words(variable.dtype, words) if variable.rank else words[0]


@RULES.register(control.Write)
def _write(emitter: Emitter, step: Step, value: Held) -> None:
    assert isinstance(step.op, control.Write)
    variable = step.op.variable
    words = value.words if isinstance(value, Strided) else (emitter.standard(value),)
    places = emitter.words_of(variable)
    if variable.rank or variable.dtype == control.LIST:
        emitter.code.hold(words[0], 1)
        emitter.code.hold(places[0].value, -1)
    for place, word in zip(places, words, strict=True):
        place.value = word


@RULES.register(control.FailIf)
def _fail_if(emitter: Emitter, step: Step, condition: Elements) -> None:
    if step.arguments[0].constant is None:
        emitter.fail_if(condition, step)
    else:
        emitter.fail(step)


@RULES.register(control.Call)
def _call(emitter: Emitter, step: Step, *arguments: Held) -> list[Held]:
    assert isinstance(step.op, control.Call)
    code, fallback = emitter.code, fallback_of(step)
    assert fallback
    results = [node.spec for node in step.results]
    emitter.most_words = max(emitter.most_words, sum(map(word_count, results)))
    emitter.finish_queue()
    emitter.hand_over(fallback)
    slots = code.new_sites(SITES_PER_CALL)

    def ask_python() -> None:
        assert fallback
        code.ask(fallback.number, code.let(f"ptrtoint ptr {slots} to i64"))

    if step.op.shortcut is None:
        ask_python()
    else:
        shortcut = shortcut_for(step.op.shortcut, step.specs)
        emitter.callees.append(shortcut)
        given = [("ptr", each) for each in ("%words", slots, "%callback", "%loan")]
        work = code.integer(code.call_at(shortcut.address, *given, ("i64", shortcut.kernel)))
        with code.rarely(work.equals(0)):
            ask_python()
        emitter.spend(work + _CALL_FUEL)
    return code.read_values("%words", results)
