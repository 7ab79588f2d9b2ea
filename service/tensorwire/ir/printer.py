"""Writes a graph as text, with a line for each step and its nested graphs indented."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.errors import quote
from tensorwire.ir.control import LIST, Instruction, Symbol
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.memory import Map
from tensorwire.ir.nested import Copied, InBlocks, InPlace, Nested
from tensorwire.ir.op import Primitive

_INDENT = "  "


def print_graph(
    graph: Graph,
    output_names: Mapping[Node, str] = {},
    remark: Callable[[Step], str] = lambda _: "",
) -> str:
    """`remark` gives what the target has to say of a step, such as its tiles."""
    printer = _Printer(remark)
    named = [node for node in graph.inputs if node.constant is None or node.spec.shape]
    lines = [f"{_kind_of(node)} {printer.declared(node)}" for node in named]
    lines += printer.steps(graph)
    for node in graph.outputs:
        name = f"{_shown(output_names[node])} = " if node in output_names else ""
        lines.append(f"output {name}{printer.name(node)}")
    return "\n".join(lines)


def _kind_of(node: Node) -> str:
    return "constant" if node.constant is not None else "input"


def _shown(name: str) -> str:
    """Users choose names, so any but a plain one is quoted."""
    is_plain = name.replace(".", "_").isidentifier()
    return name if is_plain else quote(name.strip())


def _call(op: Primitive, arguments: list[str]) -> str:
    if isinstance(op, Instruction):
        return op.spelled(arguments)
    if isinstance(op, Copied):
        return f"copy of {_call(op.view, arguments)}"
    if isinstance(op, InPlace):
        return f"{_call(op.op, arguments)} in place"
    if isinstance(op, Nested):
        return f"{op.heading()} ({', '.join(arguments)})"
    name, _, parameters = repr(op).removesuffix(")").partition("(")
    return f"{name}({', '.join(filter(None, [*arguments, parameters]))})"


def _place(step: Step) -> str:
    if step.origin.line:
        return f"line {step.origin.line}"
    return step.origin.step and f"step {_shown(step.origin.step)}"


class _Printer:
    def __init__(self, remark: Callable[[Step], str]) -> None:
        self._remark = remark
        self._names: dict[Node, str] = {}
        self._symbols: dict[Symbol, str] = {}
        self._numbers = itertools.count()

    def name(self, node: Node) -> str:
        if node.constant is not None and not node.spec.shape:
            return str(node.constant[()])
        if node not in self._names:
            self._names[node] = _shown(node.input) if node.input else f"%{next(self._numbers)}"
        return self._names[node]

    def _length(self, length: int | Symbol) -> str:
        if isinstance(length, Symbol):
            return self._symbols.setdefault(length, f"n{len(self._symbols)}")
        return str(length)

    def declared(self, node: Node) -> str:
        if node.spec.dtype == LIST:
            return f"{self.name(node)}: list"
        lengths = ", ".join(map(self._length, node.spec.shape))
        return f"{self.name(node)}: {DTYPE_NAMES[node.spec.dtype]}[{lengths}]"

    def steps(self, graph: Graph) -> Iterator[str]:
        for step in graph.steps:
            results = ", ".join(map(self.declared, step.results))
            call = _call(step.op, [*map(self.name, step.arguments)])
            line = f"{results} = {call}" if results else call
            inner = list(self._nested(step))
            comment = self._remark(step) or ("" if inner else _place(step))
            yield line + ":" * bool(inner) + (comment and f"  # {comment}")
            yield from inner

    def _nested(self, step: Step) -> Iterator[str]:
        if not isinstance(step.op, Nested):
            return
        if isinstance(step.op, InBlocks):
            yield from self._parts(step, step.op)
        if isinstance(step.op, Map):
            self._names |= zip(step.op.body.inputs, map(self.name, step.arguments[1:]), strict=True)
        for lead, graph in step.op.graphs():
            lines = list(self.steps(graph))
            if not set(graph.outputs) <= set(step.results):
                lines.append(f"yield {', '.join(map(self.name, graph.outputs))}")
            if lead and isinstance(step.op, InBlocks):
                lines = [f"{lead}:", *(_INDENT + line for line in lines)]
            elif lead:
                yield f"{lead}:"
            yield from (_INDENT + line for line in lines)

    def _parts(self, step: Step, op: InBlocks) -> Iterator[str]:
        if op.consumer:
            self._names[op.consumer.graph.inputs[0]] = "blocks"
        for node, read in zip(op.blocks.body.inputs, op.blocks.inputs, strict=True):
            whole = self.name(step.arguments[read.argument])
            if set(read.axes) == {None}:
                self._names[node] = whole
            else:
                yield f"{_INDENT}{self.declared(node)} = block of {whole}"
