"""Asks for a plan, and sends no more of the inputs than planning may need."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import orjson

from tensorwire.client.messages import (
    Message,
    as_base64,
    dtype_name,
    input_as_json,
    jsonable,
    named_inputs,
    steps_as_json,
)
from tensorwire.core.arrays import Array
from tensorwire.errors import pointer_to
from tensorwire.formats.reply import JSON

# A program's text, a pipeline's steps, or None for an entry's own program.
Recipe: TypeAlias = str | Sequence[Mapping[str, Any]] | None
PLAN_PATH = "/v1/plan"
_MOST_ID_BYTES = 128 << 20


def outline_of(array: Array) -> dict[str, Any]:
    """The dtype and shape. Ids and single numbers may decide a shape, so they come whole."""
    are_ids = array.ndim == 1 and array.dtype.kind in "iu" and array.nbytes <= _MOST_ID_BYTES
    if are_ids or array.size == 1:
        return as_base64(array)
    return {"dtype": dtype_name(array), "shape": array.shape}


def plan_message(
    recipe: Recipe,
    inputs: Mapping[str, Any] | None,
    outputs: Sequence[str] | None,
    entry: str | None,
    explain: bool,
) -> Message[dict[str, Any]]:
    given = named_inputs(inputs)
    fields: dict[str, Any] = {"entry": entry, "explain": explain, "outputs": outputs}
    if isinstance(recipe, str):
        fields["program"] = recipe
    elif recipe is not None:
        fields["steps"] = steps_as_json(recipe, given)
    outlines = {
        name: input_as_json(value, pointer_to("inputs", name), outline_of)
        for name, value in given.items()
    }
    text = json.dumps({**fields, "inputs": outlines}, default=jsonable)
    return Message(PLAN_PATH, [text.encode()], lambda body: orjson.loads(body.data), {}, JSON)
