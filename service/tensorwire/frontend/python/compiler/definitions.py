"""Functions, lambdas, comprehensions and classes. A body is compiled when it is first run."""

import ast
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.compiler import comprehensions, generators
from tensorwire.frontend.python.compiler.assignments import watched
from tensorwire.frontend.python.compiler.builder import Builder, Closure, Slots, compiles, nothing
from tensorwire.frontend.python.compiler.calls import keywords_of
from tensorwire.frontend.python.compiler.expressions import items_of
from tensorwire.frontend.python.compiler.frames import FrameView
from tensorwire.frontend.python.compiler.handlers import Steps
from tensorwire.frontend.python.compiler.scopes import (
    CLASS_CELL,
    MEMBERS,
    RESULT,
    RUN,
    Cell,
    Comprehension,
    FunctionNode,
    Scope,
    parameters_of,
)
from tensorwire.frontend.python.values import classes
from tensorwire.frontend.python.values.functions import Body, Function, Generator
from tensorwire.frontend.python.values.instances import Class
from tensorwire.frontend.python.values.iteration import iterate
from tensorwire.frontend.python.values.objects import ABSENT, Alias, Missing, call
from tensorwire.frontend.python.values.signatures import Signature, simple_signature

_EMPTY: dict[type, Callable[[], Any]] = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}


def _signature(arguments: ast.arguments) -> Signature:
    unnamed = len(arguments.posonlyargs)
    names = [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
    places = {name: place for place, name in enumerate(names) if place >= unnamed}
    positional = unnamed + len(arguments.args)
    return Signature(names, places, positional, bool(arguments.vararg), bool(arguments.kwarg))


def _returning(builder: Builder, statements: list[ast.stmt]) -> Closure:
    if builder.scope.yields:
        body = generators.block(builder, statements)

        def steps(frame: Slots) -> Steps:
            return frame[RESULT] if (yield from body(frame)) else None

        return lambda frame: Generator(frame[RUN], steps(frame))
    *leading, last = statements
    if not (isinstance(last, ast.Return) and last.value and builder.scope.is_function):
        whole = builder.block(statements)
        return lambda frame: frame[RESULT] if whole(frame) else None
    # The usual last statement needs no signal.
    before, value_of = builder.block(leading), watched(builder, last, builder.compile(last.value))
    if before is nothing:
        return value_of
    return lambda frame: frame[RESULT] if before(frame) else value_of(frame)


def _with_cells(run: Closure, slots: list[int]) -> Closure:
    def start(frame: Slots) -> Any:
        for slot in slots:
            frame[slot] = Cell(frame[slot])
        return run(frame)

    return start if slots else run


class Code:
    """Threads may compile it twice, and then either result serves."""

    def __init__(self, node: Any, outer: Builder) -> None:
        self.node = node
        self.name: str = getattr(node, "name", "<lambda>")
        self.inherited = outer.scope.handed_over
        self._owner = outer.scope.owner
        self._watched = outer.watched and not isinstance(node, Comprehension)
        self._compiled: tuple[Scope, Body] | None = None

    def compiled(self) -> tuple[Scope, Body]:
        if self._compiled is None:
            self._compiled = self._compile()
        return self._compiled

    def body(self) -> Body:
        return self.compiled()[1]

    def frame(self, slots: Slots) -> FrameView:
        scope = self.compiled()[0]
        for slot in scope.own_cells:
            slots[slot] = Cell()
        return FrameView(scope, slots)

    def _compile(self) -> tuple[Scope, Body]:
        node = self.node
        if isinstance(node, FunctionNode):
            parameters, signature = parameters_of(node.args), _signature(node.args)
        else:
            own = [comprehensions.ITEMS, comprehensions.MADE, comprehensions.KEY]
            parameters = [MEMBERS] if isinstance(node, ast.ClassDef) else own
            signature = simple_signature(parameters, len(parameters))
        if isinstance(node, ast.Lambda):
            statements: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            is_loops = isinstance(node, Comprehension)
            statements = comprehensions.as_loops(node) if is_loops else node.body
        scope, extras = Scope(node, parameters, self.inherited, self._owner), list[Any]()
        run = _with_cells(
            _returning(Builder(scope, self._watched, extras), statements), scope.own_cells
        )
        arity = len(parameters) if signature.positional == len(parameters) else -1
        unset = [ABSENT] * (scope.variable_count - len(parameters))
        return scope, Body(run, signature, arity, unset, extras)

    def new_slots(self, outer: Slots, args: list[Any], cells: list[int]) -> Slots:
        """For a body that runs at once, and is no call."""
        body = self.body()
        inherited = [outer[slot] for slot in cells] if cells else cells
        return [*outer[:RESULT], None, *args, *body.before_cells, *inherited, *body.after_cells]


def _cell_slots(builder: Builder) -> list[int]:
    return [builder.scope.slots[name] for name in builder.scope.handed_over]


@compiles(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
def _comprehension(builder: Builder, node: Comprehension) -> Closure:
    code, cells, place = Code(node, builder), _cell_slots(builder), node.generators[0].iter
    source_of, empty = builder.compile(place), _EMPTY.get(type(node))

    def compute(frame: Slots) -> Any:
        source = source_of(frame)
        frame[RUN].node = place
        made = empty and empty()
        # A generator takes hold of its source now, though it reads it later.
        slots = code.new_slots(frame, [source if empty else iterate(source), made, None], cells)
        generator = code.body().run(slots)
        return made if empty else generator

    return compute


@compiles(ast.Lambda)
def _function(builder: Builder, node: FunctionNode) -> Closure:
    code, cells, arguments = Code(node, builder), _cell_slots(builder), node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    given = [
        *zip(
            positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True
        ),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    defaults_of = [(each.arg, builder.compile(default)) for each, default in given if default]

    def make(frame: Slots) -> Function:
        defaults = {}
        for name, default_of in defaults_of:
            defaults[name] = default_of(frame)
        inherited = [frame[slot] for slot in cells] if cells else []
        return Function(code, frame[RUN], inherited, defaults)

    return make


def _decorator(builder: Builder, node: ast.expr) -> Closure:
    """`@missing.decorator(...)` is refused only when what it decorates is used."""
    whole = builder.compile(node)
    root = node.func if isinstance(node, ast.Call) else None
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name):
        return whole
    root_of = builder.load(root)
    return lambda frame: first if type(first := root_of(frame)) is Missing else whole(frame)


def _defining(builder: Builder, node: Any, make: Closure) -> Closure:
    store = builder.store(node.name)
    if not node.decorator_list:
        return lambda frame: store(frame, make(frame))
    decorators_of = [(each, _decorator(builder, each)) for each in node.decorator_list]

    def define(frame: Slots) -> None:
        decorators = [(place, decorator_of(frame)) for place, decorator_of in decorators_of]
        value = make(frame)
        for place, decorator in reversed(decorators):
            frame[RUN].node = place
            if type(value) is not Missing:
                value = decorator if type(decorator) is Missing else call(decorator, [value])
        store(frame, value)

    return define


@compiles(ast.FunctionDef)
def _def(builder: Builder, node: ast.FunctionDef) -> Closure:
    return _defining(builder, node, _function(builder, node))


@compiles(ast.AsyncFunctionDef)
def _async_def(builder: Builder, node: ast.AsyncFunctionDef) -> Closure:
    return _defining(builder, node, lambda frame: Missing("Remove `async` and `await`."))


@compiles(ast.ClassDef)
def _class(builder: Builder, node: ast.ClassDef) -> Closure:
    code, cells = Code(node, builder), _cell_slots(builder)
    bases_of, options_of = items_of(builder, node.bases), keywords_of(builder, node)
    doc = ast.get_docstring(node, clean=False)

    def make(frame: Slots) -> Any:
        bases, options, run = bases_of(frame), options_of(frame), frame[RUN]
        run.node = node
        obstacle = classes.obstacle_to(node.name, bases, options.get("metaclass"))
        if obstacle is not None:
            return obstacle
        members, (scope, body) = {"__doc__": doc}, code.compiled()
        slots = code.new_slots(frame, [members], cells)
        body.run(slots)
        run.node = node
        cls = slots[scope.slots[CLASS_CELL]].value = classes.make_class(
            node.name, bases, members, options
        )
        if isinstance(cls, Class):
            classes.announce(cls, options)
        return cls

    return _defining(builder, node, make)


def _type_alias(builder: Builder, node: Any) -> Closure:
    store = builder.store(node.name.id)
    return lambda frame: store(frame, Alias())


# Since Python 3.12.
if hasattr(ast, "TypeAlias"):
    compiles(ast.TypeAlias)(_type_alias)
