"""The routes that set an entry's program, and list those that it has had."""

import orjson

from tensorwire.api.request import etag_of
from tensorwire.api.routes.store.entries import EntryRequest, entry_unless_known
from tensorwire.errors import pointer_to
from tensorwire.formats.json.request import JsonReader
from tensorwire.request.fields import Fields
from tensorwire.serving.work import Answer
from tensorwire.store import history, uploads, writes
from tensorwire.store.transaction import Transaction


async def put_program(asked: EntryRequest) -> None:
    def decode(reader: JsonReader, fields: Fields) -> uploads.ProgramChange:
        for name in fields.keys() & ("number", "if_number"):
            fields[name] = reader.parameter(fields[name], pointer_to(name))
        return uploads.program_change(asked.job, fields)

    async def put(transaction: Transaction) -> Answer:
        before = await transaction.properties()
        await writes.put_program(transaction, asked.session.conditions, change)
        return await asked.description_of(await asked.releaser.release(transaction, before))

    asked.session.key(asked.name)
    change = await asked.read_json(decode)
    await asked.answer(await asked.transact(put))


async def list_programs(asked: EntryRequest) -> None:
    if entry := await entry_unless_known(asked):
        example = entry.properties.get("example")
        listed = {
            "programs": history.releases_in(entry.properties),
            "example": example and orjson.Fragment(example),
        }
        await asked.reply_json(listed, etag_of(entry.version))
