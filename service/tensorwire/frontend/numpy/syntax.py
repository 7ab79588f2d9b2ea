"""From a program's text to its syntax tree. Parsing runs nothing."""

import ast
import re
import warnings
from collections.abc import Sequence

from tensorwire.errors import quote
from tensorwire.frontend.numpy.refusals import invalid_program, too_large
from tensorwire.frontend.numpy.scopes import names_bound_in
from tensorwire.ir.graph import Origin

MAX_PROGRAM_BYTES = 64 << 10
_FILE_NAME = "<program>"
_LINE_BREAK = re.compile(r"\r\n?|\n")
_PASTED = re.compile(r"\s*(>>>|```|In \[)")
_UNSUPPORTED = {
    (ast.Dict, ast.DictComp): "A dict is not supported; use separate names, or a tuple.",
    (ast.Set, ast.SetComp): "A set is not supported; use a tuple, or np.unique.",
    (ast.ClassDef,): "A class is not supported; use functions.",
    (ast.Try, ast.TryStar, ast.Raise): "Exceptions are not supported; check values with np.where.",
    (ast.With,): "`with` is not supported; remove it. Float warnings are never raised here.",
    (ast.Global, ast.Nonlocal): "A function cannot rebind outer names; return the value instead.",
    (ast.Yield, ast.YieldFrom): "`yield` is not supported; return a list.",
    (ast.AsyncFunctionDef, ast.AsyncFor, ast.AsyncWith, ast.Await): "Remove `async` and `await`.",
    (ast.JoinedStr,): "An f-string is not supported; write the string itself.",
    (ast.NamedExpr,): "`:=` is not supported; assign on a line of its own.",
    (ast.Match,): "`match` is not supported; use `if` and `elif`.",
}
_ADVICE = {kind: advice for kinds, advice in _UNSUPPORTED.items() for kind in kinds}

# Python would print them, with the user's text, on the server's standard error.
warnings.filterwarnings("ignore", module=_FILE_NAME)


class Syntax:
    """A program's statements, and where in its text each part stands."""

    def __init__(self, text: str) -> None:
        if len(text.encode(errors="replace")) > MAX_PROGRAM_BYTES:
            detail = f"A program may have {MAX_PROGRAM_BYTES:,} bytes; send its data as inputs."
            raise too_large(detail, MAX_PROGRAM_BYTES)
        lines = _LINE_BREAK.split(text.removeprefix("\ufeff"))
        # A program inside another language's string is often indented as a whole.
        code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
        self._margin = code[0][: len(code[0]) - len(code[0].lstrip(" \t"))] if code else ""
        self._given = lines
        self._lines = [line.removeprefix(self._margin) for line in lines]
        self._origins: dict[ast.AST, Origin] = {}
        self._own_names: dict[ast.AST, frozenset[str]] = {}
        self._labels: dict[ast.AST, str] = {}
        self.statements = self._parse()
        self._encoded = [line.encode() for line in self._lines]

    def own_names(self, node: ast.FunctionDef | ast.GeneratorExp | ast.ListComp) -> frozenset[str]:
        """The names that a function or a comprehension binds."""
        if node not in self._own_names:
            parts: Sequence[ast.AST] = (
                node.body
                if isinstance(node, ast.FunctionDef)
                else [each.target for each in node.generators]
            )
            self._own_names[node] = frozenset(names_bound_in(parts))
        return self._own_names[node]

    def _origin(self, line: int, column: int) -> Origin:
        line = min(max(line, 1), len(self._lines))
        removed = len(self._given[line - 1]) - len(self._lines[line - 1])
        return Origin(line=line, column=max(column, 1) + removed)

    def origin_of(self, node: ast.stmt | ast.expr) -> Origin:
        if node not in self._origins:
            line = self._lines[node.lineno - 1]
            # The tree counts UTF-8 bytes, and people count characters.
            before = node.col_offset
            if not line.isascii():
                before = len(line.encode()[:before].decode(errors="ignore"))
            self._origins[node] = self._origin(node.lineno, before + 1)
        return self._origins[node]

    def label_of(self, node: ast.expr) -> str:
        """An expression as a message shows it."""
        if isinstance(node, ast.Name):
            return node.id[:48]
        if node not in self._labels:
            end = node.end_col_offset if node.end_lineno == node.lineno else None
            text = self._encoded[node.lineno - 1][node.col_offset : end][:200]
            self._labels[node] = quote(text.decode(errors="ignore") + "..." * (end is None))
        return self._labels[node]

    def _parse(self) -> list[ast.stmt]:
        try:
            tree = ast.parse("\n".join(self._lines), _FILE_NAME)
        except SyntaxError as error:
            origin = self._origin(error.lineno or 1, error.offset or 1)
            pasted = _PASTED.match(self._lines[origin.line - 1])
            advice = f" Remove the `{pasted[1]}` that was pasted with it." if pasted else ""
            detail = f"This is not valid Python: {error.msg[:200].rstrip('.')}.{advice}"
            raise origin.blame(invalid_program(detail)) from None
        except (RecursionError, MemoryError):
            detail = "The program is nested too deeply; split its longest line."
            raise self._origin(1, 1).blame(invalid_program(detail)) from None
        except ValueError:
            detail = "The program holds a NUL or half a character; send it as UTF-8 text."
            raise self._origin(1, 1).blame(invalid_program(detail)) from None
        for node in ast.walk(tree):
            if type(node) in _ADVICE and isinstance(node, ast.stmt | ast.expr):
                raise self.origin_of(node).blame(invalid_program(_ADVICE[type(node)]))
        if not tree.body:
            detail = "The program is empty; write an expression, such as `x + 1`."
            raise self._origin(1, 1).blame(invalid_program(detail))
        return tree.body
