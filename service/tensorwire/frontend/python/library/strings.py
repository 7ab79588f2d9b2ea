"""The methods of `str`, `bytes` and `bytearray`."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from tensorwire.errors import quote
from tensorwire.frontend.python.exceptions import failure, is_caught_as
from tensorwire.frontend.python.run import SMALL_BYTES, allocate, current
from tensorwire.frontend.python.source import invalid_program, too_large
from tensorwire.frontend.python.values.arithmetic import check_length, make_text
from tensorwire.frontend.python.values.instances import Instance, unwrap
from tensorwire.frontend.python.values.items import get_item, shift
from tensorwire.frontend.python.values.iteration import PIECE, collect, polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    CONSTRUCTORS,
    TEXTS,
    add_methods,
    add_static,
    allow,
    is_foreign,
)
from tensorwire.frontend.python.values.text import Template, accounted, as_text, joined

# One pass over the text, for a result that is at most a few times as long.
_SCANS = """capitalize count find index isalnum isalpha isascii isdecimal isdigit
    isidentifier islower isnumeric isprintable isspace istitle isupper partition removeprefix
    removesuffix"""
# These may compare the whole argument at each place.
_SEARCHES = "lstrip rfind rindex rpartition rstrip strip"
_MAX_COMPARISONS = 1 << 28
_MAX_PARTS = 1 << 21
_BYTES_PER_PART = 64
# Looking up any other would import a module.
_ENCODINGS = {"utf8", "ascii", "latin1", "iso88591", "utf16", "utf32"}
_ERRORS = ("strict", "ignore", "replace", "backslashreplace")


def _check_search(text: Any, args: tuple[Any, ...]) -> None:
    if args and isinstance(args[0], str | bytes | bytearray):
        if len(text) * len(args[0]) > _MAX_COMPARISONS:
            raise too_large("This search is too long; use shorter strings.", _MAX_COMPARISONS)
        current().spend(len(text) * len(args[0]) // (SMALL_BYTES * 8))


def _scan(native: Callable[..., Any], is_search: bool) -> Callable[..., Any]:
    def method(text: Any, /, *args: Any) -> Any:
        if len(text) < SMALL_BYTES // 4 and not is_search:
            return native(text, *args)
        shift(text)
        if is_search:
            _check_search(text, args)
        result = native(text, *args)
        if type(result) is tuple:
            return tuple(map(accounted, result))
        return accounted(result) if type(result) in TEXTS else result

    return method


def _recase(native: Callable[[Any], Any]) -> Callable[..., Any]:
    """A long text is cut after spaces, across which no letter's case depends on another."""
    whole = _scan(native, False)

    def pieces(text: str) -> Iterator[str]:
        start = 0
        while start < len(text):
            stop = text.find(" ", start + PIECE) + 1 or len(text)
            current().refuel()
            yield native(text[start:stop])
            start = stop

    def method(text: Any, /) -> Any:
        return joined("", pieces(text)) if type(text) is str and len(text) > PIECE else whole(text)

    return method


def _most_parts(text: Any, separator: Any) -> int:
    if isinstance(separator, type(text)) and separator:
        return int(text.count(separator)) + 1
    return len(text) // 2 + 1


def _split(native: Callable[..., Any]) -> Callable[..., Any]:
    def method(text: Any, /, *args: Any, **kwargs: Any) -> Any:
        separator = args[0] if args else kwargs.get("sep")
        _check_search(text, (separator,))
        if (parts := _most_parts(text, separator)) > _MAX_PARTS:
            raise too_large(f"A string may be split into {_MAX_PARTS:,} parts.", _MAX_PARTS)
        nbytes = parts * _BYTES_PER_PART + text.__sizeof__()
        return allocate(nbytes, lambda: native(text, *args, **kwargs))

    return method


def _pad(native: Callable[..., Any]) -> Callable[..., Any]:
    def method(text: Any, width: Any, /, *fill: Any) -> Any:
        width = operator.index(width)
        return make_text(max(len(text), width), native, text, width, *fill)

    return method


def _affix(native: Callable[..., bool]) -> Callable[..., bool]:
    def method(text: Any, affixes: Any, /, *bounds: Any) -> bool:
        for affix in polled(affixes) if isinstance(affixes, tuple) else [affixes]:
            if isinstance(affix, tuple):
                raise failure(TypeError, "a tuple of prefixes or suffixes must hold only strings")
            shift(text)
            if native(text, affix, *bounds):
                return True
        return False

    return method


def _replace(text: Any, old: Any, new: Any, /, count: Any = -1) -> Any:
    count, found = operator.index(count), text.count(old)
    growth = (found if count < 0 else min(found, count)) * (len(new) - len(old))
    shift(text)
    return make_text(len(text) + growth, type(text).replace, text, old, new, count)


def _expand_tabs(text: Any, /, tabsize: Any = 8) -> Any:
    size = operator.index(tabsize)
    tabs = text.count("\t" if isinstance(text, str) else b"\t")
    return make_text(len(text) + tabs * max(size, 0), type(text).expandtabs, text, size)


def _translate(text: str, table: Any, /) -> Any:
    def translated(character: str) -> Any:
        try:
            found = get_item(table, ord(character))
        except Exception as error:
            if not is_caught_as(error, LookupError):
                raise
            found = character
        return "" if found is None else chr(found) if isinstance(found, int) else found

    return joined("", map(translated, polled(text)))


def _translation_table(*args: Any) -> Any:
    size = sum(len(each) for each in args if type(each) in (str, dict))
    return allocate(size * _BYTES_PER_PART, str.maketrans, *args)


def _recode(native: Callable[..., Any]) -> Callable[..., Any]:
    def method(text: Any, /, encoding: Any = "utf-8", errors: Any = "strict") -> Any:
        if not (isinstance(encoding, str) and isinstance(errors, str)):
            raise failure(TypeError, "the encoding and the errors must be str")
        name = encoding[:32].lower().replace("-", "").replace("_", "")
        if name not in _ENCODINGS or errors not in _ERRORS:
            raise invalid_program(f"The encoding {quote(encoding)} is not supported; use UTF-8.")
        shift(text)
        return accounted(native(text, name.replace("iso88591", "latin1"), errors))

    return method


_encode, _decode = _recode(str.encode), _recode(lambda data, *how: data.decode(*how))


def _make_text(object: Any = "", *how: Any, **named: Any) -> Any:
    if not (how or named):
        return as_text(object)
    if not isinstance(object, bytes | bytearray):
        raise failure(TypeError, "decoding to str needs a bytes-like object")
    return _decode(object, *how, **named)


def _bytes_maker(kind: type) -> Callable[..., Any]:
    def make(source: Any = b"", *how: Any, **named: Any) -> Any:
        if isinstance(source, Instance) and source.has("__bytes__"):
            source = source.special("__bytes__")
        source = unwrap(source)
        if is_foreign(source):
            raise invalid_program("Bytes can be made only of Python's own values here.")
        if type(source) is str and (how or named):
            source = _encode(source, *how, **named)
        elif type(source) not in (*TEXTS, int, bool):
            source = collect(source)
        return make_text(source if isinstance(source, int) else len(source), kind, source)

    return make


def _extend_bytes(data: bytearray, more: Any, /) -> None:
    more = more if type(more) in TEXTS else collect(more)
    check_length(len(data) + len(more))
    current().charge(len(more))
    data.extend(more)


_WRAPPERS: dict[str, Callable[[Any], Callable[..., Any]]] = {
    _SCANS: lambda native: _scan(native, False),
    "casefold lower swapcase title upper": _recase,
    _SEARCHES: lambda native: _scan(native, True),
    "split rsplit splitlines": _split,
    "center ljust rjust zfill": _pad,
    "startswith endswith": _affix,
}
for _kind in TEXTS:
    _methods: dict[str, Callable[..., Any]] = {}
    for _names, _wrap in _WRAPPERS.items():
        for _name in _names.split():
            if (_native := getattr(_kind, _name, ABSENT)) is not ABSENT:
                _methods[_name] = _wrap(_native)
    add_methods([_kind], **_methods, replace=_replace, expandtabs=_expand_tabs)
    add_methods([_kind], join=lambda separator, parts, /: joined(separator, polled(parts)))
add_methods(
    [str],
    encode=_encode,
    translate=_translate,
    format=lambda text, /, *args, **kwargs: Template(args, kwargs).fill(text),
    format_map=lambda text, mapping, /: Template((), mapping).fill(text),
)
add_static(str, maketrans=_translation_table)
for _kind in (bytes, bytearray):
    add_methods([_kind], decode=_decode, hex=_scan(_kind.hex, False))
    add_static(_kind, fromhex=_scan(_kind.fromhex, False))
    CONSTRUCTORS[_kind] = _bytes_maker(_kind)
allow(bytearray, "append clear")
add_methods([bytearray], extend=_extend_bytes, copy=CONSTRUCTORS[bytearray])
add_methods(
    [bytearray],
    **{name: _scan(getattr(bytearray, name), False) for name in ("insert", "pop", "reverse")},
)
CONSTRUCTORS[str] = _make_text
