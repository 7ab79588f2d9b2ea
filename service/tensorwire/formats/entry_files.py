"""An entry's properties, such as its program, as the metadata of a safetensors file has them."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from tensorwire.request.fields import invalid_request, names_in

# Metadata that every download of an entry has.
FORMAT_KEY = "tensorwire_format"
# The properties that a download carries, and that a PUT keeps unless it names them.
PROPERTIES = ("program", "key", "columns", "example")


def metadata_for(properties: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else orjson.dumps(value).decode()
        for name in PROPERTIES
        if (value := properties.get(name)) is not None
    }


def property_from(name: str, text: str) -> Any:
    """An empty text stands for none."""
    if name != "columns" or not text:
        return text or None
    if text.lstrip().startswith("["):
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    return names_in(text)


def properties_in(metadata: Mapping[str, str]) -> dict[str, Any]:
    return {name: property_from(name, metadata[name]) for name in PROPERTIES if metadata.get(name)}


def property_text_in(files: Iterable[Mapping[str, str]], name: str) -> str | None:
    """What some files' metadata say of a property. None to keep it, and empty to remove it.

    A download that lacks it removes it, unless another of the files has it.
    """
    texts = {each.get(name, "" if FORMAT_KEY in each else None) for each in files}
    named = {text for text in texts if text is not None}
    if len(named - {""}) > 1:
        detail = f"The files hold different {name.removesuffix('s')}s; give the one to use."
        raise invalid_request(detail, f"/{name}")
    return max(named, default=None)
