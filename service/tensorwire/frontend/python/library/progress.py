"""`tqdm` and `progressbar`. Nobody watches a request, so a bar only passes its items on."""

import ast
from typing import Any

from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.values.attributes import attribute_or
from tensorwire.frontend.python.values.instances import Instance, shared_class
from tensorwire.frontend.python.values.items import length
from tensorwire.frontend.python.values.iteration import watched
from tensorwire.frontend.python.values.objects import BUILTINS, Builtin, StaticMethod, call
from tensorwire.frontend.python.values.operators import binary

_DISPLAYING = """clear close display finish refresh set_description set_description_str set_postfix
    set_postfix_str unpause"""
_WIDGETS = "AdaptiveETA Bar Counter ETA FormatLabel Percentage RotatingMarker SimpleProgress Timer"


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _start_tqdm(
    bar: Instance,
    /,
    iterable: Any = None,
    desc: Any = None,
    total: Any = None,
    *_: Any,
    **rest: Any,
) -> None:
    bar.fields |= {"iterable": iterable, "desc": desc or "", "n": rest.get("initial", 0)}
    is_sized = total is None and attribute_or(iterable, "__len__", None) is not None
    bar.fields["total"] = length(iterable) if is_sized else total


def _update(bar: Instance, /, n: Any = 1) -> None:
    bar.fields["n"] = binary(ast.Add, bar.fields["n"], n)


def _reset(bar: Instance, /, total: Any = None) -> None:
    bar.fields |= {"n": 0} if total is None else {"n": 0, "total": total}


def _write(s: Any, file: Any = None, end: Any = "\n", nolock: Any = False) -> None:
    call(BUILTINS["print"], [s], {"end": end})


_BAR: dict[str, Any] = {
    **dict.fromkeys([*_DISPLAYING.split(), "__exit__"], _nothing),
    "__enter__": lambda bar, /: bar,
}
_TQDM = shared_class(
    "tqdm",
    **_BAR,
    __init__=_start_tqdm,
    __iter__=lambda bar, /: watched(bar.fields["iterable"]),
    __len__=lambda bar, /: bar.fields["total"],
    reset=_reset,
    update=_update,
)
_TQDM.members["write"] = _TQDM.merged["write"] = StaticMethod(Builtin("write", _write))
_TQDM_NAMES: dict[str, Any] = {
    "tqdm": _TQDM,
    "trange": lambda *args, **kwargs: call(_TQDM, [range(*args)], kwargs),
}
_FLAVOURS = {
    name: define_module(f"tqdm.{name}", **_TQDM_NAMES)
    for name in ("auto", "autonotebook", "notebook")
}
define_module("tqdm", **_TQDM_NAMES, **_FLAVOURS, tqdm_notebook=_TQDM)

_PROGRESS_BAR = shared_class(
    "ProgressBar",
    **_BAR,
    __init__=_nothing,
    __call__=lambda bar, iterable, /, *args, **kwargs: watched(iterable),
    start=lambda bar, /, *args, **kwargs: bar,
    update=_nothing,
)
define_module(
    "progressbar",
    ProgressBar=_PROGRESS_BAR,
    progressbar=lambda iterator, *args, **kwargs: watched(iterator),
    **dict.fromkeys(_WIDGETS.split(), shared_class("Widget", __init__=_nothing)),
)
