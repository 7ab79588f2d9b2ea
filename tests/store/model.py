"""A table as a dict, with random writes that change it and the store alike."""

import numpy as np

WIDTH = 256


def values_of(stamps):
    """Each row shows which write made it, in all of its elements."""
    return np.repeat(np.array(stamps, np.float32)[:, None], WIDTH, axis=1)


def columns_of(rows):
    """`rows` has the stamp of each key's vector, and its tag."""
    return {
        "ids": np.array([key.encode() for key in rows], "S"),
        "vectors": values_of([stamp for stamp, _ in rows.values()]),
        "tags": np.array([tag for _, tag in rows.values()], np.int16),
    }


def rows_in(tensors):
    ids, vectors = np.asarray(tensors["ids"]).astype("U").tolist(), tensors["vectors"]
    assert len(set(ids)) == len(ids)
    assert (vectors == vectors[:, :1]).all()
    values = zip(vectors[:, 0].astype(int).tolist(), tensors["tags"].tolist(), strict=True)
    return dict(zip(ids, values, strict=True))


def new_rows(random, count):
    """Their keys have many lengths."""
    stamp = random.randrange(1 << 20)
    return {f"k{stamp}-{n}" + "x" * random.choice([0, 0, 5]): (stamp + n, n) for n in range(count)}


def random_write(random, rows, kind=None):
    """Gives a write that JSON can hold, and what the table is after it."""
    kind = kind or random.choices([*_WEIGHTS], [*_WEIGHTS.values()])[0]
    count = {"many rows": 150, "compact": 0}.get(kind, random.randrange(1, 5))
    old = random.sample(sorted(rows), min(len(rows), 2 * count))
    stamp = random.randrange(1 << 20)
    if kind == "put":
        return ["put", after := new_rows(random, 400)], after
    if kind == "compact":
        return ["compact"], rows
    if kind == "tags":
        tags = {key: (rows[key][0], stamp % 100) for key in old[::2]}
        after = {key: row for key, row in (rows | tags).items() if key not in old[1::2]}
        return ["tags", tags, old[1::2]], after
    if kind == "update":
        return ["update", old, stamp], rows | {key: (stamp, rows[key][1]) for key in old}
    upsert = dict.fromkeys(old[:count:2], (stamp, 1)) | new_rows(random, count)
    unwanted = old[count : count + random.randrange(count + 1)] if len(rows) < 900 else old[count:]
    after = {key: row for key, row in (rows | upsert).items() if key not in unwanted}
    return ["rows", upsert, unwanted], after


_WEIGHTS = {"rows": 30, "many rows": 12, "tags": 10, "update": 8, "compact": 2, "put": 1}


async def apply(worker, name, write):
    def assigned(tensors):
        vectors = tensors["vectors"].copy()
        vectors[np.isin(tensors["ids"].astype("U"), write[1])] = write[2]
        return {"vectors": vectors}

    match write:
        case ["put", rows]:
            await worker.put_tensors(name, columns_of(rows), key="ids")
        case ["rows" | "tags" as kind, rows, unwanted]:
            columns = columns_of(rows)
            if kind == "tags":
                del columns["vectors"]
            await worker.rows(name, columns, np.array(unwanted, "S"))
        case ["update", _, _]:
            await worker.update(name, assigned)
        case ["copy", source]:
            await worker.copy(name, source)
        case [action]:
            await getattr(worker, action)(name)
