"""The routes that upsert and delete a table's rows."""

from tensorwire.api.request import etag_of
from tensorwire.api.routes.store.entries import EntryRequest, json_answer
from tensorwire.errors import pointer_to
from tensorwire.formats.binary_request import BinaryReader
from tensorwire.formats.files import UNNAMED
from tensorwire.formats.json.request import JsonReader
from tensorwire.request.fields import Fields, invalid_request, unique
from tensorwire.serving.work import Answer
from tensorwire.store import writes
from tensorwire.store.entry import Entry
from tensorwire.store.rows import RowsRequest, change_rows, rows_request
from tensorwire.store.tables import DELETE
from tensorwire.store.transaction import Transaction


def _in_json(reader: JsonReader, fields: Fields) -> RowsRequest:
    if isinstance(columns := fields.get("upsert"), dict):
        fields["upsert"] = {
            name: reader.input(value, pointer_to("upsert", name)) for name, value in columns.items()
        }
    if fields.get(DELETE) is not None:
        fields[DELETE] = reader.input(fields[DELETE], pointer_to(DELETE))
    return rows_request(fields)


def _in_file(reader: BinaryReader) -> RowsRequest:
    columns, texts = reader.named_contents(())
    if UNNAMED in columns:
        raise invalid_request(
            "Columns have names; send a form, a table with a header, .npz or safetensors."
        )
    for name, source in columns.items():
        source.pointer = pointer_to(DELETE) if name == DELETE else pointer_to("upsert", name)
    unwanted = columns.pop(DELETE, None)
    return rows_request(unique([("upsert", columns), (DELETE, unwanted), *texts.items()]))


async def _change(asked: EntryRequest, request: RowsRequest) -> None:
    def change(before: Entry) -> tuple[Entry, Answer]:
        entry, inserted, updated, deleted = change_rows(asked.job, before, request)
        counts = {"inserted": inserted, "updated": updated, "deleted": deleted}
        return entry, json_answer(entry.description() | counts, etag_of(entry.version))

    async def work(transaction: Transaction) -> Answer:
        before = await writes.existing(transaction, asked.session.conditions)
        entry, answer = await asked.compute(lambda: change(before))
        if entry is not before:
            transaction.put(entry)
        return answer

    await asked.answer(await asked.transact(work))


async def post_json(asked: EntryRequest) -> None:
    asked.session.key(asked.name)
    await _change(asked, await asked.read_json(_in_json, may_be_small=True))


async def post_file(asked: EntryRequest) -> None:
    asked.session.key(asked.name)
    await _change(asked, await asked.read_file(_in_file))
