"""A live search index with text ids, in which each tenant finds only its own documents.

The indexer changes the table, and the website may only run its program. With this keys file, give
the first key as INDEXER_KEY and the second as WEBSITE_KEY:

    <first key>   name=indexer  space=search
    <second key>  name=website  space=search  run-only

The website says which tenant is asking, and is trusted with that. If tenants hold keys themselves,
give each a space of its own: only a space keeps one key from another's entries.
"""

import os
import sys
from collections.abc import Sequence

import numpy as np

from tensorwire.client import DEFAULT_URL, Client

INDEX = "example-search"

# A tenant with fewer than three documents gets fewer results, and never another's.
SEARCH = """
scores, rows = top_k(normalize(vectors) @ normalize(query), 3, where=tenants == tenant)
found = ids[rows]
scores, found
"""


def create(indexer: Client, width: int) -> None:
    no_text = np.array([], str)
    empty = {"ids": no_text, "tenants": no_text, "vectors": np.zeros((0, width), np.float32)}
    indexer.store.put(INDEX, empty, SEARCH, key="ids")


def add_or_replace(
    indexer: Client, ids: Sequence[str], tenants: Sequence[str], vectors: np.ndarray
) -> None:
    """One atomic write, which costs only as much as these rows. The next search sees it."""
    indexer.store.rows(INDEX, upsert={"ids": ids, "tenants": tenants, "vectors": vectors})


def remove(indexer: Client, ids: Sequence[str]) -> None:
    indexer.store.rows(INDEX, delete=ids)


def search(website: Client, tenant: str, query: np.ndarray) -> dict[str, np.ndarray]:
    return website.store.evaluate(INDEX, {"tenant": tenant, "query": query})


if __name__ == "__main__":
    url = sys.argv[1] if sys.argv[1:] else DEFAULT_URL
    embeddings = np.random.default_rng(0).standard_normal((10_001, 384), np.float32)
    indexer, website = (
        Client(url, api_key=os.environ.get(key)) for key in ("INDEXER_KEY", "WEBSITE_KEY")
    )
    with indexer, website:
        create(indexer, width=384)
        documents = [f"doc-{number}" for number in range(10_000)]
        add_or_replace(indexer, documents, ["acme", "globex"] * 5_000, embeddings[:-1])
        print("like doc-8:", search(website, "acme", embeddings[8])["found"])
        print("the same for another tenant:", search(website, "globex", embeddings[8])["found"])
        remove(indexer, ["doc-8"])
        print("after its removal:", search(website, "acme", embeddings[8])["found"])
        add_or_replace(indexer, ["faq-1"], ["acme"], embeddings[-1:])
        print("like the new document:", search(website, "acme", embeddings[-1])["found"])
        indexer.store.delete(INDEX)
