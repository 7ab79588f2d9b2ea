"""A search index that stays on the server. Documents are added and replaced by their ids."""

import sys

import numpy as np

from tensorwire.client import DEFAULT_URL, Client

INDEX = "example-search"

# The entry's own program, which any REST or Triton client can now call with a query alone.
SEARCH = """
scores, rows = top_k(vectors @ normalize(query), min(3, len(ids)))
found = ids[rows]
scores, found
"""

# One update, so no search ever finds a document twice, or not at all.
ADD_OR_REPLACE = """
kept = ~isin(ids, new_ids)
vectors = concatenate([vectors[kept], normalize(new_vectors)])
ids = concatenate([ids[kept], new_ids])
"""


def create(service: Client, width: int) -> None:
    empty = {"vectors": np.zeros((0, width), np.float32), "ids": np.zeros(0, np.int64)}
    service.store.put(INDEX, empty, SEARCH)


def add_or_replace(service: Client, ids: np.ndarray, vectors: np.ndarray) -> None:
    """An update rewrites the whole index, so send many documents at a time."""
    # If the batch repeats an id, its last document wins.
    last_row_of = {document: row for row, document in enumerate(ids.tolist())}
    rows = list(last_row_of.values())
    inputs = {"new_ids": ids[rows], "new_vectors": vectors[rows]}
    service.store.update(INDEX, ADD_OR_REPLACE, inputs)


def search(service: Client, query: np.ndarray) -> dict[str, np.ndarray]:
    return service.store.evaluate(INDEX, {"query": query})


if __name__ == "__main__":
    embeddings = np.random.default_rng(0).standard_normal((1002, 384), np.float32)
    with Client(sys.argv[1] if sys.argv[1:] else DEFAULT_URL) as client:
        create(client, width=384)
        add_or_replace(client, np.arange(1000), embeddings[:1000])
        print("like document 7:", search(client, embeddings[7])["found"])
        add_or_replace(client, np.array([7, 5000]), embeddings[1000:])
        print("like its new text:", search(client, embeddings[1000])["found"])
        print("like the new document 5000:", search(client, embeddings[1001])["found"])
        client.store.delete(INDEX)
