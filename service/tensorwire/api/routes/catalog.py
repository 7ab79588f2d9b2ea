"""Describes the ops from their declarations, and lists pipelines and programs to start from."""

import functools
from pathlib import Path

from tensorwire.api.schemas import InputInfo, OpInfo, OpList, ParameterInfo, PipelineExample
from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.ir.op import example_tensor
from tensorwire.ops import OPS, Op
from tensorwire.ops.text import dtypes_taken
from tensorwire.request.validation import parameter_kinds

PIPELINES = [
    PipelineExample(
        name="gram_inverse",
        summary="Invert the Gram matrix of a tall matrix.",
        example={
            "inputs": {"a": example_tensor("float64", [3, 2], [1, 0, 1, 1, 1, 2])},
            "steps": [
                {"id": "at", "op": "transpose", "x": "a"},
                {"id": "gram", "op": "matmul", "a": "at", "b": "a"},
                {"id": "inv", "op": "inverse", "x": "gram"},
            ],
            "outputs": ["inv"],
        },
    ),
    PipelineExample(
        name="normalize_images",
        summary="Turn uint8 images into channels-first float32 between 0 and 1.",
        example={
            "inputs": {
                "images": example_tensor("uint8", [1, 2, 3, 3], list(range(0, 256, 15))),
                "scale": example_tensor("float32", [], [255]),
            },
            "steps": [
                {"id": "planes", "op": "transpose", "x": "images", "perm": [0, 3, 1, 2]},
                {"id": "floats", "op": "cast", "x": "planes", "dtype": "float32"},
                {"id": "scaled", "op": "divide", "a": "floats", "b": "scale"},
            ],
        },
    ),
    PipelineExample(
        name="pool_embeddings",
        summary="Average token embeddings by document, and scale each to unit length.",
        example={
            "inputs": {
                "tokens": example_tensor("float32", [4, 2], [1, 0, 5, 8, 0, 2, 0, 4]),
                "documents": example_tensor("int64", [4], [0, 0, 1, 1]),
            },
            "steps": [
                {"id": "pooled", "op": "segment_mean", "x": "tokens", "segment_ids": "documents"},
                {"id": "unit", "op": "normalize", "x": "pooled"},
            ],
        },
    ),
]


def describe(op: type[Op]) -> OpInfo:
    inputs = [
        InputInfo(
            name=input_.name,
            description=input_.description,
            dtypes=[DTYPE_NAMES[dtype] for dtype in dtypes_taken(op, input_)],
            variadic=input_.variadic,
            required=not input_.optional,
        )
        for input_ in op.inputs
    ]
    parameters = [
        ParameterInfo(
            name=name,
            description=schema["description"],
            type=parameter_kinds(op.model())[name],
            required=op.parameters[name].is_required,
            default=schema.get("default"),
            choices=schema.get("enum"),
        )
        for name, schema in op.model().model_json_schema().get("properties", {}).items()
    ]
    return OpInfo(
        name=op.name,
        summary=op.summary(),
        inputs=inputs,
        parameters=parameters,
        outputs=list(op.outputs),
        dtypes=inputs[0].dtypes if inputs else [],
        example=op.example,
    )


def worked_jobs(folder: Path) -> list[dict[str, str]]:
    """The programs that have sample inputs. Those stay text, since JavaScript reads 1.0 as 1."""
    return [
        {
            "name": inputs.stem,
            "program": inputs.with_suffix(".py").read_text("utf-8"),
            "inputs": inputs.read_text("utf-8"),
        }
        for inputs in sorted(folder.glob("*.json"))
    ]


@functools.cache
def op_list() -> OpList:
    return OpList(ops=[describe(op) for op in OPS.values()], pipelines=PIPELINES)
