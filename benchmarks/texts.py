"""Runs a program's text with Python, as the peers and the reference do."""

import ast
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def as_function(text: str, inputs: Iterable[str], names: Mapping[str, Any]) -> Callable[..., Any]:
    """A function of the inputs that returns the text's last expression. It sees `names` too."""
    *statements, last = ast.parse(text).body
    module = ast.parse(f"def program({', '.join(inputs)}): pass")
    module.body[0].body = [*statements, ast.Return(last.value)]
    scope = dict(names)
    exec(compile(ast.fix_missing_locations(module), "<program>", "exec"), scope)
    return scope["program"]


def results_of(returned: Any) -> tuple[Any, ...]:
    return tuple(returned) if isinstance(returned, tuple | list) else (returned,)
