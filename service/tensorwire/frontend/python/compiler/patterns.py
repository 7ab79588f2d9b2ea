"""The patterns of `match`."""

import ast
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.compiler.builder import Builder, Closure, Slots, compiles
from tensorwire.frontend.python.compiler.scopes import RUN
from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.values.attributes import attribute_or
from tensorwire.frontend.python.values.classes import is_instance, is_subclass
from tensorwire.frontend.python.values.containers import DICTS, Deque
from tensorwire.frontend.python.values.hashing import checked_key
from tensorwire.frontend.python.values.instances import unwrap
from tensorwire.frontend.python.values.items import make_dict
from tensorwire.frontend.python.values.iteration import collect
from tensorwire.frontend.python.values.objects import ABSENT, class_name
from tensorwire.frontend.python.values.operators import binary, identical

Matcher = Callable[[Slots, Any], bool]
# `int(n)` and its like match the subject itself.
_WHOLE = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def _capture(builder: Builder, name: str | None, inner: Matcher | None = None) -> Matcher:
    store = name and builder.store(name)

    def matches(frame: Slots, subject: Any) -> bool:
        if inner and not inner(frame, subject):
            return False
        if store:
            store(frame, subject)
        return True

    return matches


def _all_match(frame: Slots, matchers: list[Matcher], values: list[Any]) -> bool:
    pairs = zip(matchers, values, strict=True)
    return all(value is not ABSENT and matches(frame, value) for matches, value in pairs)


def _sequence(builder: Builder, node: ast.MatchSequence) -> Matcher:
    parts = [_pattern(builder, each) for each in node.patterns]
    stars = [place for place, each in enumerate(node.patterns) if isinstance(each, ast.MatchStar)]

    def matches(frame: Slots, subject: Any) -> bool:
        subject = unwrap(subject)
        if type(subject) not in (list, tuple, range, Deque):
            return False
        spare = len(subject) - len(parts)
        if spare < -1 if stars else spare:
            return False
        items = collect(subject)
        if stars:
            rest = slice(stars[0], stars[0] + spare + 1)
            items[rest] = [items[rest]]
        return _all_match(frame, parts, items)

    return matches


def _mapping(builder: Builder, node: ast.MatchMapping) -> Matcher:
    keys_of = [builder.compile(each) for each in node.keys]
    parts, rest = [_pattern(builder, each) for each in node.patterns], _capture(builder, node.rest)

    def matches(frame: Slots, subject: Any) -> bool:
        subject = unwrap(subject)
        if type(subject) not in DICTS:
            return False
        keys = [checked_key(key_of(frame)) for key_of in keys_of]
        if not _all_match(frame, parts, [subject.get(key, ABSENT) for key in keys]):
            return False
        others = make_dict(subject) if node.rest else {}
        for key in keys:
            others.pop(key, None)
        return rest(frame, others)

    return matches


def _instance(builder: Builder, node: ast.MatchClass) -> Matcher:
    cls_of, count = builder.compile(node.cls), len(node.patterns)
    parts = [_pattern(builder, each) for each in (*node.patterns, *node.kwd_patterns)]

    def matches(frame: Slots, subject: Any) -> bool:
        cls = cls_of(frame)
        if not is_instance(subject, cls):
            return False
        names = collect(attribute_or(cls, "__match_args__", ()))[:count] if count else []
        values = [subject] if count == 1 and not names and is_subclass(cls, _WHOLE) else []
        if len(values) + len(names) < count or not all(type(name) is str for name in names):
            raise failure(TypeError, f"{class_name(cls)}() accepts fewer positional sub-patterns")
        values += [attribute_or(subject, name, ABSENT) for name in (*names, *node.kwd_attrs)]
        return _all_match(frame, parts, values)

    return matches


def _pattern(builder: Builder, node: ast.pattern) -> Matcher:
    match node:
        case ast.MatchValue():
            value_of = builder.compile(node.value)
            return lambda frame, subject: bool(binary(ast.Eq, subject, value_of(frame)))
        case ast.MatchSingleton(value=constant):
            return lambda frame, subject: identical(subject, constant)
        case ast.MatchOr():
            options = [_pattern(builder, each) for each in node.patterns]
            return lambda frame, subject: any(matches(frame, subject) for matches in options)
        case ast.MatchAs():
            inner = _pattern(builder, node.pattern) if node.pattern else None
            return _capture(builder, node.name, inner)
        case ast.MatchStar():
            return _capture(builder, node.name)
        case ast.MatchSequence():
            return _sequence(builder, node)
        case ast.MatchMapping():
            return _mapping(builder, node)
    assert isinstance(node, ast.MatchClass)
    return _instance(builder, node)


def case_chooser(builder: Builder, node: ast.Match) -> Closure:
    """A closure that gives the position of the case that matches, or one past the last."""
    subject_of = builder.compile(node.subject)
    cases = [
        (_pattern(builder, each.pattern), each.guard and builder.condition(each.guard))
        for each in node.cases
    ]

    def choose(frame: Slots) -> int:
        subject = subject_of(frame)
        for place, (matches, guard) in enumerate(cases):
            frame[RUN].node = node
            if matches(frame, subject) and (not guard or guard(frame)):
                return place
        return len(cases)

    return choose


@compiles(ast.Match)
def _match(builder: Builder, node: ast.Match) -> Closure:
    choose = case_chooser(builder, node)
    bodies = [*(builder.block(each.body) for each in node.cases), builder.block([])]
    return lambda frame: bodies[choose(frame)](frame)
