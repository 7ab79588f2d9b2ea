"""The routes that put, get, list and delete entries. They run no program."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias, TypeVar
from urllib.parse import parse_qsl

import orjson
from starlette.types import Receive, Scope, Send

from tensorwire.api.request import Headers, etag_of, request_of
from tensorwire.api.routes.exchange import Exchange
from tensorwire.api.runtime import runtime_of
from tensorwire.api.transport.body import content_coding
from tensorwire.core.arrays import Array
from tensorwire.engine.served_job import REQUEST_BYTES
from tensorwire.errors import TensorwireError, pointer_to
from tensorwire.formats import compression, safetensors
from tensorwire.formats.binary_request import BinaryReader, Envelope
from tensorwire.formats.entry_files import one_program, program_in
from tensorwire.formats.files import UNNAMED
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.reply import BINARY, JSON
from tensorwire.request.fields import Fields, Text, unique
from tensorwire.request.validation import validate
from tensorwire.store import uploads
from tensorwire.store.backend import SUFFIX
from tensorwire.store.entry import Entry, MappedEntry, NewEntry, unknown_format
from tensorwire.store.failures import no_entry
from tensorwire.store.fields import PageFields
from tensorwire.store.spool import Spool

Result = TypeVar("Result")

_NOT_CACHED = (b"cache-control", b"no-store")
# A file passes through memory in slabs of this size.
_SLAB_BYTES = 1 << 18


class EntryRequest(Exchange):
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writes = scope["method"] not in ("GET", "HEAD")
        self.session = runtime_of(scope).store_session(request_of(scope), writes)
        self.store = self.session.store
        self.name: str = scope["path_params"].get("name", "")
        super().__init__(scope, receive, send)

    async def on_pool(self, decode: Callable[[Array], Result]) -> Result:
        """`decode` is given the body, if that was read into memory."""
        self._start_clock(small=False)
        return await self._runtime.scheduler.run(self.job, lambda: decode(self._unpacked_body()))

    async def read_json(self, decode: Callable[[JsonReader, Fields], Result]) -> Result:
        reader = JsonReader(self.job)
        await self._read_body()
        return await self.on_pool(
            lambda body: decode(reader, reader.recipe(reader.parse_object(body)))
        )

    async def read_into(self, spool: Spool) -> None:
        if (digits := self.request.headers.get(b"content-length", b"").lstrip(b"0")).isdigit():
            await spool.expect(int(digits[:20]))
        await self.job.admit(REQUEST_BYTES)
        self.job.wait_on_client()
        while not self._channel.body_complete:
            piece = await self._channel.read()
            self.request.bytes_in += len(piece)
            await spool.add(piece)
        self.job.stop_waiting_on_client()

    async def reply(self, status: int, headers: Headers, body: bytes = b"") -> None:
        await self._channel.start(status, [*headers, _NOT_CACHED])
        await self._channel.write([body], more=False)

    async def reply_json(self, document: object, *headers: tuple[bytes, bytes]) -> None:
        body = orjson.dumps(document)
        length = (b"content-length", b"%d" % len(body))
        await self.reply(200, [(b"content-type", JSON.encode()), length, *headers], body)

    async def describe(self, entry: Entry) -> None:
        description = await self.store.backend.on_disk(entry.description)
        await self.reply_json(description, etag_of(entry.version))

    async def reply_file(self, entry: MappedEntry) -> None:
        headers = [
            (b"content-type", BINARY.encode()),
            (b"content-length", b"%d" % entry.nbytes),
            (b"content-disposition", f'attachment; filename="{entry.name}{SUFFIX}"'.encode()),
            etag_of(entry.version),
        ]
        if self.request.method == "HEAD":
            return await self.reply(200, headers)
        await self.job.admit(REQUEST_BYTES + min(entry.nbytes, _SLAB_BYTES))
        self.job.wait_on_client()
        await self._channel.start(200, [*headers, _NOT_CACHED])
        for start in range(0, entry.nbytes, _SLAB_BYTES):
            # A copy, so that it is not the event loop that waits for the disk.
            slab = await self.store.backend.on_disk(entry.file[start : start + _SLAB_BYTES].copy)
            await self._channel.write([slab.data], more=start + _SLAB_BYTES < entry.nbytes)
        return None


Handler: TypeAlias = Callable[[EntryRequest], Awaitable[None]]


async def list_entries(asked: EntryRequest) -> None:
    query = parse_qsl(asked.request.query.decode("latin-1"), keep_blank_values=True)
    page = validate(PageFields, unique((name, Text(value)) for name, value in query), "")
    listed = await asked.store.backend.listing(asked.session.space)
    later = sorted(each for each in listed if each.name > page.after)
    entries = [
        {"name": name, "size_bytes": nbytes, "modified": modified}
        for name, nbytes, modified in later[: page.limit]
    ]
    following = entries[-1]["name"] if len(later) > page.limit else None
    await asked.reply_json({"entries": entries, "next": following})


async def _entry_unless_known(asked: EntryRequest) -> MappedEntry | None:
    """None once the caller has been told that its copy is current."""
    entry, conditions = await asked.session.entry(asked.name), asked.session.conditions
    conditions._replace(none_match=None).check(entry.name, entry.version)
    if not conditions.excludes(entry.version):
        return entry
    await asked.reply(304, [etag_of(entry.version)])
    return None


async def describe_entry(asked: EntryRequest) -> None:
    if entry := await _entry_unless_known(asked):
        await asked.describe(entry)


async def get_file(asked: EntryRequest) -> None:
    if entry := await _entry_unless_known(asked):
        await asked.reply_file(entry)


async def delete_entry(asked: EntryRequest) -> None:
    session = asked.session
    await asked.store.delete(asked.job, session.key(asked.name), session.conditions)
    await asked.reply(204, [])


async def put_json(asked: EntryRequest) -> None:
    def decode(reader: JsonReader, fields: Fields) -> uploads.Upload:
        if isinstance(tensors := fields.get("tensors"), dict):
            fields["tensors"] = {
                name: reader.input(value, pointer_to("tensors", name))
                for name, value in tensors.items()
            }
        return uploads.new_entry(asked.job, key.name, fields)

    key = asked.session.key(asked.name)
    upload = await asked.read_json(decode)
    await asked.describe(await asked.store.put(asked.job, key, upload, asked.session.conditions))


async def _decompress(asked: EntryRequest, coding: str, packed: Spool, unpacked: Spool) -> None:
    pieces = filter(None, compression.decompress(coding, (await packed.contents()).data))
    while piece := await asked.store.backend.on_disk(next, pieces, b""):
        await unpacked.add(piece)


def _check_format(metadata: Mapping[str, str]) -> None:
    if problem := unknown_format(metadata):
        raise TensorwireError("UNSUPPORTED_MEDIA_TYPE", f"The file {problem}.")


def _entry_in_file(asked: EntryRequest, file: Array, spool: Spool) -> uploads.Upload:
    job, request = asked.job, asked.request
    # Ahead of the tensors, which a later format may lay out in another way.
    if safetensors.is_safetensors(file):
        _check_format(safetensors.read_metadata(job, file))
    envelope = Envelope(
        request.query.decode("latin-1"), request.header(b"content-type"), spool.check
    )
    sources, texts, archives = BinaryReader(job, file, envelope).entry_contents(asked.name)
    for metadata in archives:
        _check_format(metadata)
    tensors = {asked.name if name == UNNAMED else name: each for name, each in sources.items()}
    for name, source in tensors.items():
        source.pointer = pointer_to("tensors", name)
    fields = unique([("tensors", tensors), *[(name, str(text)) for name, text in texts.items()]])
    program = fields["program"] if "program" in fields else one_program(map(program_in, archives))
    if program is not None:
        fields["program"] = program or None
    return uploads.new_entry(job, asked.name, fields)


async def put_file(asked: EntryRequest) -> None:
    store, conditions = asked.store, asked.session.conditions
    key, coding = asked.session.key(asked.name), content_coding(asked.request)

    async def store_contents(spool: Spool) -> dict[str, Any]:
        file = await spool.contents()
        upload = await asked.on_pool(lambda _: _entry_in_file(asked, file, spool))
        entry = await store.put(asked.job, key, upload, conditions)
        return await store.backend.on_disk(entry.description)

    # So that a long upload is not made in vain.
    await store.check_put(key, conditions)
    async with store.spools.open(key) as sent:
        await asked.read_into(sent)
        if coding is None:
            description = await store_contents(sent)
        else:
            async with store.spools.open(key) as unpacked:
                await _decompress(asked, coding, sent, unpacked)
                description = await store_contents(unpacked)
    await asked.reply_json(description, etag_of(description["version"]))


async def put_program(asked: EntryRequest) -> None:
    key, revised = asked.session.key(asked.name), []
    program = await asked.read_json(lambda _, fields: uploads.new_program(fields))

    async def revise(before: MappedEntry | None) -> NewEntry:
        if before is None:
            raise no_entry(key.name)
        revised.append(
            await asked.store.backend.on_disk(NewEntry, key.name, before.tensors, program)
        )
        return revised[-1]

    await asked.store.change(asked.job, key, asked.session.conditions, revise)
    await asked.describe(revised[-1])
