"""The routes that put, get, list and delete entries."""

import functools
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar
from urllib.parse import parse_qsl

import orjson
from starlette.types import Receive, Scope, Send

from tensorwire.api.request import Headers, etag_of, request_of
from tensorwire.api.routes.binary import binary_reader
from tensorwire.api.routes.exchange import Exchange
from tensorwire.api.runtime import runtime_of
from tensorwire.api.transport.body import content_coding
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.engine.served_job import REQUEST_BYTES
from tensorwire.errors import TensorwireError, pointer_to
from tensorwire.formats import compression, multipart, safetensors
from tensorwire.formats.binary_request import BinaryReader, Envelope
from tensorwire.formats.entry_files import (
    FORMAT_KEY,
    PROPERTIES,
    property_from,
    property_text_in,
)
from tensorwire.formats.files import UNNAMED
from tensorwire.formats.form import INPUTS
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.reply import BINARY, JSON
from tensorwire.request.fields import Fields, Text, unique
from tensorwire.request.validation import validate
from tensorwire.serving.releases import Releaser, record
from tensorwire.serving.work import Answer
from tensorwire.store import uploads, writes
from tensorwire.store.backend import SUFFIX
from tensorwire.store.entry import Entry, MappedEntry
from tensorwire.store.fields import PageFields
from tensorwire.store.sealed import FORMAT, SLAB_BYTES, WHOLE_FORMAT, SealedFile, unknown_format
from tensorwire.store.spool import Spool
from tensorwire.store.transaction import Transaction

Result = TypeVar("Result")

_NOT_CACHED = (b"cache-control", b"no-store")
# A download passes through memory in pieces of about a slab.
_DOWNLOAD_BYTES = 3 * SLAB_BYTES
_LEAST_PIECE_BYTES = 64 << 10
# So much JSON is decoded in less time than the way to a thread and back takes.
_BRIEF_BODY_BYTES = 32 << 10


def json_answer(document: object, *headers: tuple[bytes, bytes]) -> Answer:
    return Answer(JSON, headers, [orjson.dumps(document)], None)


class EntryRequest(Exchange):
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_write = scope["method"] not in ("GET", "HEAD")
        self.session = runtime_of(scope).store_session(request_of(scope), is_write)
        self.store = self.session.store
        self.name: str = scope["path_params"].get("name", "")
        super().__init__(scope, receive, send)
        self._unhashed = self.session.repeatable
        self.releaser = Releaser(self._runtime.scheduler, self.job, self.session)

    async def on_pool(self, decode: Callable[[Array], Result], small: bool = False) -> Result:
        """`decode` is given the body, if that was read into memory."""
        self._start_clock(small)
        return await self._runtime.scheduler.run(self.job, lambda: decode(self._unpacked_body()))

    async def compute(self, work: Callable[[], Result]) -> Result:
        """Within the deadline that reading began. A small job's work must `expect` what is long."""
        return await self._runtime.scheduler.run(self.job, work, small_stays_here=True)

    async def transact(self, write: Callable[[Transaction], Awaitable[Answer]]) -> Answer:
        return await self.session.transact(self.job, self.name, write)

    @property
    def _has_brief_body(self) -> bool:
        """None is brief while the kernels that read it may still have to be compiled."""
        is_short = self._coding is None and self._body.size <= _BRIEF_BODY_BYTES
        return is_short and self._runtime.ready

    async def read_json(
        self, decode: Callable[[JsonReader, Fields], Result], may_be_small: bool = False
    ) -> Result:
        def read() -> Result:
            reader = JsonReader(self.job)
            return decode(reader, reader.recipe(reader.parse_object(self._unpacked_body())))

        await self._read_body()
        self._start_clock(small=may_be_small and self._has_brief_body)
        return await self.compute(read)

    async def read_file(self, decode: Callable[[BinaryReader], Result]) -> Result:
        runtime, request = self._runtime, self.request
        await self._read_body()
        return await self.on_pool(
            lambda body: decode(binary_reader(runtime, request, self.job, body)),
            small=self._has_brief_body,
        )

    async def read_into(self, spool: Spool) -> None:
        if (digits := self.request.headers.get(b"content-length", b"").lstrip(b"0")).isdigit():
            await spool.expect(int(digits[:20]))
        await self.read_pieces(spool.add)

    async def read_pieces(self, take: Callable[[bytes], Awaitable[None]] | None = None) -> None:
        await self.job.admit(REQUEST_BYTES)
        self.job.wait_on_client()
        while not self._channel.body_complete:
            piece = await self._channel.read()
            self.request.bytes_in += len(piece)
            if self.session.repeatable:
                self.session.repeatable.add_body(piece)
            if take:
                await take(piece)
        self.job.stop_waiting_on_client()

    async def reply(self, status: int, headers: Headers, body: bytes = b"") -> None:
        await self._channel.start(status, [*headers, _NOT_CACHED])
        await self._channel.write([body], more=False)

    async def reply_json(self, document: object, *headers: tuple[bytes, bytes]) -> None:
        await self.answer(json_answer(document, *headers))

    async def answer(self, answer: Answer) -> None:
        body = b"".join(answer.ready)
        if not body:
            return await self.reply(204, [*answer.headers])
        media_type = (b"content-type", answer.media_type.encode())
        length = (b"content-length", b"%d" % len(body))
        return await self.reply(200, [media_type, length, *answer.headers], body)

    async def description_of(self, entry: Entry) -> Answer:
        description = await self.store.backend.on_disk(entry.description)
        return json_answer(description, etag_of(entry.version))

    async def reply_file(self, entry: MappedEntry) -> None:
        headers = [
            (b"content-type", BINARY.encode()),
            (b"content-length", b"%d" % entry.nbytes),
            (b"content-disposition", f'attachment; filename="{entry.name}{SUFFIX}"'.encode()),
            etag_of(entry.version),
        ]
        if self.request.method == "HEAD":
            return await self.reply(200, headers)
        on_disk = self.store.backend.on_disk
        await self.job.admit(REQUEST_BYTES + min(entry.nbytes, _DOWNLOAD_BYTES))
        piece = await on_disk(entry.download.sealed_header)
        self.job.wait_on_client()
        await self._channel.start(200, [*headers, _NOT_CACHED])
        slabs, sent = entry.download.slabs(), 0
        while True:
            sent += len(piece)
            await self._channel.write([piece], more=sent < entry.nbytes)
            if sent == entry.nbytes:
                return None
            piece = await on_disk(_next_piece, slabs)


def _next_piece(slabs: Iterator[memoryview]) -> bytes:
    """A copy, so that it is not the event loop that waits for the disk."""
    piece = bytearray()
    while len(piece) < _LEAST_PIECE_BYTES and (slab := next(slabs, None)) is not None:
        piece += slab
    return bytes(piece)


Handler: TypeAlias = Callable[[EntryRequest], Awaitable[None]]


async def list_entries(asked: EntryRequest) -> None:
    query = parse_qsl(asked.request.query.decode("latin-1"), keep_blank_values=True)
    page = validate(PageFields, unique((name, Text(value)) for name, value in query), "")
    lister, space = asked.store.lister, asked.session.space
    later = [each for each in (await lister.listing(space)).heads if each.name > page.after]
    entries = [
        {"name": name, "size_bytes": nbytes, "modified": modified}
        for name, nbytes, modified in await lister.with_sizes(space, later[: page.limit])
    ]
    following = later[page.limit - 1].name if len(later) > page.limit else None
    await asked.reply_json({"entries": entries, "next": following})


async def entry_unless_known(asked: EntryRequest) -> MappedEntry | None:
    """None once the caller has been told that its copy is current."""
    entry, conditions = await asked.session.entry(asked.name), asked.session.conditions
    conditions._replace(none_match=None).check(entry.name, entry.version)
    if not conditions.excludes(entry.version):
        return entry
    await asked.reply(304, [etag_of(entry.version)])
    return None


async def describe_entry(asked: EntryRequest) -> None:
    if entry := await entry_unless_known(asked):
        await asked.answer(await asked.description_of(entry))


async def get_file(asked: EntryRequest) -> None:
    if entry := await entry_unless_known(asked):
        await asked.reply_file(entry)


async def delete_entry(asked: EntryRequest) -> None:
    async def delete(transaction: Transaction) -> Answer:
        await writes.delete(transaction, asked.session.conditions)
        return Answer("", (), [], None)

    await asked.answer(await asked.transact(delete))


async def _put(
    asked: EntryRequest, upload: uploads.Upload, is_restored: Callable[[], bool] = lambda: False
) -> Answer:
    async def put(transaction: Transaction) -> Answer:
        before = await transaction.properties()
        await writes.put(transaction, asked.session.conditions, upload)
        entry = await asked.releaser.release(transaction, before, is_restored)
        return await asked.description_of(entry)

    return await asked.transact(put)


async def _copy(asked: EntryRequest, name: str) -> Answer:
    async def copy(transaction: Transaction) -> Answer:
        before, source = await transaction.properties(), asked.session.key(name)
        entry = await writes.copy(transaction, asked.session.conditions, asked.store.reader, source)
        entry = await record(transaction, before, entry.properties.get("signature"))
        return await asked.description_of(entry)

    return await asked.transact(copy)


async def put_json(asked: EntryRequest) -> None:
    def decode(reader: JsonReader, fields: Fields) -> uploads.Upload | str:
        for name in fields.keys() & ("key", "columns", "from"):
            fields[name] = reader.parameter(fields[name], pointer_to(name))
        if (source := uploads.source_of_copy(fields)) is not None:
            return source
        if isinstance(tensors := fields.get("tensors"), dict):
            fields["tensors"] = {
                name: reader.input(value, pointer_to("tensors", name))
                for name, value in tensors.items()
            }
        return uploads.new_entry(asked.job, fields)

    asked.session.key(asked.name)
    given = await asked.read_json(decode)
    await asked.answer(
        await (_copy(asked, given) if isinstance(given, str) else _put(asked, given))
    )


async def _decompress(asked: EntryRequest, coding: str, packed: Spool, unpacked: Spool) -> None:
    pieces = filter(None, compression.decompress(coding, (await packed.contents()).data))
    while piece := await asked.store.backend.on_disk(next, pieces, b""):
        await unpacked.add(piece)


def _check_format(metadata: Mapping[str, str]) -> None:
    if metadata.get(FORMAT_KEY) == FORMAT:
        detail = (
            "The file is one of the store's own, in format 2, and may be only a part of an entry. "
            "Put a download, or restore its folder with `tensorwire store restore`."
        )
        raise TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail)
    if problem := unknown_format(metadata, [WHOLE_FORMAT]):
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
    for name in PROPERTIES:
        text = fields[name] if name in fields else property_text_in(archives, name)
        if text is not None:
            fields[name] = property_from(name, text)
    return uploads.new_entry(job, fields)


def _is_download(asked: EntryRequest, file: Array) -> bool:
    """Whether it is one, with nothing changed in it or beside it."""
    content_type = asked.request.header(b"content-type")
    try:
        if multipart.is_form(content_type):
            parts = multipart.read(Job(), file, content_type)
            if [part.name for part in parts] == [INPUTS]:
                file = parts[0].content
        SealedFile(asked.name, file).verify()
    except TensorwireError:
        return False
    return not asked.request.query


async def _put_spooled(asked: EntryRequest, spool: Spool) -> Answer:
    file = await spool.contents()
    upload = await asked.on_pool(lambda _: _entry_in_file(asked, file, spool))
    return await _put(asked, upload, lambda: _is_download(asked, file))


async def put_file(asked: EntryRequest) -> None:
    store, repeatable = asked.store, asked.session.repeatable
    key, coding = asked.session.key(asked.name), content_coding(asked.request)
    # So that a long upload is not made in vain, and a repeat takes no room on the disk.
    receipt = await store.look_ahead(key, functools.partial(_check_put, asked))
    if repeatable and receipt:
        await asked.read_pieces()
        return await asked.answer(repeatable.replay(asked.name, receipt))
    async with store.spools.open(key) as sent:
        await asked.read_into(sent)
        if coding is None:
            answer = await _put_spooled(asked, sent)
        else:
            async with store.spools.open(key) as unpacked:
                await _decompress(asked, coding, sent, unpacked)
                answer = await _put_spooled(asked, unpacked)
    return await asked.answer(answer)


async def _check_put(asked: EntryRequest, transaction: Transaction) -> Any:
    """Gives the receipt of a repeat, or refuses what no tensors could make right."""
    repeatable = asked.session.repeatable
    if repeatable and (receipt := await repeatable.receipt(transaction)):
        return receipt
    transaction.check(asked.session.conditions)
    transaction.check_name()
    return None
