"""Statements that native code hands to the interpreter whole: messages, `raise` and `assert`."""

import ast
import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.places import Surroundings
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import LOGGER, OPAQUE, Object, Static, TupleType
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.python.values.containers import DefaultDict
from tensorwire.frontend.python.values.instances import Class
from tensorwire.frontend.python.values.objects import BUILTINS

_LOGGING = {"debug", "info", "warning", "warn", "error", "critical", "log"}
# Methods that change nothing.
_LOOKING = _LOGGING | {
    *("format", "join", "item", "tolist", "round", "sum", "mean", "std", "min", "max", "any"),
    *("all", "abs", "norm", "sqrt", "exp", "isfinite", "isnan", "LinAlgError"),
}
_BINDING_SYNTAX = (ast.NamedExpr, ast.Lambda, ast.comprehension, ast.Yield, ast.YieldFrom)


def only_writes_a_message(t: Translator, node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        return False
    function = node.func
    is_method = isinstance(function, ast.Attribute) and function.attr in _LOGGING
    name = function.value if is_method else function  # type: ignore[attr-defined]
    if not isinstance(name, ast.Name):
        return False
    (kind, *others), wanted = t.peek(t.slot_of(name.id)).types, BUILTINS["print"]
    if others or not isinstance(kind, Static):
        return False
    if not is_method:
        return kind.value is wanted
    modules = map(python.standard_module, ("logging", "warnings"))
    return kind == LOGGER or any(kind.value is each for each in modules)


def _execute(
    node: ast.stmt, owner: int | None, names: Sequence[str], where: Surroundings, *values: Any
) -> None:
    frame = where.frame_of(None) if owner is None else where.objects[owner].new_frame()
    before = {name: frame[name] for name in names if name in frame}
    for name, value in zip(names, values, strict=True):
        frame[name] = value
    try:
        frame.execute(node)
    finally:
        for name, value in before.items():
            frame[name] = value


def work_of(t: Translator, node: ast.stmt) -> Work:
    """The statement gets copies of its variables, so it must change nothing."""
    if t.scope.outer:
        raise NotCompiledError("a function that it defines writes a message")
    names: dict[str, None] = {}
    for part in ast.walk(node):
        is_method = isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute)
        if isinstance(part, _BINDING_SYNTAX) or (is_method and part.func.attr not in _LOOKING):  # type: ignore[attr-defined]
            raise NotCompiledError("a message may change something")
        if isinstance(part, ast.Name):
            binding = t.peek(slot := t.slot_of(part.id))
            calls_class = (
                isinstance(node, ast.Raise) and getattr(node.exc, "func", node.exc) is part
            )
            for kind in binding.types:
                if isinstance(kind, TupleType) and kind.kind in (set, DefaultDict):
                    raise NotCompiledError("a message uses a set or a `defaultdict`")
                if kind == OPAQUE or (
                    isinstance(kind, Object) and not (calls_class and kind.kind is Class)
                ):
                    raise NotCompiledError(
                        "a message uses an object, or a function of the program's"
                    )
            if slot in t.state or not isinstance(binding.types[0], Static | Object):
                names[part.id] = None
    action = functools.partial(_execute, node, t.scope.owner, tuple(names))
    return Work(action, [t.read(t.slot_of(name)) for name in names], needs_surroundings=True)


def fail(t: Translator, node: ast.Raise | ast.Assert) -> None:
    with contextlib.suppress(NotCompiledError):
        t.fail(work_of(t, node))
    t.fail()
