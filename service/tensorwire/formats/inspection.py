"""The reply of `/v1/inspect`, which says what a request's files hold."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict, Field

from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.formats.json.elements import NumberList
from tensorwire.formats.reply import JSON, Reply
from tensorwire.request.sources import LiteralSource, Source


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    data: bool = Field(False, description="Whether to add a table's numbers, digit for digit.")


def _describe(source: Source, with_data: bool) -> dict[str, Any]:
    if source.fault:
        return {"dtype": None, "shape": None, "problem": source.fault.detail}
    facts: dict[str, Any] = {"dtype": DTYPE_NAMES[source.spec.dtype], "shape": source.shape}
    if not with_data or source.typed:
        return facts
    if isinstance(source, NumberList) and source.shape:
        facts["data"] = orjson.Fragment(source.as_json())
    elif isinstance(source, LiteralSource) and not source.shape and source.spec.dtype.kind in "iu":
        facts["data"] = source.array.item()
    return facts


def write(sources: Mapping[str, Source], notes: Sequence[str], with_data: bool) -> Reply:
    """`with_data` adds a table's numbers, digit for digit, and the rate of a sound."""
    tensors = {name: _describe(source, with_data) for name, source in sources.items()}
    return Reply(JSON, [orjson.dumps({"tensors": tensors, "notes": notes})])
