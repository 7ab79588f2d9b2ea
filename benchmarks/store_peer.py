"""NumPy or FAISS finds the top ten in process, one query a call. Runs in the peers' venv.

For each line of seconds that it reads, it searches that long and prints its rate and the ids.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

BEST = 10


def with_numpy(vectors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    def search(query: np.ndarray) -> np.ndarray:
        scores = vectors @ query
        ids = np.argpartition(scores, -BEST)[-BEST:]
        return ids[np.argsort(-scores[ids])]

    return search


def with_faiss(vectors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return lambda query: index.search(query[None], BEST)[1][0]


def main(library: str, file: str) -> None:
    given = np.load(file)
    search = {"numpy": with_numpy, "faiss": with_faiss}[library](given["vectors"])
    query = given["query"]
    for seconds in map(float, sys.stdin):
        ids, calls, began = search(query), 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            ids, calls = search(query), calls + 1
        print(json.dumps({"rate": calls / elapsed, "ids": ids.tolist()}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
