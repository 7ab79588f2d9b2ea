"""Evaluates a program's pure callback in the helper, on the library's own arrays.

It comes as a tree, from `frontend/libraries/pure_functions.py`, and becomes closures over a list
of variables. Whatever it meets that a program has rules of its own for, such as an integer that may
have wrapped, it declines. It has changed nothing, so the interpreter then makes the call instead.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tensorwire.library_host import access, pure_calls

Frame = list[Any]
Expression = Callable[[Frame], Any]
# Items for lists of the program's, each with the id of its list.
Logged = list[tuple[int, Any]]
Store = Callable[[Frame, Any], None]
# It gives None, `_BREAK`, `_CONTINUE`, or a tuple of the value that is returned.
Statement = Callable[[Frame], Any]

_BREAK, _CONTINUE = object(), object()
_SURE_TYPES = frozenset(
    {float, int, bool, complex, list, tuple, np.float64, np.float32, np.complex128, np.bool_}
)
_SURE_DTYPES = "dfDF?"
_CHECKED_ON_INTEGERS = (operator.add, operator.sub, operator.mul, operator.pow, operator.neg)
# Whether a matrix that loses more than this is singular is for the interpreter to say.
_MOST_ERROR = 1e-4
_NUMBERS = (float, int, complex, np.generic)


class DeclinedError(BaseException):
    """No library's `except Exception` catches it."""


def _decline(*_: Any) -> NoReturn:
    raise DeclinedError


class _Unset:
    """A variable that has no value yet."""

    __bool__ = __eq__ = __ne__ = __array__ = __float__ = _decline


_UNSET = _Unset()


def _sure(value: Any) -> Any:
    """Only floats and booleans are sure to be what the interpreter would give."""
    if type(value) in _SURE_TYPES or value.dtype.char in _SURE_DTYPES:
        return value
    raise DeclinedError


def _exact(function: Callable[..., Any], result: Any, *operands: Any) -> Any:
    """An operator's result, whose integers are compared with floats."""
    if result.dtype.char in _SURE_DTYPES:
        return result
    if result.dtype.kind in "iu" and function in _CHECKED_ON_INTEGERS:
        floats = function(*(np.asarray(each, np.float64) for each in operands))
        if np.array_equal(floats, result):
            return result
    raise DeclinedError


def _assign_item(holder: Any, index: Any, value: Any) -> None:
    if type(holder) is not list and (kind := holder.dtype.kind) != "c":
        is_real = isinstance(value, float) or not np.iscomplexobj(value)
        if not (kind == "f" and is_real):
            raise DeclinedError
    holder[index] = value


def _loggable(item: Any) -> Any:
    """Only what is sure to cross."""
    if isinstance(item, float):
        return item
    for part in item if type(item) in (list, tuple) else ():
        _loggable(part)
    return _sure(item) if isinstance(item, (list, tuple, np.ndarray, *_NUMBERS)) else _decline()


def _interpolate(x: Any, points: Any, values: Any) -> Any:
    points = np.asarray(points)
    return np.interp(x, points, values) if (points[1:] >= points[:-1]).all() else _decline()


def _of_regular_matrix(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(matrix: Any, *others: Any) -> Any:
        result, condition = function(matrix, *others), np.linalg.cond(matrix, 1)
        is_regular = np.all(condition * np.finfo(result.dtype).eps < _MOST_ERROR)
        return result if is_regular and np.isfinite(result).all() else _decline()

    return call


_WITH_RULES = {
    "numpy.interp": _interpolate,
    "numpy.linalg.inv": _of_regular_matrix(np.linalg.inv),
    "numpy.linalg.solve": _of_regular_matrix(np.linalg.solve),
}


def _of_vector(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        return _decline() if getattr(args[0], "ndim", 0) > 1 else function(*args)

    return call


def _sum(items: Any, start: Any = 0) -> Any:
    return _sure(sum(items, start))


_BUILTINS: dict[str, Callable[..., Any]] = pure_calls.BUILTINS | {
    **{each.__name__: _of_vector(each) for each in (all, any, max, min)},
    "abs": lambda value: _sure(abs(value)),
    "pow": lambda base, exponent: _sure(base**exponent),
    "round": lambda *args: _sure(round(*args)),
    "sum": _of_vector(_sum),
}


class _Function:
    def __init__(
        self, names: list[str], positional: int, has_rest: bool, defaults: dict[str, Any], size: int
    ) -> None:
        self._names, self._positional, self._has_rest = names, positional, has_rest
        self._defaults = defaults
        self._arity = -1 if has_rest or positional < len(names) else positional
        self._others = [_UNSET] * (size - len(names) - has_rest)
        self.body: Statement = _decline

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        bound, rest = list(args[: self._positional]), tuple(args[self._positional :])
        left = self._names[len(bound) :]
        if (rest and not self._has_rest) or not kwargs.keys() <= set(left):
            raise DeclinedError
        bound += [kwargs[name] if name in kwargs else self._defaults[name] for name in left]
        return [*bound, rest] if self._has_rest else bound

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        given = args if len(args) == self._arity and not kwargs else self._bind(args, kwargs)
        if (ended := self.body([*given, *self._others])) is None:
            return None
        return _decline() if ended[0] is _UNSET else ended[0]


class _Builder:
    """Each of its methods builds the node that it is named after."""

    def __init__(self, functions: list[_Function], constants: list[Any], logged: Logged) -> None:
        self._functions, self._constants, self._logged = functions, constants, logged

    def build(self, node: list[Any]) -> Any:
        return getattr(self, f"_{node[0]}")(*node[1:])

    def _constant(self, index: int) -> Expression:
        value = self._constants[index]
        return lambda frame: value

    def _variable(self, slot: int) -> Expression:
        return operator.itemgetter(slot)

    def _declined(self) -> Expression:
        return _decline

    def _binary(self, name: str, *nodes: Any) -> Expression:
        function, (left, right) = getattr(operator, name), map(self.build, nodes)

        def binary(frame: Frame) -> Any:
            result = function(a := left(frame), b := right(frame))
            return result if type(result) in _SURE_TYPES else _exact(function, result, a, b)

        def of_variables(frame: Frame) -> Any:
            result = function(a := frame[first], b := frame[second])
            return result if type(result) in _SURE_TYPES else _exact(function, result, a, b)

        def after_constant(frame: Frame) -> Any:
            result = function(fixed, b := right(frame))
            return result if type(result) in _SURE_TYPES else _exact(function, result, fixed, b)

        def before_constant(frame: Frame) -> Any:
            result = function(a := left(frame), fixed)
            return result if type(result) in _SURE_TYPES else _exact(function, result, a, fixed)

        match nodes:
            case ["variable", first], ["variable", second]:
                return of_variables
            case ["constant", _], _:
                fixed = left([])
                return after_constant
            case _, ["constant", _]:
                fixed = right([])
                return before_constant
        return binary

    def _unary(self, name: str, node: Any) -> Expression:
        function, operand = getattr(operator, name), self.build(node)

        def unary(frame: Frame) -> Any:
            result = function(value := operand(frame))
            return result if type(result) in _SURE_TYPES else _exact(function, result, value)

        return unary

    def _and(self, *nodes: Any) -> Expression:
        left, right = map(self.build, nodes)
        return lambda frame: left(frame) and right(frame)

    def _or(self, *nodes: Any) -> Expression:
        left, right = map(self.build, nodes)
        return lambda frame: left(frame) or right(frame)

    def _choice(self, *nodes: Any) -> Expression:
        """It serves statements too."""
        test, if_so, if_not = map(self.build, nodes)
        return lambda frame: if_so(frame) if test(frame) else if_not(frame)

    def _item(self, *nodes: Any) -> Expression:
        holder, index = map(self.build, nodes)
        kind, *parts = nodes[1]
        if kind == "constant" or (kind == "slice" and all(n[0] == "constant" for n in parts)):
            fixed = index([])
            return lambda frame: holder(frame)[fixed]
        return lambda frame: holder(frame)[index(frame)]

    def _slice(self, *nodes: Any) -> Expression:
        start, stop, step = map(self.build, nodes)
        return lambda frame: slice(start(frame), stop(frame), step(frame))

    def _attribute(self, node: Any, name: str) -> Expression:
        holder = self.build(node)
        return lambda frame: getattr(holder(frame), name)

    def _list(self, *nodes: Any) -> Expression:
        if all(node[0] != "starred" for node in nodes):
            items = [*map(self.build, nodes)]
            return lambda frame: [item(frame) for item in items]
        parts = [self.build(n[1]) if n[0] == "starred" else self._list(n) for n in nodes]
        return lambda frame: [item for part in parts for item in part(frame)]

    def _tuple(self, *nodes: Any) -> Expression:
        items = self._list(*nodes)
        return lambda frame: tuple(items(frame))

    def _dict(self, *nodes: Any) -> Expression:
        keys, values = map(self.build, nodes)
        return lambda frame: dict(zip(keys(frame), values(frame), strict=True))

    def _comprehension(self, *nodes: Any) -> Expression:
        store, source, test, element = map(self.build, nodes)

        def items(frame: Frame) -> Iterator[Any]:
            for item in source(frame):
                store(frame, item)
                if test(frame):
                    yield element(frame)

        return lambda frame: list(items(frame))

    def _applied(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Expression:
        if not kwargs and len(args) == 1 and args[0][0] != "starred":
            only = self.build(args[0])
            return lambda frame: function(only(frame))
        given, named = self._list(*args), [(key, self.build(kwargs[key])) for key in kwargs]
        if not named:
            return lambda frame: function(*given(frame))
        return lambda frame: function(*given(frame), **{key: each(frame) for key, each in named})

    def _own(self, index: int, *arguments: Any) -> Expression:
        return self._applied(self._functions[index].call, *arguments)

    def _builtin(self, name: str, *arguments: Any) -> Expression:
        return self._applied(_BUILTINS[name], *arguments)

    def _math(self, name: str, *arguments: Any) -> Expression:
        return self._applied(pure_calls.MATH[name], *arguments)

    def _library(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Expression:
        function = _WITH_RULES.get(name) or access.find(name)
        if isinstance(function, np.ufunc) and len(args) != function.nin:
            return _decline
        # A cast to integers could wrap, even in a function that only moves them.
        casts = "dtype" in kwargs or (name in ("numpy.array", "numpy.asarray") and len(args) > 1)
        title = "" if casts else name.rpartition(".")[2]
        return _checked(title, self._applied(function, args, kwargs))

    def _method(self, name: str, *arguments: Any) -> Expression:
        def call(holder: Any, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(holder, name)(*args, **kwargs)

        return _checked(name, self._applied(call, *arguments))

    def _object(self, index: int, *arguments: Any) -> Expression:
        function = self._constants[index]
        computes = type(function).__module__.startswith(pure_calls.CALLED_OBJECTS)
        if not (computes or isinstance(function, np.poly1d)):
            return _decline
        return _checked("", self._applied(function, *arguments))

    def _into_variable(self, slot: int) -> Store:
        return lambda frame, value: frame.__setitem__(slot, value)

    def _into_item(self, slot: int, node: Any) -> Store:
        index = self.build(node)
        return lambda frame, value: _assign_item(frame[slot], index(frame), value)

    def _into_parts(self, *nodes: Any) -> Store:
        stores = [*map(self.build, nodes)]
        first, count = nodes[0][1], len(nodes)

        def unpack(frame: Frame, value: Any) -> None:
            for store, item in zip(stores, list(value), strict=True):
                store(frame, item)

        def unpack_into_neighbours(frame: Frame, value: Any) -> None:
            # An array's own iterator ends by raising an error, which is slow.
            items = [*(value.flat if type(value) is np.ndarray and value.ndim == 1 else value)]
            frame[first : first + count] = items if len(items) == count else _decline()

        are_variables = all(node[0] == "into_variable" for node in nodes)
        if are_variables and [node[1] for node in nodes] == [*range(first, first + count)]:
            return unpack_into_neighbours
        return unpack

    def _assign(self, target: Any, node: Any) -> Statement:
        store, value, slot = self.build(target), self.build(node), target[1]

        def assign_variable(frame: Frame) -> None:
            frame[slot] = value(frame)

        if target[0] == "into_variable":
            return assign_variable
        return lambda frame: store(frame, value(frame))

    def _update(self, name: str, slot: int, is_own: bool, node: Any) -> Statement:
        """`variable += value`. Only an array that the function has made may be changed."""
        in_place = getattr(operator, f"i{name.removesuffix('_')}")
        anew, value = self._binary(name, ["variable", slot], node), self.build(node)

        def update(frame: Frame) -> None:
            if isinstance(target := frame[slot], _NUMBERS):
                frame[slot] = anew(frame)
            else:
                frame[slot] = in_place(_sure(target), value(frame)) if is_own else _decline()

        return update

    def _update_item(self, name: str, slot: int, *nodes: Any) -> Statement:
        function, (index, value) = getattr(operator, name), map(self.build, nodes)

        def update(frame: Frame) -> None:
            holder, place = frame[slot], index(frame)
            if type(holder) is list and not isinstance(holder[place], _NUMBERS):
                raise DeclinedError
            _assign_item(holder, place, _sure(function(holder[place], value(frame))))

        return update

    def _append(self, slot: int, node: Any) -> Statement:
        value = self.build(node)
        return lambda frame: list.append(frame[slot], value(frame))

    def _log(self, log: int, node: Any) -> Statement:
        value, logged = self.build(node), self._logged
        return lambda frame: logged.append((log, _loggable(value(frame))))

    def _return(self, node: Any) -> Statement:
        value = self.build(node)
        return lambda frame: (value(frame),)

    def _jump(self, is_break: bool) -> Statement:
        return lambda frame: _BREAK if is_break else _CONTINUE

    def _block(self, *nodes: Any) -> Statement:
        statements = [*map(self.build, nodes)]

        def block(frame: Frame) -> Any:
            for statement in statements:
                if (ended := statement(frame)) is not None:
                    return ended
            return None

        return statements[0] if len(statements) == 1 else block

    def _for(self, *nodes: Any) -> Statement:
        store, source, body = map(self.build, nodes)

        def loop(frame: Frame) -> Any:
            for item in source(frame):
                store(frame, item)
                if (ended := body(frame)) is not None and ended is not _CONTINUE:
                    return None if ended is _BREAK else ended
            return None

        return loop

    def _while(self, *nodes: Any) -> Statement:
        test, body = map(self.build, nodes)

        def loop(frame: Frame) -> Any:
            while test(frame):
                if (ended := body(frame)) is not None and ended is not _CONTINUE:
                    return None if ended is _BREAK else ended
            return None

        return loop


def _checked(name: str, call: Expression) -> Expression:
    return call if name in pure_calls.MOVING else lambda frame: _sure(call(frame))


def build(functions: list[Any], constants: list[Any], logged: Logged) -> Callable[..., Any]:
    """The first of the functions. Each is its signature, its defaults' places, and its body."""
    built = [
        _Function(names, positional, has_rest, {k: constants[at] for k, at in places.items()}, size)
        for names, positional, has_rest, places, size, _ in functions
    ]
    builder = _Builder(built, constants, logged)
    for function, (*_, body) in zip(built, functions, strict=True):
        function.body = builder.build(body)
    return built[0].call
