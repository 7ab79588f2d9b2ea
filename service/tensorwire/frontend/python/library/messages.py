"""`print`, `logging` and `warnings`. What they say goes to the host, and never to a real log."""

import functools
import re
from typing import Any

from tensorwire.frontend.python.exceptions import ask, failure
from tensorwire.frontend.python.library import protocols  # noqa: F401
from tensorwire.frontend.python.library.modules import Module, define_module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.classes import is_subclass
from tensorwire.frontend.python.values.instances import Instance, new_instance, shared_class
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import (
    Missing,
    Own,
    add_methods,
    add_properties,
    builtin,
    call,
    class_name,
    type_of,
)
from tensorwire.frontend.python.values.text import as_text, joined, percent

_LEVELS = {"NOTSET": 0, "DEBUG": 10, "INFO": 20, "WARNING": 30, "ERROR": 40, "CRITICAL": 50}
_BASIC_FORMAT = "%(levelname)s:%(name)s:%(message)s"
_RECORD_FIELD = re.compile(r"%\((\w{1,32})\)[-0-9.]{0,8}[a-z]")
_ACTIONS = ("default", "error", "ignore", "always", "module", "once")
_LONGEST = 1 << 12


def _write(text: Any, /) -> int:
    if not isinstance(text, str):
        raise failure(TypeError, "write() argument must be str")
    ask(current().host.write, as_text(text))
    return len(text)


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


STREAM = Module("sys.stdout", write=_write, flush=_nothing)


@builtin("print")
def _print(
    *values: Any, sep: Any = None, end: Any = None, file: Any = None, flush: Any = 0
) -> None:
    if not all(each is None or isinstance(each, str) for each in (sep, end)):
        raise failure(TypeError, "sep and end must be None or strings")
    line = joined(" " if sep is None else as_text(sep), map(as_text, polled(values)))
    line += "\n" if end is None else as_text(end)
    call(get_attribute(STREAM if file is None else file, "write"), [line])


class _Logger(Own):
    __slots__ = ("format", "level", "name", "parent")
    kind_name = "Logger"

    def __init__(self, name: str = "root", parent: "_Logger | None" = None) -> None:
        self.name = name
        self.parent = parent
        self.level = 0 if parent else _LEVELS["WARNING"]
        # The root's, once it is configured.
        self.format = ""

    def assign(self, name: str, value: Any) -> None:
        if name != "propagate":
            super().assign(name, value)

    def effective_level(self) -> int:
        return self.level or (self.parent.effective_level() if self.parent else 0)

    def set_level(self, level: Any, /) -> None:
        number = _LEVELS.get(level) if type(level) is str else level
        if type(number) is not int:
            raise failure(ValueError, "Unknown level")
        self.level = number

    def is_enabled_for(self, level: Any, /) -> bool:
        return bool(self.effective_level() <= level)

    def log(self, level: Any, message: Any, /, *args: Any, **options: Any) -> None:
        if not self.is_enabled_for(level):
            return
        by_name = len(args) == 1 and type(args[0]) is dict
        text = percent(as_text(message), args[0] if by_name else args) if args else as_text(message)
        level_name = next((name for name in _LEVELS if _LEVELS[name] == level), "LEVEL")
        record = {"levelname": level_name, "name": self.name, "message": text[:_LONGEST]}
        layout = _logger().format or "%(message)s"
        _write(_RECORD_FIELD.sub(lambda field: record.get(field[1], ""), layout) + "\n")


class _Loggers(dict[str, _Logger]):
    """One run's, by name."""


def _logger(name: Any = None) -> _Logger:
    name, loggers = as_text(name or "root")[:200], current().state(_Loggers)
    if name not in loggers:
        loggers[name] = _Logger(name, None if name == "root" else _logger(name.rpartition(".")[0]))
    return loggers[name]


def _configure(*, level: Any = None, format: Any = _BASIC_FORMAT, **options: Any) -> None:
    root = _logger()
    if not root.format or options.get("force"):
        root.format = as_text(format)[:200]
        if level is not None:
            root.set_level(level)


def _log_at(level: int, logger: _Logger, /, *args: Any, **options: Any) -> None:
    logger.log(level, *args)


def _log_to_root(*args: Any, **options: Any) -> None:
    _configure()
    _logger().log(*args)


def _root_function(level: int) -> Any:
    return lambda *args, **options: _log_to_root(level, *args)


_SHORTCUTS = {name.lower(): level for name, level in _LEVELS.items() if level}
_SHORTCUTS |= {"warn": _LEVELS["WARNING"], "exception": _LEVELS["ERROR"]}
add_methods([_Logger], **{n: functools.partial(_log_at, each) for n, each in _SHORTCUTS.items()})
add_methods(
    [_Logger],
    addHandler=_nothing,
    getEffectiveLevel=_Logger.effective_level,
    hasHandlers=lambda logger, /: True,
    isEnabledFor=_Logger.is_enabled_for,
    log=_Logger.log,
    setLevel=_Logger.set_level,
)
add_properties(
    [_Logger], name=lambda it: it.name, level=lambda it: it.level, handlers=lambda it: []
)
# There is one place for messages to go, so these change nothing.
_HANDLER = shared_class("Handler", __init__=_nothing, setLevel=_nothing, setFormatter=_nothing)
define_module(
    "logging",
    **_LEVELS,
    **{name: _root_function(level) for name, level in _SHORTCUTS.items()},
    **dict.fromkeys(("Formatter", "NullHandler", "StreamHandler"), _HANDLER),
    Logger=_Logger,
    WARN=_LEVELS["WARNING"],
    basicConfig=_configure,
    getLogger=_logger,
    log=_log_to_root,
)


class _Warnings(Own):
    """One run's filters, the latest first, and the warnings that it has shown."""

    def __init__(self) -> None:
        self.filters: tuple[tuple[str, list[str], Any], ...] = ()
        self.shown: set[Any] = set()
        self.saved: list[Any] = []


def _filter(
    action: Any, message: Any = "", category: Any = Warning, module: Any = "", lineno: Any = 0,
    append: Any = False,
) -> None:  # fmt: skip
    if type(action) is not str or action not in _ACTIONS:
        raise failure(ValueError, "invalid action")
    # A regular expression could run without end, so only `.*` has its meaning.
    pieces = as_text(message)[:_LONGEST].lower().replace("\\", "").split(".*")
    if action == "error" and re.search(r"[|\[(*+?^$]", "".join(pieces)):
        raise invalid_program("A warning's pattern may have only plain text and `.*` here.")
    state, entry = current().state(_Warnings), ((action, pieces, category),)
    current().spend(len(state.filters))
    state.filters = state.filters + entry if append else entry + state.filters


def _matches(pieces: list[str], text: str) -> bool:
    end = 0
    for piece in polled(pieces):
        if (start := text.find(piece, end)) < 0:
            return False
        end = start + len(piece)
    return text.startswith(pieces[0])


def warn(message: Any, category: Any = None, stacklevel: Any = 1, source: Any = None) -> bool:
    """Show a warning or raise it, as the program's filters say. False if they ignore it."""
    is_made = isinstance(message, BaseException)
    category = type_of(message) if is_made else UserWarning if category is None else category
    run, text = current(), as_text(message)[:_LONGEST]
    state, action = run.state(_Warnings), "default"
    for wanted, pieces, cls in polled(state.filters):
        if is_subclass(category, cls) and _matches(pieces, text.lower()):
            action = wanted
            break
    if action == "error":
        raise message if is_made else call(category, [message])
    key = (text, class_name(category), run.node if action == "default" else None)
    if action == "always" or (action != "ignore" and key not in state.shown):
        state.shown.add(key)
        _write(f"{class_name(category)}: {text}\n")
    return action != "ignore"


def _save_filters(manager: Instance, /) -> Missing | None:
    state = current().state(_Warnings)
    state.saved.append(state.filters)
    if options := get_attribute(manager, "options"):
        _filter(**options)
    # NumPy's remarks on floats would be missing from a record.
    unrecorded = Missing("Warnings cannot be recorded here; they go to `messages`.")
    return unrecorded if get_attribute(manager, "record") else None


def _restore_filters(manager: Instance, /, *error: Any) -> None:
    state = current().state(_Warnings)
    state.filters = state.saved.pop()


def _catch_warnings(*, record: Any = False, **options: Any) -> Instance:
    return new_instance(_CATCH_WARNINGS, options=options, record=bool(record))


def _warn(*args: Any, **kwargs: Any) -> None:
    warn(*args, **kwargs)


_CATCH_WARNINGS = shared_class("catch_warnings", __enter__=_save_filters, __exit__=_restore_filters)
define_module(
    "warnings",
    catch_warnings=_catch_warnings,
    filterwarnings=_filter,
    resetwarnings=lambda: setattr(current().state(_Warnings), "filters", ()),
    simplefilter=lambda action, category=Warning, lineno=0, append=False: _filter(
        action, "", category, append=append
    ),
    warn=_warn,
)
