"""A small host, and real Python to compare with."""

import ast
import contextlib
import io
import numbers
import operator
import sys
import types
import warnings

import pytest

from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.python.values.operators import BINARY, UNARY


class Vector:
    """Stands for a tensor."""

    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        return map(Lazy, self.items)

    def __repr__(self):
        return f"Vector({self.items})"


class Lazy:
    """Stands for a number that is costly to look at."""

    looks = 0

    def __init__(self, value):
        self.value = value

    def look(self):
        Lazy.looks += 1
        return self.value

    def __bool__(self):
        return bool(self.look())

    def __index__(self):
        return operator.index(self.look())

    def __float__(self):
        return float(self.look())

    def __hash__(self):
        return hash(self.look())

    def __eq__(self, other):
        return self.look() == plain(other)

    def __format__(self, spec):
        return format(self.look(), spec)

    def __repr__(self):
        return f"Lazy({self.value!r})"


class Quiet:
    """Stands for `np.errstate`."""

    depth = 0

    def __enter__(self):
        self.depth += 1
        return self

    def __exit__(self, *error):
        self.depth -= 1


class SingularError(ValueError):
    pass


class ReplanError(Exception):
    """The host's own control flow."""


def plain(value):
    return value.value if isinstance(value, Lazy) else value


def throw(error):
    raise error


def blame(error, line, column):
    if "line" not in error.context:
        error.context |= {"line": line, "column": column}
        error.detail = f"Line {line}, column {column}: {error.detail}"
    return error


LIBRARY = types.SimpleNamespace(
    Vector=Vector,
    Lazy=Lazy,
    Quiet=Quiet,
    SingularError=SingularError,
    apply=lambda function, *args: python.as_callable(function)(*args),
    singular=lambda: throw(
        python.stands_for(TensorwireError("SINGULAR_MATRIX", "It is singular."), SingularError)
    ),
    refuse=lambda: throw(TensorwireError("DTYPE_MISMATCH", "No.")),
    replan=lambda: throw(ReplanError()),
    bug=lambda: throw(ValueError("the host's own")),
)


class FakeHost(python.Host):
    """Its deadline is a number of polls."""

    def __init__(self, polls=20_000, budget=1 << 30):
        self.polls, self.budget, self.reserved = polls, budget, 0
        self.written, self.asked = [], []

    def execute(self, text, **names):
        program = python.parse(text, blame)
        self.run = python.Run(program.source, self)
        self.run.globals |= names
        return program.execute(self.run)

    @property
    def output(self):
        return "".join(self.written)

    def poll(self):
        self.polls -= 1
        if self.polls < 0:
            raise TensorwireError("DEADLINE_EXCEEDED", "Too slow.")

    def reserve(self, nbytes):
        self.reserved += nbytes
        if self.reserved > self.budget:
            raise TensorwireError("LIMIT_EXCEEDED", "Over the budget.")

    def write(self, text):
        self.written.append(text[:10_000])

    def blame(self, error, node):
        return blame(error, *self.run.source.position(node))

    def look_up(self, name, visible):
        if name in vars(LIBRARY):
            return getattr(LIBRARY, name)
        error = TensorwireError("INVALID_PROGRAM", f"There is no {name!r}.")
        raise python.stands_for(error, NameError)

    def module(self, name):
        return LIBRARY if name == "library" else None

    def public_names(self, module):
        return vars(module)

    def _note(self, what):
        self.asked.append((what, self.run.source.label(self.run.node)))

    def unary(self, op, value):
        self._note("unary")
        return Lazy(UNARY[op].function(value.value))

    def binary(self, op, left, right):
        self._note(op.__name__)
        if not all(isinstance(plain(each), int | float) for each in (left, right)):
            return NotImplemented
        return Lazy(BINARY[op].function(plain(left), plain(right)))

    def in_place(self, op, target, value):
        self._note("in place")
        return NotImplemented

    def identical(self, left, right):
        return plain(left) is plain(right)

    def get_item(self, holder, index):
        self._note("get")
        return Lazy(holder.items[index])

    def set_item(self, holder, index, value):
        self._note("set")
        holder.items[index] = plain(value)

    def delete_item(self, holder, index):
        self._note("delete")
        del holder.items[index]

    def update_item(self, holder, index, op, operand):
        self._note("update")
        holder.items[index] = BINARY[op].function(holder.items[index], plain(operand()))

    def get_attribute(self, holder, name):
        if name in getattr(holder, "__dict__", ()) and name[0] != "_":
            return getattr(holder, name)
        error = TensorwireError("INVALID_PROGRAM", f"There is no {name!r}.")
        raise python.stands_for(error, AttributeError)

    def set_attribute(self, holder, name, value):
        self._note("set attribute")

    def call(self, function, args, kwargs):
        self._note("call")
        return function(*args, **kwargs)

    def type_of(self, value):
        return type(plain(value))

    def is_instance(self, value, cls):
        return isinstance(value, cls) or (
            isinstance(plain(value), numbers.Number) and isinstance(plain(value), cls)
        )

    def is_subclass(self, cls, base):
        return isinstance(base, type) and isinstance(cls, type) and issubclass(cls, base)

    def copy(self, value, deep):
        self._note("copy")
        return Vector(value.items)


def evaluate(text, **names):
    return FakeHost().execute(text, **names)


def refusal(text, host=None, **names):
    with pytest.raises(TensorwireError) as caught:
        (host or FakeHost()).execute(text, **names)
    return caught.value


def in_python(text):
    """What a program prints."""
    printed, module = io.StringIO(), types.ModuleType("__main__")
    with contextlib.redirect_stdout(printed), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        main, sys.modules["__main__"] = sys.modules["__main__"], module
        try:
            exec(compile(ast.parse(text), "<oracle>", "exec"), vars(module))
        finally:
            sys.modules["__main__"] = main
    return printed.getvalue()


def assert_as_python(text):
    host, expected = FakeHost(), in_python(text)
    assert expected
    host.execute(text)
    assert host.output.splitlines() == expected.splitlines()
