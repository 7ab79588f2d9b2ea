"""Writes the op reference and the error table from their declarations. `make generate` runs it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tensorwire.api.routes.catalog import describe
from tensorwire.api.schemas import InputInfo, ParameterInfo
from tensorwire.core.dtypes import ALL_DTYPES, DTYPE_NAMES, FLOATS, INTEGERS, NUMBERS, REALS
from tensorwire.errors import CODES
from tensorwire.ops import OPS, Op

FOLDER = Path(__file__).parent
MARK = "<!-- `make generate` writes the rest of this page. -->\n"
_GROUPS = {
    "any": ALL_DTYPES,
    "real": REALS,
    "number": NUMBERS,
    "integer": INTEGERS,
    "float": FLOATS,
}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _input_row(input_: InputInfo) -> list[str]:
    groups = {tuple(DTYPE_NAMES[dtype] for dtype in each): name for name, each in _GROUPS.items()}
    dtypes = groups.get(tuple(input_.dtypes)) or ", ".join(input_.dtypes)
    kind = f"{'tensors' if input_.variadic else 'tensor'}: {dtypes}"
    return [f"`{input_.name}`", kind, "required" if input_.required else "", input_.description]


def _parameter_row(parameter: ParameterInfo) -> list[str]:
    kind = "list of integers" if parameter.type == "array" else parameter.type
    choices = " or ".join(f"`{choice}`" for choice in parameter.choices or ())
    default = "" if parameter.default is None else f"`{json.dumps(parameter.default)}`"
    default = "required" if parameter.required else default
    return [f"`{parameter.name}`", choices or kind, default, parameter.description]


def _op_section(op: type[Op]) -> Iterator[str]:
    info = describe(op)
    yield f"## {op.name}"
    yield op.description().replace("|", "\\|")
    rows = [*map(_input_row, info.inputs), *map(_parameter_row, info.parameters)]
    yield _table(["Field", "Type", "Default", "Meaning"], rows)
    if op.errors:
        yield f"Its own errors: {', '.join(f'`{code}`' for code in op.errors)}."
    yield f"```json\n{json.dumps(op.example)}\n```"


def _ops() -> Iterator[str]:
    yield _table(
        ["Op", "Job"], ([f"[`{name}`](#{name})", op.summary()] for name, op in OPS.items())
    )
    for op in OPS.values():
        yield from _op_section(op)


def _errors() -> Iterator[str]:
    rows = ([str(status), f"`{code}`", text] for code, (status, text) in CODES.items())
    yield _table(["Status", "Code", "Meaning"], rows)


def pages() -> dict[Path, str]:
    """Each page as it should be: its own introduction, then what is generated."""
    texts = {}
    for path, parts in ((FOLDER / "ops.md", _ops()), (FOLDER / "errors.md", _errors())):
        introduction = path.read_text(encoding="utf-8").partition(MARK)[0]
        texts[path] = introduction + "\n".join([MARK, *(part + "\n" for part in parts)])
    return texts


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
