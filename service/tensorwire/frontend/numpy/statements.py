"""Carries out statements. Loops are unrolled and branches are chosen, so the graph has neither."""

import ast
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tensorwire.errors import TensorwireError, quote
from tensorwire.frontend.numpy import library, operators
from tensorwire.frontend.numpy.conversions import iterate, length_of
from tensorwire.frontend.numpy.expressions import Evaluator, assign_item, item_of
from tensorwire.frontend.numpy.library.attributes import attribute_of
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.scopes import Scope
from tensorwire.frontend.numpy.session import MAX_EFFORT, session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.request.fields import RESULT

# Annotations are never evaluated, so what these modules give is not needed.
_FOR_ANNOTATIONS = ("__future__", "typing", "numpy.typing")


class Jump(NamedTuple):
    """A `return`, `break` or `continue` on its way out of the blocks around it."""

    statement: ast.stmt
    value: Any = None


class Interpreter(Evaluator):
    # Of the last statement that was only an expression.
    last_value: Any = None

    def run(self, statements: Sequence[ast.stmt]) -> Jump | None:
        for statement in statements:
            try:
                session().spend()
                jump = _STATEMENTS.get(type(statement), Interpreter._unknown)(self, statement)
            except TensorwireError as error:
                raise self.syntax.origin_of(statement).blame(error) from None
            if jump:
                return jump
        return None

    def stray(self, jump: Jump) -> TensorwireError:
        if isinstance(jump.statement, ast.Return):
            detail = "`return` is for functions; end the program with the expression itself."
        else:
            detail = "`break` and `continue` belong in a loop."
        return self.syntax.origin_of(jump.statement).blame(invalid_program(detail))

    def _unknown(self, statement: ast.stmt) -> None:
        raise invalid_program("This kind of statement is not supported; remove it.")

    def _pass(self, statement: ast.Pass) -> None:
        pass

    def _show(self, statement: ast.stmt, name: str, value: Any) -> None:
        """Note a line's tensors, for `/v1/plan`."""
        if isinstance(value, Tensor):
            session().tracer.lines.setdefault(statement.lineno, {})[name] = value.spec

    def _show_names(self, statement: ast.stmt, targets: Sequence[ast.expr]) -> None:
        for name in changed_names(targets):
            self._show(statement, name, self.scope.names.get(name))

    def _expression(self, statement: ast.Expr) -> None:
        self.last_value = self.evaluate(statement.value)
        self._show(statement, RESULT, self.last_value)

    def _assign(self, statement: ast.Assign | ast.AnnAssign) -> None:
        if statement.value:
            value = self.evaluate(statement.value)
            session().spend(len(targets_of(statement)) - 1)
            for target in targets_of(statement):
                self.assign(target, value)
            self._show_names(statement, targets_of(statement))

    def _update(self, statement: ast.AugAssign) -> None:
        target, kind = statement.target, type(statement.op)
        if isinstance(target, ast.Subscript):
            holder, index = self.evaluate(target.value), self.evaluate(target.slice)
            self.at(statement)
            old = item_of(holder, index)
            value = self.evaluate(statement.value)
            self.at(statement)
            combine = operators.updated_part if isinstance(holder, Tensor) else operators.in_place
            assign_item(holder, index, combine(kind, old, value))
        else:
            old, value = self.evaluate(target), self.evaluate(statement.value)
            self.at(statement)
            self.assign(target, operators.in_place(kind, old, value))
        self._show_names(statement, [target])

    def _delete(self, statement: ast.Delete) -> None:
        for target in statement.targets:
            if not (isinstance(target, ast.Name) and target.id in self.scope.names):
                raise invalid_program("`del` takes only names that have a value.")
            del self.scope.names[target.id]

    def _assert(self, statement: ast.Assert) -> None:
        if not self.holds(statement.test):
            message = statement.msg and self.evaluate(statement.msg)
            said = f": {quote(message, 200)}" if isinstance(message, str) else ""
            raise TensorwireError("INVALID_REQUEST", f"The program's assertion failed{said}.")

    def _if(self, statement: ast.If) -> Jump | None:
        return self.run(statement.body if self.holds(statement.test) else statement.orelse)

    def _loop(self, statement: ast.For | ast.While, rounds: Iterator[Any]) -> Jump | None:
        for _ in rounds:
            jump = self.run(statement.body)
            if jump and not isinstance(jump.statement, ast.Continue):
                return None if isinstance(jump.statement, ast.Break) else jump
        return self.run(statement.orelse)

    def _for(self, statement: ast.For) -> Jump | None:
        items = self.evaluate(statement.iter)
        if isinstance(items, range) and length_of(items) > MAX_EFFORT:
            nodes = list(ast.walk(statement))
            exits = (isinstance(node, ast.Break | ast.Return) for node in nodes)
            # Without a way out, there is no need to go round to know that it is too long.
            session().spend(len(nodes) if any(exits) else MAX_EFFORT)
        self.at(statement.iter)
        return self._loop(
            statement, map(functools.partial(self.assign, statement.target), iterate(items))
        )

    def _while(self, statement: ast.While) -> Jump | None:
        return self._loop(statement, iter(lambda: self.holds(statement.test), False))

    def _jump(self, statement: ast.Break | ast.Continue) -> Jump:
        return Jump(statement)

    def _return(self, statement: ast.Return) -> Jump:
        value = statement.value and self.evaluate(statement.value)
        self._show(statement, RESULT, value)
        return Jump(statement, value)

    def _define(self, statement: ast.FunctionDef) -> None:
        if statement.decorator_list:
            raise invalid_program("A decorator is not supported; remove it.")

        def run(scope: Scope) -> Any:
            jump = Interpreter(self.syntax, scope).run(statement.body)
            if jump and not isinstance(jump.statement, ast.Return):
                raise self.stray(jump)
            return jump.value if jump else None

        own = self.syntax.own_names(statement)
        self.scope.names[statement.name] = self.define(statement.name, statement.args, own, run)

    def _import(self, statement: ast.Import) -> None:
        session().spend(len(statement.names))
        for alias in statement.names:
            if alias.name in _FOR_ANNOTATIONS:
                continue
            module, top = library.module_named(alias.name), alias.name.partition(".")[0]
            name = alias.asname or top
            self.scope.names[name] = module if alias.asname else library.module_named(top)

    def _import_from(self, statement: ast.ImportFrom) -> None:
        if statement.module in _FOR_ANNOTATIONS:
            return
        module = library.module_named("." * statement.level + (statement.module or ""))
        session().spend(len(statement.names))
        for alias in statement.names:
            if alias.name == "*":
                session().spend(len(module.members))
                self.scope.names |= module.members
            else:
                self.scope.names[alias.asname or alias.name] = attribute_of(module, alias.name)


def targets_of(statement: ast.Assign | ast.AnnAssign | ast.AugAssign) -> list[ast.expr]:
    return statement.targets if isinstance(statement, ast.Assign) else [statement.target]


def changed_names(targets: Sequence[ast.expr]) -> Iterator[str]:
    """The names that an assignment binds, or of which it changes a part."""
    for target in targets:
        while isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, ast.Tuple | ast.List):
            yield from changed_names(target.elts)


_STATEMENTS: dict[type[ast.stmt], Callable[[Interpreter, Any], Jump | None]] = {
    ast.AnnAssign: Interpreter._assign,
    ast.Assert: Interpreter._assert,
    ast.Assign: Interpreter._assign,
    ast.AugAssign: Interpreter._update,
    ast.Break: Interpreter._jump,
    ast.Continue: Interpreter._jump,
    ast.Delete: Interpreter._delete,
    ast.Expr: Interpreter._expression,
    ast.For: Interpreter._for,
    ast.FunctionDef: Interpreter._define,
    ast.If: Interpreter._if,
    ast.Import: Interpreter._import,
    ast.ImportFrom: Interpreter._import_from,
    ast.Pass: Interpreter._pass,
    ast.Return: Interpreter._return,
    ast.While: Interpreter._while,
}
