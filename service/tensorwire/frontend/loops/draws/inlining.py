"""Writes out a sampler in place, with the functions that it names."""

import ast
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorwire.core.dtypes import BOOL, FLOAT64, INT64
from tensorwire.cpu.codegen.native import processor
from tensorwire.frontend import python
from tensorwire.frontend.loops import numbers
from tensorwire.frontend.loops.draws import samplers
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import (
    PYTHON_FLOAT,
    PYTHON_INT,
    Flavor,
    NumberType,
    Object,
    static,
)
from tensorwire.frontend.loops.values import Number, Value, constant, literal
from tensorwire.frontend.python.compiler.scopes import Names
from tensorwire.frontend.python.values.objects import BUILTINS
from tensorwire.frontend.random.generators import Generator, RandomState
from tensorwire.frontend.random.twister import Random
from tensorwire.ir.control import CMath
from tensorwire.ir.draws import Draw, SwapSpare
from tensorwire.ir.graph import Node

# What writes out a function of the program's.
Inline = Callable[[Translator, Object, Sequence[Value], dict[str, Value]], Value]

# NumPy's scalars compute as C does: nothing that they do is an error.
C_FLOAT = NumberType(FLOAT64, Flavor.NUMPY)
_FROM_C = ("exp", "log", "pow", "sqrt")
_GIVE_INTEGERS = "binomial bounded_uint64 geometric interval poisson"
_GUARD = "can_serve_"


class Part(NamedTuple):
    """A function that a sampler calls."""

    family: type
    name: str


def _guard_of(node: ast.FunctionDef) -> ast.FunctionDef:
    """Take its `assert` out, as a function."""
    is_guarded = isinstance(first := node.body[0], ast.Assert)
    guard = copy.copy(node)
    guard.body = [ast.Return(first.test if is_guarded else ast.Constant(True))]  # type: ignore[attr-defined]
    node.body = node.body[is_guarded:]
    return guard


@functools.cache
def _functions(family: Any) -> dict[str, ast.FunctionDef]:
    unfused = samplers.LEGACY_UNFUSED if processor().is_x86 else ""
    text = {
        Generator: samplers.NUMPY + samplers.GENERATOR,
        RandomState: samplers.NUMPY + samplers.LEGACY + unfused,
        Random: samplers.PYTHON,
    }[family]
    nodes: list[Any] = ast.parse(text).body
    return {_GUARD + each.name: _guard_of(each) for each in nodes} | {n.name: n for n in nodes}


def has_sampler(family: type, name: str) -> bool:
    return name in _functions(family)


@functools.lru_cache(1024)
def _placed(part: Part, call: python.Node) -> ast.FunctionDef:
    """It stands where the call does, and takes each name that it reads as an argument."""
    node = copy.deepcopy(_functions(part.family)[part.name])
    read = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    own = {*Names(node).bound}
    own |= {each.target.id for each in ast.walk(node) if isinstance(each, ast.comprehension)}  # type: ignore[attr-defined]
    node.args.kwonlyargs = [ast.arg(name) for name in sorted(read - own)]
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    for each in ast.walk(node):
        ast.copy_location(each, call)
    return node


def _meaning(family: type, name: str) -> Value:
    module: Any = python.standard_module("math")
    is_from_c = family is not Random and name in _FROM_C
    if is_from_c or has_sampler(family, name) or name.startswith(("random_", "swap_")):
        return static(Part(family, name))
    return literal(module.members.get(name) or BUILTINS[name])


def call_part(t: Translator, inline: Inline, part: Part, args: Sequence[Any]) -> Value:
    family, name = part
    if has_sampler(family, name):
        node = _placed(part, t.node)
        names = {each.arg: _meaning(family, each.arg) for each in node.args.kwonlyargs}
        return inline(t, Object(-1, node), args, names)
    real = PYTHON_FLOAT if family is Random else C_FLOAT
    if name in _FROM_C:
        operands = [numbers.converted(t, each, FLOAT64) for each in args]
        return Number(real, t.make(CMath(operation=name), operands, FLOAT64))
    (bits, spare), operands = args[0].items, [_operand(t, each) for each in args[1:]]
    if name == "swap_spare":
        return Number(real, t.make(SwapSpare(), [spare.node, *operands], FLOAT64))
    kind = PYTHON_INT if name.removeprefix("random_") in _GIVE_INTEGERS.split() else real
    return Number(kind, t.make(Draw(function=name), [bits.node, *operands], kind.dtype))


def _operand(t: Translator, value: Value) -> Node:
    return numbers.converted(t, value, INT64 if numbers.dtypes_of(value) == {INT64} else FLOAT64)


def can_serve(t: Translator, inline: Inline, part: Part, args: Sequence[Any]) -> Node:
    guard = Part(part.family, _GUARD + part.name)
    (statement,) = _functions(part.family)[guard.name].body
    if isinstance(statement.value, ast.Constant):  # type: ignore[attr-defined]
        return constant(True, BOOL)
    return numbers.truth(t, call_part(t, inline, guard, args))
