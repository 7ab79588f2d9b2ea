"""From the command's words to a request's fields.

A field holds an array from a file, a JSON value, or a parameter's `Text`.
"""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from tensorwire.cli.failure import CallError
from tensorwire.cli.values import (
    Archive,
    RawFile,
    is_inline,
    is_json,
    names_file,
    one_tensor,
    parse_json,
    read_text,
    read_value,
)
from tensorwire.errors import quote
from tensorwire.formats.entry_files import PROPERTIES, metadata_for
from tensorwire.request.fields import (
    TENSOR_LIST,
    Fields,
    Text,
    group_numbered,
    is_tensor_object,
    names_in,
    unique,
)

_NAMED = re.compile(r"(?:inputs\.[^=]+|[^=/@\[{]+)=")
_SPEC = re.compile(r"([A-Za-z]+[0-9]*)(\[[-0-9, ]*\])")


class OpSignature(NamedTuple):
    op: str
    inputs: list[str]
    # Each parameter's type, in JSON Schema's words.
    kinds: dict[str, str]


def _split(words: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """The NAME=VALUE words, and the bare ones."""
    named, bare = [], []
    for word in words:
        if _NAMED.match(word):
            name, _, text = word.partition("=")
            named.append((name, text))
        elif "=" in (word[:1], word[-1:]):
            raise CallError("Write NAME=VALUE with no space around the = sign.")
        else:
            bare.append(word)
    return named, bare


def _tensor(name: str, text: str) -> Any:
    if not text:
        raise CallError(f"{name}= has no value; give a file or inline JSON, as in {name}=a.npy.")
    return one_tensor(read_value(text), name, text)


def _whole(file: RawFile, word: str) -> Fields:
    """The server names its tensors, so until then it stands under the word that gave it."""
    return {word: file._replace(is_whole=True)}


def _tensor_list(texts: Sequence[str]) -> list[Any]:
    """Every `tensors=` word. Alone, a JSON list is the list of tensors, as in a request."""
    words = [
        word
        for text in texts
        for word in ([text] if is_inline(text) or text.startswith("@") else text.split(","))
    ]
    tensors = []
    for word in words:
        value = read_value(word) if word else _tensor(TENSOR_LIST, word)
        if isinstance(value, list) and len(words) == 1:
            return value
        if isinstance(value, Archive) and f"{TENSOR_LIST}.0" in value.tensors:
            tensors += group_numbered(value.tensors)[TENSOR_LIST]
        else:
            tensors.append(one_tensor(value, TENSOR_LIST, word))
    return tensors


def _named_fields(signature: OpSignature, named: Sequence[tuple[str, str]]) -> Fields:
    pairs: list[tuple[str, Any]] = []
    listed = []
    for name, text in named:
        if name == TENSOR_LIST and name in signature.inputs:
            listed.append(text)
        elif name.partition(".")[0] in signature.inputs or names_file(text) or text[:1] == "{":
            pairs.append((name, _tensor(name, text)))
        else:
            pairs.append((name, Text(text)))
    if listed:
        pairs.append((TENSOR_LIST, _tensor_list(listed)))
    return group_numbered(unique(pairs))


def op_fields(signature: OpSignature, words: Sequence[str]) -> Fields:
    """Named words win over a file's fields, and bare tensors fill the inputs that are left."""
    named, bare = _split(words)
    from_files: list[tuple[str, Any]] = []
    loose = []
    for word in bare:
        value = read_value(word)
        if isinstance(value, Archive):
            first = next(iter(value.tensors), "")
            known = first in signature.inputs or first in signature.kinds
            if len(value.tensors) == 1 and not known:
                loose.append((word, value.tensors[first]))
            else:
                from_files += value.tensors.items()
        elif isinstance(value, dict) and not is_tensor_object(value):
            from_files += value.items()
        elif isinstance(value, RawFile) and value.name.lower().endswith((".npz", ".safetensors")):
            from_files += _whole(value, word).items()
        else:
            loose.append((word, value))
    fields = group_numbered(unique(from_files)) | _named_fields(signature, named)

    free = [name for name in signature.inputs if name not in fields]
    if loose and free == [TENSOR_LIST]:
        return fields | {TENSOR_LIST: [value for _, value in loose]}
    if len(loose) > len(free):
        raise CallError(
            f"{quote(loose[len(free)][0], 200)} is one tensor too many: {signature.op} takes "
            f"{' and '.join(signature.inputs) or 'none'}. Write a parameter as NAME=VALUE."
        )
    return fields | {name: value for name, (_, value) in zip(free, loose, strict=False)}


def _job_fields(value: Any, word: str) -> Fields:
    """The fields of a whole pipeline request, in JSON or as safetensors."""
    if isinstance(value, Archive):
        recipe = parse_json(value.recipe or "{}", f"The pipeline in {word}")
        return _job_fields(recipe, word) | {"inputs": value.tensors}
    if isinstance(value, RawFile):
        return {"inputs": _whole(value, word)}
    if isinstance(value, dict) and not is_tensor_object(value):
        return value
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {"steps": value}
    raise CallError(f"A pipeline's inputs have names; write NAME={word[:200]}.")


def _pipeline_word(name: str, text: str) -> Fields:
    if name == "encoding":
        return {name: text}
    if name == "outputs":
        listed = is_json(text) or text.startswith("@")
        return {name: read_value(text) if listed else [part.strip() for part in text.split(",")]}
    if name == "steps":
        value = read_value(text)
        if isinstance(value, Archive) or (isinstance(value, dict) and "steps" in value):
            return _job_fields(value, text)
        return {name: value}
    if name == "inputs":
        value = read_value(text)
        if isinstance(value, RawFile):
            return {name: _whole(value, text)}
        return {name: value.tensors if isinstance(value, Archive) else value}
    return {"inputs": {name.removeprefix("inputs."): _input(name, text)}}


def _input(name: str, text: str) -> Any:
    """A tensor or, for a plan, its dtype and shape alone."""
    if spec := _SPEC.fullmatch(text):
        return {"dtype": spec[1], "shape": parse_json(spec[2], quote(text))}
    return _tensor(name.removeprefix("inputs."), text)


def _merge(parts: Sequence[Fields]) -> tuple[Fields, Fields]:
    """The inputs, and the other fields. Nothing may come twice."""
    inputs: list[tuple[str, Any]] = []
    others = []
    for part in parts:
        for name, value in part.items():
            if name != "inputs":
                others.append((name, value))
            elif isinstance(value, dict):
                inputs += value.items()
            else:
                raise CallError("inputs must be an object that maps names to tensors.")
    return unique(inputs), unique(others)


def pipeline_fields(words: Sequence[str]) -> Fields:
    """Named words win over a file's fields. Any name that is no field of a pipeline is an input."""
    named, bare = _split(words)
    from_files = [_job_fields(read_value(word), word) for word in bare]
    typed = []
    for name, text in named:
        part = _pipeline_word(name, text)
        if name == "steps":
            # Whatever comes along with the steps is a file's, and gives way like it.
            typed.append({"steps": part.pop("steps", None)})
            from_files.append(part)
        else:
            typed.append(part)
    (file_inputs, file_others), (inputs, others) = _merge(from_files), _merge(typed)
    return file_others | others | {"inputs": file_inputs | inputs}


def is_input(word: str) -> bool:
    """Whether it gives an input or a field, and so is no program, as `y=x+1` is."""
    name, _, text = word.partition("=")
    if not _NAMED.match(word):
        return names_file(word.removeprefix("@")) or is_json(word)
    is_value = names_file(text) or is_inline(text) or _SPEC.fullmatch(text)
    return name == name.strip() and bool(is_value or name in ("outputs", "encoding"))


def _entry_in_json(fields: Fields) -> Archive:
    """The body of a PUT, in which null removes the entry's program or another property."""
    match fields:
        case {"program": text} if text is not None and not (text and isinstance(text, str)):
            raise CallError("The file's program must be NumPy code in quotes, or null.")
    removed = {name: "" for name in PROPERTIES if name in fields}
    return Archive(fields["tensors"], metadata=removed | metadata_for(fields))


def entry_tensors(entry: str, words: Sequence[str]) -> tuple[Fields, list[Archive]]:
    """The tensors, and the archives that gave some. A bare tensor takes the entry's name."""
    named, bare = _split(words)
    from_files: list[tuple[str, Any]] = []
    archives = []
    for word, value in zip(bare, map(read_value, bare), strict=True):
        if isinstance(value, dict) and not is_tensor_object(value):
            nested = isinstance(value.get("tensors"), dict) and not is_tensor_object(
                value["tensors"]
            )
            value = _entry_in_json(value) if nested else Archive(value)
        if isinstance(value, Archive):
            from_files += value.tensors.items()
            archives.append(value)
        elif isinstance(value, RawFile):
            renamed = value._replace(name=entry + (PurePath(value.name).suffix or ".txt"))
            from_files += _whole(renamed, word).items()
        else:
            from_files.append((entry, value))
    tensors = unique(from_files) | unique((name, _tensor(name, text)) for name, text in named)
    return tensors, archives


def program_fields(program: str | None, words: Sequence[str]) -> Fields:
    """Named words win over the tensors of bare files. `@FILE` stands for that file's text."""
    named, bare = _split(words)
    from_files: list[tuple[str, Any]] = []
    for word in bare:
        value = read_value(word)
        value = _whole(value, word) if isinstance(value, RawFile) else value
        tensors = value.tensors if isinstance(value, Archive) else value
        if not isinstance(tensors, dict) or is_tensor_object(value):
            raise CallError(f"A program's inputs have names; write NAME={word[:200]}.")
        from_files += tensors.items()
    fields, inputs = unique(named), unique(from_files)
    for name in [name for name in fields if name not in ("outputs", "encoding")]:
        inputs[name.removeprefix("inputs.")] = _input(name, fields.pop(name))
    if "outputs" in fields:
        fields["outputs"] = names_in(fields["outputs"])
    text = read_text(program[1:]) if program and program.startswith("@") else program
    return fields | {"program": text, "inputs": inputs}
