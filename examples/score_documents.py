"""Token embeddings are mean-pooled by document, normalised, and scored against queries."""

import sys

import numpy as np

from tensorwire.client import DEFAULT_URL, Client

# Document 2 has no tokens. It pools to a zero vector, and so scores 0 against every query.
TOKENS_PER_DOCUMENT = [40, 25, 0, 61]

STEPS = [
    {
        "id": "pooled",
        "op": "segment_mean",
        "x": "tokens",
        "segment_ids": "document_of_token",
        "num_segments": len(TOKENS_PER_DOCUMENT),
    },
    {"id": "documents", "op": "normalize", "x": "pooled"},
    {"id": "columns", "op": "transpose", "x": "documents"},
    {"id": "unit_queries", "op": "normalize", "x": "queries"},
    {"id": "scores", "op": "matmul", "a": "unit_queries", "b": "columns"},
    {"id": "best", "op": "argmax", "x": "scores"},
]


def make_inputs(width: int = 384) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    documents = np.repeat(np.arange(len(TOKENS_PER_DOCUMENT)), TOKENS_PER_DOCUMENT)
    topics = random.standard_normal((len(TOKENS_PER_DOCUMENT), width), np.float32)
    noise = random.standard_normal((len(documents), width), np.float32)
    return {
        "tokens": topics[documents] + noise,
        "document_of_token": documents,
        "queries": topics[[3, 0]],
    }


def run(service: Client, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return service.pipeline(inputs, STEPS, outputs=["scores", "best"])


if __name__ == "__main__":
    with Client(sys.argv[1] if sys.argv[1:] else DEFAULT_URL) as client:
        found = run(client, make_inputs())
    print("cosine similarity:", found["scores"].round(2), "best:", found["best"], sep="\n")
