"""Writes the references of ops and errors from the source. `make generate` runs it."""

import collections
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tensorwire.api.routes.catalog import describe
from tensorwire.api.schemas import InputInfo, ParameterInfo
from tensorwire.core.dtypes import DTYPES, parse_dtype
from tensorwire.errors import CODES
from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.ops import OPS, Op

FOLDER = Path(__file__).parent
MARK = "<!-- `make generate` writes the rest of this page. -->\n"
_TITLES = (
    "Elementwise", "Reductions and statistics", "Products", "Linear algebra", "Fourier transforms",
    "Sorting, searching and sets", "Shapes and views", "Joining, repeating and picking", "Creation",
    "Images",
)  # fmt: skip
FAMILIES = [family for title in _TITLES for family in Family.all if family.title == title]
# An op is listed with the function of its name, or else with this one.
_LISTED_WITH = {
    "cast": "clip", "expand": "reshape", "gather": "take", "norm": "sum", "slice": "reshape",
    "where": "clip",
}  # fmt: skip
_KIND_WORDS = {"signed": "integer", "unsigned": "integer"}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _kinds(input_: InputInfo) -> str:
    kinds = (DTYPES[parse_dtype(name)].kind for name in input_.dtypes)
    words = dict.fromkeys(_KIND_WORDS.get(kind, kind) for kind in kinds)
    if len(input_.dtypes) - ("text" in words) == len(DTYPES):
        return "any" if "text" in words else "any but text"
    return ", ".join(words)


def _input_row(input_: InputInfo, first: InputInfo) -> tuple[str, ...]:
    kind = "tensors" if input_.variadic else "tensor"
    kind += "" if input_.dtypes == first.dtypes else f": {_kinds(input_)}"
    return f"`{input_.name}`", kind, "required" if input_.required else "", input_.description


def _parameter_row(parameter: ParameterInfo) -> tuple[str, ...]:
    kind = "list of integers" if parameter.type == "array" else parameter.type
    choices = " or ".join(f"`{choice}`" for choice in parameter.choices or ())
    default = "" if parameter.default is None else f"`{json.dumps(parameter.default)}`"
    default = "required" if parameter.required else default
    return f"`{parameter.name}`", choices or kind, default, parameter.description


def _rules(op: type[Op]) -> str:
    text = " ".join(op.description().replace("|", "\\|").split())
    return text + (f" Its results are {_code(op.outputs)}." if len(op.outputs) > 1 else "")


def _ops_with_the_same_fields(ops: Sequence[type[Op]], fields: Any) -> Iterator[str]:
    infos = [*map(describe, ops)]
    takes = [_kinds(info.inputs[0]) if info.inputs else "no tensor" for info in infos]
    if len(ops) == 1:
        yield f"### {ops[0].name}"
        yield _rules(ops[0]) + (f" Dtypes: {takes[0]}." if infos[0].inputs else "")
    else:
        names = [op.name for op in ops]
        yield f"### {', '.join(names[:4])}{' and others' * (len(names) > 4)}"
        rows = ([f"`{op.name}`", kinds, _rules(op)] for op, kinds in zip(ops, takes, strict=True))
        yield _table(["Op", "Dtypes", "Job"], rows)
    yield _table(["Field", "Type", "Default", "Meaning"], fields)


def _family_of(op: str) -> Family:
    name = _LISTED_WITH.get(op, op)
    for family in FAMILIES:
        if any(name == each.rpartition(".")[2] for _, names in family.functions for each in names):
            return family
    raise LookupError(f"The op {op} needs a function of its name, or a row in _LISTED_WITH")


def _ops() -> Iterator[str]:
    by_family = {
        family: [op for op in OPS.values() if _family_of(op.name) is family] for family in FAMILIES
    }
    by_family = {family: ops for family, ops in by_family.items() if ops}
    yield _table(
        ["Family", "Ops"],
        (
            [f"[{family.title}](#{_anchor(family.title)})", _code(op.name for op in ops)]
            for family, ops in by_family.items()
        ),
    )
    for family, ops in by_family.items():
        yield f"## {family.title}"
        alike = collections.defaultdict(list)
        for op in ops:
            info = describe(op)
            inputs = (_input_row(input_, info.inputs[0]) for input_ in info.inputs)
            alike[*inputs, *map(_parameter_row, info.parameters)].append(op)
        for fields, group in alike.items():
            yield from _ops_with_the_same_fields(group, fields)


def _anchor(title: str) -> str:
    return title.lower().replace(",", "").replace(" ", "-")


def _errors() -> Iterator[str]:
    rows = ([str(status), f"`{code}`", text] for code, (status, text) in CODES.items())
    yield _table(["Status", "Code", "Meaning"], rows)


def pages() -> dict[Path, str]:
    """Each page as it should be: its own introduction, then what is generated."""
    texts = {}
    for name, parts in (("ops", _ops()), ("errors", _errors())):
        path = FOLDER / f"{name}.md"
        introduction = path.read_text(encoding="utf-8").partition(MARK)[0]
        texts[path] = introduction + "\n".join([MARK, *(part + "\n" for part in parts)])
    return texts


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
