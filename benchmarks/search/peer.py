"""NumPy or FAISS finds the top ten in process, one query a call. Runs in the peers' venv.

For each line of seconds that it reads, it searches that long, with a new query each time. It then
prints its rate, its last query and the rows that it found.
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
        rows = np.argpartition(scores, -BEST)[-BEST:]
        return rows[np.argsort(-scores[rows])]

    return search


def with_faiss(vectors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return lambda query: index.search(query[None], BEST)[1][0]


def main(library: str, file: str) -> None:
    vectors, random = np.load(file), np.random.default_rng(1)
    search = {"numpy": with_numpy, "faiss": with_faiss}[library](vectors)
    for seconds in map(float, sys.stdin):
        calls, spent = 0, 0.0
        while spent < seconds:
            query = random.standard_normal(vectors.shape[1], np.float32)
            began = time.perf_counter()
            rows = search(query)
            calls, spent = calls + 1, spent + time.perf_counter() - began
        answer = {"rate": calls / spent, "query": query.tolist(), "rows": rows.tolist()}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
