"""One run of a `tensorwire store` command."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import typer

from tensorwire.cli import arguments, requests
from tensorwire.cli.failure import CallError, plain
from tensorwire.cli.output import STDOUT, SUFFIXES, Output
from tensorwire.cli.session import Server
from tensorwire.cli.values import parse_json, read_text
from tensorwire.client import store_messages
from tensorwire.client.messages import Message
from tensorwire.client.store_messages import Description, entry_path
from tensorwire.core.job import Job
from tensorwire.formats import safetensors
from tensorwire.formats.entry_files import FORMAT_KEY, PROPERTIES, property_text_in
from tensorwire.request.fields import Fields, unique


def _indented(program: str) -> list[str]:
    return [f"  {line.expandtabs()}" for line in program.splitlines()]


def _show(entry: Description) -> None:
    lines = [f"{entry['name']}: version {entry['version']}, {entry['size_bytes']:,} bytes"]
    lines += [f"  {name}: {t['dtype']} {t['shape']}" for name, t in entry["tensors"].items()]
    if entry.get("key") is not None:
        lines.append(f"table of {', '.join(entry['columns'])}, with the key {entry['key']}")
    if entry["program"] is not None:
        checked = ", with an example" if entry.get("has_example") else ""
        lines.append(f"program, of {', '.join(entry['inputs']) or 'no inputs'}{checked}:")
        lines += _indented(entry["program"])
    typer.echo("\n".join(map(plain, lines)))


class Changes(NamedTuple):
    """What the options say of an entry's program and its other properties."""

    given: Mapping[str, str | None]
    removed: Mapping[str, bool]

    def texts(self) -> dict[str, str]:
        """An empty one removes the entry's. What is left out stays."""
        texts = {name: "" for name, is_removed in self.removed.items() if is_removed}
        for name, word in self.given.items():
            if word is None:
                continue
            if name in texts:
                raise CallError(f"Give --{name} or --no-{name}, not both.")
            texts[name] = read_text(word[1:]) if word.startswith("@") else word
            if not texts[name]:
                raise CallError(f"--{name} is empty. To remove the entry's, use --no-{name}.")
        return texts


def _write(message: Message[Description], if_match: str | None, server: Server) -> Description:
    with server.connect() as client:
        return client.send(store_messages.as_write(message, if_match))


def _tensors_message(
    entry: str, words: Sequence[str], texts: Mapping[str, str]
) -> Message[Description]:
    """The options win over what files say."""
    tensors, files = arguments.entry_tensors(entry, words)
    metadata = [file.metadata for file in files]
    if len(words) == len(files) == 1 and FORMAT_KEY in metadata[0] and not texts:
        # The server knows a download by its checksum, so it goes as it is.
        assert files[0].content is not None
        path, pieces = entry_path(entry, "binary"), [files[0].content.data]
        return Message(path, pieces, store_messages.read_json, method="PUT")
    filed = {name: property_text_in(metadata, name) for name in PROPERTIES if name not in texts}
    said = {name: text for name, text in filed.items() if text is not None}
    return requests.entry_message("PUT", entry_path(entry), tensors, {**said, **texts})


def put(
    entry: str,
    words: Sequence[str],
    source: str | None,
    changes: Changes,
    if_number: int | None,
    if_match: str | None,
    server: Server,
) -> None:
    texts = changes.texts()
    if if_number is not None and (words or source is not None):
        raise CallError("--if-number goes with a change of the program alone; use --if-match.")
    if source is not None:
        if words or texts:
            raise CallError("--from copies a whole entry, so give nothing else with it.")
        message = store_messages.copy_message(entry, source)
    elif words:
        message = _tensors_message(entry, words, texts)
    elif texts and texts.keys() <= {"program", "example"}:
        fields: Fields = {name: text or None for name, text in texts.items()}
        if fields.get("example"):
            fields["example"] = parse_json(fields["example"], "The example")
        message = store_messages.release_message(entry, fields, ..., if_number)
    else:
        raise CallError("Give the entry's tensors, as in vectors=a.npy, or only a --program.")
    _show(_write(message, if_match, server))


def rows(
    entry: str, words: Sequence[str], keys: Sequence[str], if_match: str | None, server: Server
) -> None:
    """In quotes, a key serves a column of integers as well as one of text."""
    columns, _ = arguments.entry_tensors(entry, words)
    if not (columns or keys):
        raise CallError("Give the rows' columns, as in ids=ids.npy, or a key to --delete.")
    tensors = unique([*columns.items(), *([("delete", [*keys])] if keys else [])])
    message = requests.entry_message("POST", entry_path(entry, "rows"), tensors, {})
    changed = _write(message, if_match, server)
    _show(changed)
    typer.echo(", ".join(f"{changed[how]:,} {how}" for how in ("inserted", "updated", "deleted")))


def programs(entry: str, server: Server) -> None:
    with server.connect() as client:
        releases = client.store.programs(entry)
    for each in releases:
        heading = f"{each['number']}, stored {each['time'] or 'at an unknown time'}:"
        typer.echo("\n".join(map(plain, [heading, *_indented(each["program"])])))


def roll_back(entry: str, number: int, if_number: int | None, server: Server) -> None:
    with server.connect() as client:
        entry_now = client.store.roll_back(entry, number, if_number=if_number)
    _show(entry_now)


def get(entry: str, output_name: str | None, server: Server) -> None:
    output = None if output_name is None else Output(output_name, SUFFIXES)
    with server.connect() as client:
        if output is None:
            _show(client.store.describe(entry))
            return
        file = client.send(store_messages.file_message(entry))
    if output.name.lower().endswith(".safetensors"):
        output.write([file.data])
    else:
        output.write_tensors(safetensors.read(Job(), file)[0], "nested", "tensors")
    if output.name != STDOUT:
        typer.echo(plain(f"{entry} -> {output.name}"))


def list_entries(server: Server) -> None:
    with server.connect() as client:
        entries = client.store.list()
    for each in entries:
        typer.echo("\t".join(plain(str(each[key])) for key in ("name", "size_bytes", "modified")))


def delete(entry: str, if_match: str | None, server: Server) -> None:
    with server.connect() as client:
        client.store.delete(entry, if_match=if_match)
