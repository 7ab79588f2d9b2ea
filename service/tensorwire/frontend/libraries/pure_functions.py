"""Translates a callback that only computes into a tree, which the helper evaluates by itself.

A trip to the interpreter and back costs many times what a solver's own step does. The function may
read what is around it, which is sent along, but may change only what it has made, and append to
a list outside. A branch that does more is declined if it is reached, and the interpreter then makes
that call and later ones.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.libraries.modules import LibraryModule
from tensorwire.frontend.libraries.objects import BoundMethod, HeldObject, LibraryObject
from tensorwire.frontend.numpy.named import TensorTable
from tensorwire.frontend.numpy.objects import Function, NamedResults, Namespace
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.library.functools import Partial
from tensorwire.frontend.python.library.modules import Module
from tensorwire.frontend.python.values.attributes import is_data_descriptor
from tensorwire.frontend.python.values.objects import ABSENT, BUILTINS, Method
from tensorwire.frontend.python.values.operators import BINARY
from tensorwire.library_host import pure_calls

Tree = list[Any]

_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not_"}
_OPERATORS = {op: spelling.method.strip("_") for op, spelling in BINARY.items()}
_OPERATORS |= {ast.BitAnd: "and_", ast.BitOr: "or_", ast.Is: "is_", ast.IsNot: "is_not"}
_PLAIN = (bool, int, float, complex, str, slice, range, type(None), type(...))
_OTHER_SCOPES = (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom, ast.NamedExpr)
# They give a new array or list, or a number.
_MAKING = (ast.BinOp, ast.UnaryOp, ast.Constant, ast.List, ast.ListComp)
_MATH: Any = python.standard_module("math")
# They take all of a generator's items at once, so a list can stand for it.
_WALKING = ("sum", "max", "min", "list", "tuple")
_MOST_FUNCTIONS, _MOST_ITEMS, _DEEPEST_NEST = 32, 10_000, 4


class NotPureError(Exception):
    pass


class Logs:
    """The lists to which a run's pure functions append. The items come with the helper's next
    message, so no copy of such a list can be trusted."""

    def __init__(self) -> None:
        self.by_id: dict[int, list[Any]] = {}
        self._copied: set[int] = set()

    def may_copy(self, container: Any) -> bool:
        if type(container) is list and id(container) not in self.by_id:
            self._copied.add(id(container))
        return id(container) not in self.by_id

    def clear(self) -> None:
        """The interpreter has run, so each pure function will be translated again before use."""
        self.by_id.clear()
        self._copied.clear()

    def add(self, log: list[Any]) -> int:
        _require(id(log) not in self._copied)
        self.by_id[id(log)] = log
        return id(log)


def _require(condition: Any) -> None:
    if not condition:
        raise NotPureError


def _is_data(value: Any, logs: Logs, depth: int = 0) -> bool:
    if type(value) in (list, tuple, dict) and depth < _DEEPEST_NEST:
        session().spend(len(value) // 16)
        _require(logs.may_copy(value))
        items = [*value, *value.values()] if type(value) is dict else value
        return len(items) <= _MOST_ITEMS and all(_is_data(each, logs, depth + 1) for each in items)
    if type(value) is Tensor:
        return not value.cell.stale_since
    is_number_class = any(value is kind for kind in (float, complex, bool))
    is_numpys = isinstance(value, np.generic | np.dtype | LibraryObject)
    return type(value) in _PLAIN or is_number_class or is_numpys


def _member(holder: Any, name: str) -> Any:
    """An attribute that can be read with none of the program's code, or ABSENT."""
    if type(holder) is Module:
        return holder.members.get(name, ABSENT)
    if isinstance(holder, Namespace | Function) and not isinstance(holder, TensorTable):
        is_fetched = type(holder) is LibraryModule and holder.is_fetched(name)
        return ABSENT if is_fetched else holder.members.get(name, ABSENT)
    if type(holder) is NamedResults and name in holder.names:
        return holder[holder.names.index(name)]
    if isinstance(holder, python.Instance) and not holder.cls.redefines("__getattribute__"):
        member = holder.cls.merged.get(name, ABSENT)
        if name in holder.fields and not is_data_descriptor(member):
            return holder.fields[name]
        return Method(member, holder) if type(member) is python.Function else member
    return ABSENT


class Translation:
    """`numpy_name` gives the real name of one of the functions that are served in process."""

    def __init__(self, numpy_name: Callable[[Function], str | None], logs: Logs) -> None:
        self.numpy_name, self.logs = numpy_name, logs
        self.functions: list[Tree | None] = []
        self.constants: list[Any] = []
        self._places: dict[int, int] = {}
        self._indices: dict[tuple[int, int], int] = {}

    def constant(self, value: Any) -> int:
        if id(value) not in self._places:
            _require(_is_data(value, self.logs))
            self._places[id(value)] = len(self.constants)
            self.constants.append(value)
        return self._places[id(value)]

    def function(self, value: Any) -> int:
        if type(value) is Partial:
            return self._partial(*map(value.attribute, ("func", "args", "keywords")))
        if isinstance(value, python.Instance):
            value = _member(value, "__call__")
        function, receiver = (
            (value.function, value.receiver) if type(value) is Method else (value, ABSENT)
        )
        _require(type(function) is python.Function)
        if (key := (id(function), id(receiver))) not in self._indices:
            _require(len(self.functions) < _MOST_FUNCTIONS)
            index = self._indices[key] = len(self.functions)
            self.functions.append(None)
            self.functions[index] = _Translator(self, function, receiver).function()
        return self._indices[key]

    def _partial(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> int:
        """As `lambda *rest: function(*args, *rest, **kwargs)`."""
        _require((index := len(self.functions)) < _MOST_FUNCTIONS)
        self.functions.append(None)
        first = [["constant", self.constant(each)] for each in args]
        named = {key: ["constant", self.constant(each)] for key, each in kwargs.items()}
        call = ["own", self.function(function), [*first, ["starred", ["variable", 0]]], named]
        self.functions[index] = [[], 0, True, {}, 1, ["return", call]]
        return index


class _Translator:
    """Of one function. A method's object is known, and is no parameter."""

    def __init__(self, whole: Translation, function: python.Function, receiver: Any) -> None:
        self._whole, self._function, self._frame = whole, function, function.new_frame()
        node, listed = function.node, function.node.args
        self._body = node.body if isinstance(node.body, list) else [ast.Return(node.body)]
        nodes = [each for statement in self._body for each in ast.walk(statement)]
        session().spend(len(nodes))
        _require(not any(isinstance(each, _OTHER_SCOPES) for each in nodes))
        # It may take other keywords if it never looks at them. A call that gives any is declined.
        mentioned = {each.id for each in nodes if isinstance(each, ast.Name)}
        _require(not (listed.kwarg and listed.kwarg.arg in mentioned))
        self._positional = [each.arg for each in (*listed.posonlyargs, *listed.args)]
        self._known: dict[str, Any] = {}
        if receiver is not ABSENT:
            _require(self._positional)
            self._known[self._positional.pop(0)] = receiver
        self._names = self._positional + [each.arg for each in listed.kwonlyargs]
        parameters = self._names + [each.arg for each in [listed.vararg] if each]
        bindings = list(_bindings(self._body))
        _require(self._known.keys().isdisjoint(name for name, _ in bindings))
        variables = dict.fromkeys([*parameters, *(name for name, _ in bindings)])
        self._slots = {name: slot for slot, name in enumerate(variables)}
        self._size = len(self._slots)
        # The variables that hold only what this call has made.
        self._own = self._slots.keys() - set(parameters)
        while borrowed := self._own & {name for name, x in bindings if not self._is_made(x)}:
            session().spend(len(bindings))
            self._own -= borrowed

    def function(self) -> Tree:
        defaults = {k: self._whole.constant(each) for k, each in self._function.defaults.items()}
        body, has_rest = self._block(self._body), bool(self._function.node.args.vararg)
        return [self._names, len(self._positional), has_rest, defaults, self._size, body]

    def _is_made(self, value: ast.expr | None) -> bool:
        if isinstance(value, ast.Subscript) and isinstance(value.value, ast.Name):
            # A view of its own array, or a new list. An item of a list could be anyone's.
            parts = value.slice.elts if isinstance(value.slice, ast.Tuple) else [value.slice]
            return value.value.id in self._own and any(type(each) is ast.Slice for each in parts)
        if not isinstance(value, ast.Call):
            return isinstance(value, _MAKING)
        if (name := self._library_name(self._outside(value.func))) is not None:
            return name in pure_calls.CREATING or pure_calls.is_ufunc(name)
        return isinstance(value.func, ast.Attribute) and value.func.attr == "copy"

    def _outside(self, node: ast.expr) -> Any:
        """The value of a name from outside the function, or of its attribute. Else ABSENT."""
        if isinstance(node, ast.Attribute):
            return _member(self._outside(node.value), node.attr)
        if not isinstance(node, ast.Name) or node.id in self._slots:
            return ABSENT
        if node.id in self._known:
            return self._known[node.id]
        try:
            if node.id in self._frame or python.is_builtin(node.id):
                return self._frame[node.id]
            # A cell that is still empty hides any function of that name.
            is_cell = node.id in self._function.code.inherited
            return ABSENT if is_cell else session().run.host.look_up(node.id, ())
        except (KeyError, TensorwireError):
            return ABSENT

    def _library_name(self, value: Any) -> str | None:
        if type(value) is LibraryObject:
            return value.name
        if not isinstance(value, Function):
            return None
        return pure_calls.RENAMED.get(f"numpy.{value.name}") or self._whole.numpy_name(value)

    def _constant(self, value: Any) -> Tree:
        return ["constant", self._whole.constant(value)]

    def _all(self, *nodes: ast.expr | None) -> list[Tree]:
        return [self._constant(None) if n is None else self._expression(n) for n in nodes]

    def _items(self, nodes: Sequence[ast.expr]) -> list[Tree]:
        return [
            ["starred", self._expression(n.value)]
            if type(n) is ast.Starred
            else self._expression(n)
            for n in nodes
        ]

    def _expression(self, node: ast.expr) -> Tree:
        if (outside := self._outside(node)) is not ABSENT:
            return self._constant(outside)
        match node:
            case ast.Constant(value):
                return self._constant(value)
            case ast.Name(name) if name in self._slots:
                return ["variable", self._slots[name]]
            case ast.BinOp(left, op, right):
                return ["binary", _OPERATORS[type(op)], *self._all(left, right)]
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return self._constant(-number)
            case ast.UnaryOp(op, operand):
                return ["unary", _UNARY[type(op)], self._expression(operand)]
            case ast.BoolOp(op, values):
                return _chained("and" if type(op) is ast.And else "or", self._all(*values))
            case ast.Compare():
                return self._comparison(node)
            case ast.IfExp(test, if_so, if_not):
                return ["choice", *self._all(test, if_so, if_not)]
            case ast.Subscript(holder, index):
                return ["item", *self._all(holder, index)]
            case ast.Slice(start, stop, step):
                return ["slice", *self._all(start, stop, step)]
            case ast.Attribute(holder, name) if name in pure_calls.ATTRIBUTES:
                return ["attribute", self._expression(holder), name]
            case ast.List(items) | ast.Tuple(items):
                return [type(node).__name__.lower(), *self._items(items)]
            case ast.Dict(keys, values) if all(keys):
                return ["dict", ["list", *self._all(*keys)], ["list", *self._all(*values)]]
            case ast.ListComp(element, [loop]):
                return self._comprehension(element, loop)
            case ast.Call():
                return self._call(node)
        raise NotPureError

    def _comparison(self, node: ast.Compare) -> Tree:
        operands, pairs = [node.left, *node.comparators], []
        for op, left, right in zip(node.ops, operands, operands[1:], strict=False):
            is_about_none = isinstance(right, ast.Constant) and right.value is None
            _require(type(op) in BINARY or (type(op) in _OPERATORS and is_about_none))
            pairs.append(["binary", _OPERATORS[type(op)], *self._all(left, right)])
        return _chained("and", pairs)

    def _comprehension(self, element: ast.expr, loop: ast.comprehension) -> Tree:
        source, outer = self._expression(loop.iter), (self._slots, self._own)
        names = [each.id for each in ast.walk(loop.target) if isinstance(each, ast.Name)]
        self._slots = self._slots | {name: self._size + at for at, name in enumerate(names)}
        self._size, self._own = self._size + len(names), self._own - set(names)
        try:
            test = _chained("and", self._all(*loop.ifs) or [self._constant(True)])
            return ["comprehension", self._target(loop.target), source, test, *self._all(element)]
        finally:
            self._slots, self._own = outer

    def _call(self, node: ast.Call) -> Tree:
        callee, keys = self._outside(node.func), [each.arg for each in node.keywords]
        _require(all(keys))
        kwargs = {each.arg: self._expression(each.value) for each in node.keywords}
        match node.args:
            case [ast.GeneratorExp(element, [loop])] if _name_among(BUILTINS, callee) in _WALKING:
                args = [self._comprehension(element, loop)]
            case _:
                args = self._items(node.args)
        if isinstance(callee, python.Function | Method | Partial | python.Instance):
            return ["own", self._whole.function(callee), args, kwargs]
        _require(pure_calls.KEYWORDS.issuperset(keys))
        if (name := _name_among(BUILTINS, callee)) in pure_calls.BUILTINS:
            return ["builtin", name, args, kwargs]
        if (name := _name_among(_MATH.members, callee)) in pure_calls.MATH:
            return ["math", name, args, kwargs]
        if type(callee) is HeldObject:
            return ["object", self._whole.constant(callee), args, kwargs]
        count = np.inf if any(each[0] == "starred" for each in args) else len(args)
        if (name := self._library_name(callee)) is not None:
            _require(count <= pure_calls.most_arguments(name))
            return ["library", name, args, kwargs]
        if type(callee) is BoundMethod:
            holder, name = self._constant(callee.holder), callee.name
        else:
            _require(callee is ABSENT and isinstance(node.func, ast.Attribute))
            holder, name = self._expression(node.func.value), node.func.attr  # type: ignore[attr-defined]
        _require(count <= pure_calls.METHODS.get(str(name), -1))
        return ["method", name, [holder, *args], kwargs]

    def _own_slot(self, node: ast.expr) -> int:
        _require(isinstance(node, ast.Name) and node.id in self._own)
        return self._slots[node.id]  # type: ignore[attr-defined]

    def _target(self, node: ast.expr) -> Tree:
        match node:
            case ast.Name(name):
                return ["into_variable", self._slots[name]]
            case ast.Tuple(items) | ast.List(items) if items:
                return ["into_parts", *map(self._target, items)]
            case ast.Subscript(holder, index):
                return ["into_item", self._own_slot(holder), self._expression(index)]
        raise NotPureError

    def _block(self, statements: Sequence[ast.stmt]) -> Tree:
        return ["block", *map(self._statement, statements)]

    def _branch(self, statements: Sequence[ast.stmt]) -> Tree:
        try:
            return self._block(statements)
        except NotPureError:
            return ["declined"]

    def _statement(self, node: ast.stmt) -> Tree:
        match node:
            case ast.Return(value):
                return ["return", *self._all(value)]
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                return ["assign", self._target(target), self._expression(value)]
            case ast.Assign(targets, value):
                slot, self._size = self._size, self._size + 1
                first = ["assign", ["into_variable", slot], self._expression(value)]
                stores = (["assign", self._target(each), ["variable", slot]] for each in targets)
                return ["block", first, *stores]
            case ast.AugAssign(ast.Name(name), op, value):
                slot, is_own = self._slots[name], name in self._own
                return ["update", _OPERATORS[type(op)], slot, is_own, self._expression(value)]
            case ast.AugAssign(ast.Subscript(holder, index), op, value):
                slot = self._own_slot(holder)
                return ["update_item", _OPERATORS[type(op)], slot, *self._all(index, value)]
            case ast.If(test, if_so, if_not):
                return ["choice", self._expression(test), *map(self._branch, (if_so, if_not))]
            case ast.Assert(test):
                return ["choice", self._expression(test), ["block"], ["declined"]]
            case ast.For(target, source, body, []):
                return ["for", self._target(target), self._expression(source), self._block(body)]
            case ast.While(test, body, []):
                return ["while", self._expression(test), self._block(body)]
            case ast.Break() | ast.Continue():
                return ["jump", type(node) is ast.Break]
            case ast.Pass() | ast.Expr(ast.Constant()):
                return ["block"]
            case ast.Expr(ast.Call(ast.Attribute(holder, "append"), [value], [])):
                if type(log := self._outside(holder)) is list:
                    return ["log", self._whole.logs.add(log), self._expression(value)]
                return ["append", self._own_slot(holder), self._expression(value)]
        raise NotPureError


def _name_among(members: dict[str, Any], value: Any) -> str | None:
    name = value.__name__ if isinstance(value, type) else getattr(value, "name", None)
    return name if isinstance(name, str) and members.get(name) is value else None


def _chained(how: str, trees: list[Tree]) -> Tree:
    return trees[0] if len(trees) == 1 else [how, trees[0], _chained(how, trees[1:])]


def _pair_up(targets: Sequence[ast.expr], values: Sequence[ast.expr]) -> bool:
    return len(targets) == len(values) and ast.Starred not in map(type, (*targets, *values))


def _bindings(nodes: Sequence[ast.AST]) -> Iterator[tuple[str, ast.expr | None]]:
    """Each name that is bound, with its value where that is one expression."""
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                yield name, value
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if _pair_up(targets, values):
                pairs = zip(targets, values, strict=True)
                yield from _bindings([ast.Assign([target], each) for target, each in pairs])
            case ast.AugAssign(ast.Name(name)):
                # It keeps what the variable has, or makes something new.
                yield name, ast.Constant(0)
            case ast.Name(name, ast.Store() | ast.Del()):
                yield name, None
            case ast.alias(name, other):
                yield other or name.partition(".")[0], None
            case ast.FunctionDef(name) | ast.ClassDef(name):
                yield name, None
            case ast.ExceptHandler() | ast.Match():
                raise NotPureError
            case ast.ListComp() | ast.GeneratorExp() | ast.Lambda():
                pass
            case _:
                yield from _bindings(list(ast.iter_child_nodes(node)))


def translate(
    function: Any, numpy_name: Callable[[Function], str | None], logs: Logs
) -> Translation | None:
    """None if it is not pure, or if its floating-point errors are watched."""
    if session().error_modes:
        return None
    translation = Translation(numpy_name, logs)
    try:
        translation.function(function)
    except (NotPureError, RecursionError):
        return None
    return translation
