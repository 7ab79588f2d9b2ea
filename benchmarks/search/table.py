"""The table that everyone searches, and the check of what they find."""

from collections.abc import Sequence

import numpy as np

from benchmarks.errors import WrongResultError

WIDTH, BEST = 384, 10
# A filtered search wants only the rows of this one.
TENANT = "globex"
# Every twentieth row is too short ever to be found, so writes to it change no right answer.
VOLATILE_STEP, VOLATILE_SCALE = 20, 0.01
# Scores closer than this may come in either order, since each contestant rounds in its own way.
_TOLERANCE = 1e-3


def make_vectors(rows: int) -> np.ndarray:
    vectors = np.random.default_rng(0).standard_normal((rows, WIDTH), np.float32)
    vectors[::VOLATILE_STEP] *= VOLATILE_SCALE
    return vectors


def make_tenants(rows: int) -> np.ndarray:
    return np.resize(["acme", TENANT, "initech", "umbrella corporation"], rows)


def check(
    who: str,
    vectors: np.ndarray,
    queries: np.ndarray,
    found: Sequence[Sequence[int]],
    is_filtered: bool = False,
) -> None:
    """The rows found for each query must have the best scores, in order."""
    if not len(found):
        raise WrongResultError(f"{who} answered no query.")
    all_scores = np.asarray(queries, np.float32) @ vectors.T
    if is_filtered:
        all_scores[:, make_tenants(len(vectors)) != TENANT] = -np.inf
    for scores, rows in zip(all_scores, found, strict=True):
        best = np.sort(np.partition(scores, -BEST)[-BEST:])[::-1]
        if len(set(rows)) != BEST or not np.allclose(scores[list(rows)], best, 0, _TOLERANCE):
            raise WrongResultError(f"{who} found the rows {rows}, which are not the best.")
