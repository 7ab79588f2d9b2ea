"""The modules that declare and compute nothing: `typing`, `abc`, `numbers`, `numba` and so on."""

import __future__

import numbers
import string
from typing import Any

from tensorwire.frontend.python.library.collections import ABSTRACT, NAMED_TUPLE
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.values.attributes import get_attribute, set_attribute
from tensorwire.frontend.python.values.classes import ABC_META, CHECKS_ABSTRACT
from tensorwire.frontend.python.values.containers import Counter, DefaultDict, Deque, OrderedDict
from tensorwire.frontend.python.values.functions import Function
from tensorwire.frontend.python.values.instances import Class
from tensorwire.frontend.python.values.items import make_dict
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import (
    ABSTRACT_TYPES,
    Alias,
    Builtin,
    Invocable,
    Missing,
    Property,
    StaticMethod,
    call,
)
from tensorwire.frontend.python.values.text import joined

_FORMS = """Annotated Any AnyStr ClassVar Concatenate Final Generic IO Literal LiteralString Never
    NoReturn NotRequired Optional Protocol Required Self SupportsFloat SupportsIndex SupportsInt
    TextIO TypeAlias TypeGuard Union Unpack"""
_GENERICS = {
    "Counter": Counter, "DefaultDict": DefaultDict, "Deque": Deque, "Dict": dict,
    "FrozenSet": frozenset, "List": list, "OrderedDict": OrderedDict, "Set": set, "Text": str,
    "Tuple": tuple, "Type": type,
}  # fmt: skip
_NUMBER_CLASSES = ("Number", "Complex", "Real", "Rational", "Integral")
_NUMBA_TYPES = """boolean complex64 complex128 float32 float64 int8 int16 int32 int64 intp uint8
    uint16 uint32 uint64 void bool_ double int_ f4 f8 i4 i8"""
_ALPHABETS = """ascii_letters ascii_lowercase ascii_uppercase digits hexdigits octdigits printable
    punctuation whitespace"""


def _same(value: Any, /) -> Any:
    return value


def _picked(source: Any, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


class _TypedDict(Class):
    """Its subclasses make plain dicts."""

    def derive(self, name: str, bases: tuple[Any, ...], members: dict[str, Any]) -> Class:
        return _TypedDict(name, bases, members)

    def invoke(self, args: Any, kwargs: Any) -> Any:
        return Alias(dict) if self.is_shared else make_dict(*args, **kwargs or {})


_ANY_OPTIONS = StaticMethod(Builtin("__init_subclass__", lambda **options: None))
_TYPING: dict[str, Any] = {
    **{name: Alias() for name in _FORMS.split()},
    **{name: Alias(cls) for name, cls in (ABSTRACT | _GENERICS).items()},
    **dict.fromkeys(("TypeVar", "ParamSpec", "TypeVarTuple"), lambda *args, **kwargs: Alias()),
    **dict.fromkeys(("final", "no_type_check", "overload", "override"), _same),
    "NamedTuple": NAMED_TUPLE,
    "NewType": lambda name, base: Builtin("NewType", _same),
    "TYPE_CHECKING": False,
    "TypedDict": _TypedDict("TypedDict", (), {"__init_subclass__": _ANY_OPTIONS}, is_shared=True),
    "cast": lambda typ, val: val,
}
define_module("typing", **_TYPING)
define_module("typing_extensions", **_TYPING)
define_module("__future__", **dict.fromkeys(__future__.all_feature_names, Alias()))


def _abstract(function: Any, /) -> Any:
    set_attribute(function, "__isabstractmethod__", True)
    return function


define_module(
    "abc",
    ABC=Class("ABC", (), {"__slots__": (), CHECKS_ABSTRACT: True}, is_shared=True),
    ABCMeta=ABC_META,
    abstractmethod=_abstract,
    abstractproperty=lambda getter, /: Property(_abstract(getter)),
)
ABSTRACT_TYPES.update(getattr(numbers, name) for name in _NUMBER_CLASSES)
define_module("numbers", **{name: getattr(numbers, name) for name in _NUMBER_CLASSES})


def _jit(*args: Any, **options: Any) -> Any:
    """Bare or with a signature and options, it changes nothing."""
    return args[0] if args and isinstance(args[0], Function) else Builtin("jit", _same)


class _NumbaType(Invocable):
    """It may spell a signature. Called on a number it would cast, which is refused."""

    __slots__ = ()

    def invoke(self, args: Any, kwargs: Any) -> Any:
        if self is _COMPOUND or all(type(each) is _NumbaType for each in args):
            return _SIMPLE
        raise Missing("numba's types cannot cast here; use NumPy's.").refusal()

    def __getitem__(self, index: Any) -> "_NumbaType":
        return self


_SIMPLE, _COMPOUND = _NumbaType(), _NumbaType()
_NUMBA_SIGNATURES = dict.fromkeys(_NUMBA_TYPES.split(), _SIMPLE)
_NUMBA_COMPOUNDS = dict.fromkeys(
    ("Array", "List", "ListType", "Optional", "Tuple", "UniTuple"), _COMPOUND
)
define_module(
    "numba",
    jit=_jit,
    njit=_jit,
    prange=range,
    types=define_module("numba.types", **_NUMBA_SIGNATURES, **_NUMBA_COMPOUNDS),
    typed=define_module("numba.typed", List=list),
    **_NUMBA_SIGNATURES,
)


def _capitalize_words(s: Any, sep: Any = None) -> Any:
    words = call(get_attribute(s, "split"), [sep])
    return joined(sep or " ", (word.capitalize() for word in polled(words)))


define_module("string", capwords=_capitalize_words, **_picked(string, _ALPHABETS))
