"""`max` and `min` with a `key`."""

import ast
import functools

from tensorwire.frontend.loops import rounds
from tensorwire.frontend.loops.conditions import compare
from tensorwire.frontend.loops.numbers import truth
from tensorwire.frontend.loops.translator import Scope, Translator
from tensorwire.frontend.loops.types import UNBOUND
from tensorwire.frontend.loops.values import NotCompiledError, Value, literal

# A variable that no program can spell.
_ITEM = ".item"


@functools.lru_cache(256)
def _call_of(key: ast.expr) -> ast.Call:
    """Every pass must get the same node."""
    item = ast.copy_location(ast.Name(_ITEM, ast.Load()), key)
    return ast.copy_location(ast.Call(key, [item], []), key)


def extreme(t: Translator, name: str, node: ast.Call) -> Value:
    match node:
        # The key is evaluated for each item, so it must be one that does nothing else.
        case ast.Call(
            args=[source],
            keywords=[
                ast.keyword("key", ast.Name() | ast.Lambda() | ast.Attribute(ast.Name()) as key)
            ],
        ):
            scope = Scope((*t.scope.path, node), t.scope.owner, [_ITEM], t.scope)
        case _:
            raise NotCompiledError(f"it calls `{name}` in this way")
    slots = best, its_key, is_first = [
        t.own_slot(t.key(node), each) for each in (name, "key", "first")
    ]
    for slot, value in zip(slots, (UNBOUND, UNBOUND, literal(True)), strict=True):
        t.write(slot, value)

    def absorb(item: Value) -> None:
        item = t.settled(item)
        with t.within(scope):
            t.write(t.slot_of(_ITEM), item)
            new_key = t.value(_call_of(key))

        def take() -> None:
            for slot, value in zip(slots, (item, new_key, literal(False)), strict=True):
                t.write(slot, value)

        def take_if_better() -> None:
            wins = compare(t, ast.Gt if name == "max" else ast.Lt, new_key, t.read(its_key))
            t.branch(truth(t, wins), take, lambda: None)

        t.branch(truth(t, t.read(is_first)), take, take_if_better)

    rounds.visit_expression(t, source, absorb)
    result = t.read(best)
    for slot in slots:
        del t.state[slot]
    return result
