"""A run's generators, as a loop's places and types."""

from typing import Any, NamedTuple

from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.objects import Method, NativeMethod, call
from tensorwire.frontend.random.addresses import bits_address, spare_address
from tensorwire.frontend.random.generators import GLOBAL_STATE, Generator, RandomState
from tensorwire.frontend.random.twister import GLOBAL_RANDOM, Random

GLOBALS = {each.kind_name: each for each in (GLOBAL_STATE, GLOBAL_RANDOM)}
ADDRESSES = {"bits": bits_address, "spare": spare_address}


class Owner(NamedTuple):
    """The kind of a generator, or of one of its methods that the program keeps."""

    family: Any
    method: str | None


def _generator_of(value: Any) -> Any:
    is_method = type(value) is Method and type(value.function) is NativeMethod
    return value.receiver if is_method else value


def kind_of(value: Any) -> Owner | None:
    if (family := type(_generator_of(value))) not in (Generator, RandomState, Random):
        return None
    return Owner(family, value.function.name if type(value) is Method else None)


def is_global(value: Any) -> bool:
    """For a value that has a kind: whether all runs share it."""
    return bool(_generator_of(value).is_global)


def address_at(value: Any, name: str) -> int:
    """`name` is a class and a part, such as `Random.bits`. With no value, it is the global one."""
    family, _, part = name.partition(".")
    return ADDRESSES[part]((GLOBALS[family] if value is None else _generator_of(value)).real)


def invoke(name: str, keywords: tuple[str, ...], holder: Any, *values: Any) -> Any:
    count = len(values) - len(keywords)
    method = get_attribute(_generator_of(holder), name)
    return call(method, values[:count], dict(zip(keywords, values[count:], strict=True)))
