"""Evaluates expressions. On tensors, that adds steps to the graph."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.errors import TensorwireError, quote
from tensorwire.frontend.numpy import constants, library, operators
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    as_tensor,
    items_of,
    iterate,
    list_index,
    truth,
)
from tensorwire.frontend.numpy.indexing import get_item, set_item
from tensorwire.frontend.numpy.library.attributes import attribute_of
from tensorwire.frontend.numpy.objects import Function, Namespace, describe
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.scopes import Scope, bind, signature_of
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.syntax import Syntax
from tensorwire.frontend.numpy.tensors import Tensor, new_result


def item_of(holder: Any, index: Any) -> Any:
    if isinstance(holder, Tensor):
        return get_item(holder, index)
    if isinstance(holder, Namespace) and isinstance(index, str):
        return attribute_of(holder, index)
    if not isinstance(holder, SEQUENCES):
        raise invalid_program(f"Cannot index {describe(holder)}.")
    return holder[list_index(holder, index)]


def assign_item(holder: Any, index: Any, value: Any) -> None:
    session().changes += 1
    if isinstance(holder, Tensor):
        set_item(holder, index, value)
    elif isinstance(holder, list) and isinstance(index, slice):
        places, items = list_index(holder, index), items_of(value)
        if places.step not in (None, 1) and len(holder[places]) != len(items):
            raise invalid_program("A list's slice with a step takes one item for each of its own.")
        holder[places] = items
    elif isinstance(holder, list):
        holder[list_index(holder, index)] = value
    else:
        raise invalid_program(f"Cannot assign to an item of {describe(holder)}.")


class Evaluator:
    def __init__(self, syntax: Syntax, scope: Scope) -> None:
        self.syntax = syntax
        self.scope = scope

    def at(self, node: ast.stmt | ast.expr) -> None:
        """The steps that come next belong to this part of the text."""
        session().tracer.origin = self.syntax.origin_of(node)

    def evaluate(self, node: ast.expr) -> Any:
        try:
            session().spend()
            if type(node) not in _EXPRESSIONS:
                raise invalid_program("This kind of expression is not supported here.")
            value = _EXPRESSIONS[type(node)](self, node)
            if isinstance(value, Tensor):
                value.label = self.syntax.label_of(node)
            return value
        except TensorwireError as error:
            raise self.syntax.origin_of(node).blame(error) from None

    def _constant(self, node: ast.Constant) -> Any:
        if isinstance(node.value, bytes):
            raise invalid_program("Bytes are not supported; write a string, or a list of numbers.")
        return constants.bounded(node.value)

    def _name(self, node: ast.Name) -> Any:
        if holder := self.scope.holder_of(node.id):
            return holder.names[node.id]
        return library.look_up(node.id, self.scope.visible_names())

    def _attribute(self, node: ast.Attribute) -> Any:
        holder = self.evaluate(node.value)
        self.at(node)
        return attribute_of(holder, node.attr)

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += items_of(self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return items

    def _tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._items(node.elts))

    def _list(self, node: ast.List) -> list[Any]:
        return self._items(node.elts)

    def _slice(self, node: ast.Slice) -> slice:
        return slice(
            *[part and self.evaluate(part) for part in (node.lower, node.upper, node.step)]
        )

    def _subscript(self, node: ast.Subscript) -> Any:
        holder, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.at(node)
        return item_of(holder, index)

    def _unary(self, node: ast.UnaryOp) -> Any:
        value = self.evaluate(node.operand)
        self.at(node)
        return operators.unary(type(node.op), value)

    def _binary(self, node: ast.BinOp) -> Any:
        # A long sum is a deep tree, so its left side is walked without recursion.
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.evaluate(chain[-1].left)
        for link in reversed(chain):
            right = self.evaluate(link.right)
            self.at(link)
            try:
                value = operators.binary(type(link.op), value, right)
            except TensorwireError as error:
                raise self.syntax.origin_of(link).blame(error) from None
        return value

    def _compare(self, node: ast.Compare) -> Any:
        left, result = self.evaluate(node.left), True
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            if not truth(result):
                break
            right = self.evaluate(comparator)
            self.at(node)
            session().note_choice(left, right)
            left, result = right, operators.compare(type(op), left, right)
        return result

    def _either(self, node: ast.BoolOp) -> Any:
        for each in node.values[:-1]:
            if truth(value := self.evaluate(each)) == isinstance(node.op, ast.Or):
                return value
        return self.evaluate(node.values[-1])

    def _conditional(self, node: ast.IfExp) -> Any:
        return self.evaluate(node.body if self.holds(node.test) else node.orelse)

    def holds(self, condition: ast.expr) -> bool:
        value = self.evaluate(condition)
        try:
            return truth(value)
        except TensorwireError as error:
            raise self.syntax.origin_of(condition).blame(error) from None

    def _call(self, node: ast.Call) -> Any:
        function, positional, named = self.evaluate(node.func), self._items(node.args), {}
        for keyword in node.keywords:
            if keyword.arg is None or keyword.arg in named:
                raise invalid_program("Name each argument once; `**` is not supported.")
            named[keyword.arg] = self.evaluate(keyword.value)
        self.at(node)
        if isinstance(function, np.dtype) and len(positional) == 1 and not named:
            made = as_tensor(positional[0], function)
            return made if made.ndim else new_result(made.value)
        if not isinstance(function, Function):
            raise invalid_program(f"Cannot call {describe(function)} like this.")
        return function.call(positional, named)

    def define(
        self, name: str, arguments: ast.arguments, own: frozenset[str], run: Callable[[Scope], Any]
    ) -> Function:
        """A function of the program's own, whose body `run` carries out in a new scope."""
        signature, outer, running = signature_of(arguments, self.evaluate), self.scope, False

        def call(positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
            nonlocal running
            if running:
                raise invalid_program(f"{quote(name)} calls itself; write a loop instead.")
            bound, scope = bind(name, signature, positional, named), Scope(outer, own)
            bound.apply_defaults()
            session().spend(4 + len(bound.arguments))
            scope.names |= bound.arguments
            running = True
            result = run(scope)
            running = False
            return result

        return Function(name, call)

    def _lambda(self, node: ast.Lambda) -> Function:
        def run(scope: Scope) -> Any:
            return Evaluator(self.syntax, scope).evaluate(node.body)

        return self.define("lambda", node.args, frozenset(), run)

    def _generator(self, node: ast.GeneratorExp | ast.ListComp) -> Iterator[Any]:
        session().spend(len(node.generators))
        if any(each.is_async for each in node.generators):
            raise invalid_program("Remove `async`.")
        inner = Evaluator(self.syntax, Scope(self.scope, self.syntax.own_names(node)))

        def walk(items: Iterator[Any], clauses: list[ast.comprehension]) -> Iterator[Any]:
            for item in items:
                inner.assign(clauses[0].target, item)
                if not all(map(inner.holds, clauses[0].ifs)):
                    continue
                if len(clauses) == 1:
                    yield inner.evaluate(node.elt)
                else:
                    yield from walk(iterate(inner.evaluate(clauses[1].iter)), clauses[1:])

        first = self.evaluate(node.generators[0].iter)
        self.at(node)
        return walk(iterate(first), node.generators)

    def _comprehension(self, node: ast.ListComp) -> list[Any]:
        return list(self._generator(node))

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.scope.names[target.id] = value
        elif isinstance(target, ast.Subscript):
            holder, index = self.evaluate(target.value), self.evaluate(target.slice)
            self.at(target)
            assign_item(holder, index, value)
        elif isinstance(target, ast.Tuple | ast.List):
            self.at(target)
            self._unpack(target.elts, items_of(value))
        else:
            raise invalid_program("Assign to a name or to x[...]; for a new shape, use reshape.")

    def _unpack(self, targets: list[ast.expr], items: list[Any]) -> None:
        for start, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                stop = len(items) - (len(targets) - start - 1)
                items[start:stop] = [items[start:stop]]
                targets = [*targets[:start], target.value, *targets[start + 1 :]]
                break
        if len(items) != len(targets):
            raise invalid_program(f"{len(items)} values cannot be unpacked into {len(targets)}.")
        for target, item in zip(targets, items, strict=True):
            self.assign(target, item)


_EXPRESSIONS: dict[type[ast.expr], Callable[[Evaluator, Any], Any]] = {
    ast.Attribute: Evaluator._attribute,
    ast.BinOp: Evaluator._binary,
    ast.BoolOp: Evaluator._either,
    ast.Call: Evaluator._call,
    ast.Compare: Evaluator._compare,
    ast.Constant: Evaluator._constant,
    ast.GeneratorExp: Evaluator._generator,
    ast.IfExp: Evaluator._conditional,
    ast.Lambda: Evaluator._lambda,
    ast.List: Evaluator._list,
    ast.ListComp: Evaluator._comprehension,
    ast.Name: Evaluator._name,
    ast.Slice: Evaluator._slice,
    ast.Subscript: Evaluator._subscript,
    ast.Tuple: Evaluator._tuple,
    ast.UnaryOp: Evaluator._unary,
}
