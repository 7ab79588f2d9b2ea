"""Updates of some rows of a tensor that is larger than a request's memory."""

import numpy as np
import pytest

from tensorwire.client import Client
from tests.server import Server
from tests.support import assert_same_bits

ROWS, WIDTH = 3000, 512
INPUTS = {"v": np.arange(WIDTH, dtype=np.float32), "at": np.array([7, -2, 7, 1500]), "i": 11}

FEW_ROWS = [
    "x[i] = v",
    "x[at] = v * 2",
    "x[at] += 1; x[i] = x[7] - 3; x[i, 5] = 4; x[i + 1, 6] = 4",
    "x[5:50:7, ::-2] = 9",
    "x[at, at % 100] = -1",
    "row = x[i]\nrow *= 2\nx.T[3, 20:22] = 5",
    "x[ids % 1000 == 3] = 0",
    "for n in range(40):\n    x[n * 3] = x[n * 3 + 3] + n",
    "x.reshape(-1, 16, 32)[i, 2:4] = 6",
    "x = np.concatenate([x, v[None]]); ids = np.append(ids, len(ids))",
    "x[0] = 1; x = np.vstack([x, v]); x = np.append(x, [-v], axis=0); ids = np.arange(len(x))",
]
ANY_ROWS = [
    "x[0] = 1\nfor n in range(2):\n    x = np.vstack([x, v + n]); ids = np.append(ids, len(ids))",
    "x.reshape(-1)[500:1600] = 8",
    "x[:, 0] = 3",
    "x[0] = 1; old = x.copy(); x[1] = 2; x = old",
    "old = x.copy(); x[1] = -2; x = old",
    "x[0] = 5; total = x.sum(axis=1); x[0] = 6; x[1, 0] = total[0]",
    "x[0] = 7; x += 1; x[2] = 0",
    "x[3] = 1; joined = np.concatenate([x, x[:1]]); x[3] = 2; x = joined; ids = np.arange(len(x))",
    "for n in range(3000):\n    x[n % 9, n % 500] += 1",
    "x = x[:-2]; ids = ids[:-2]",
    "x = np.concatenate([v[None], x]); ids = np.arange(len(x))",
]


def check_against_numpy(store, name, programs):
    """Each runs three times, after which it would have a plan."""
    tensors = {"ids": np.arange(ROWS), "x": np.ones((ROWS, WIDTH), np.float32)}
    store.put(name, tensors)
    for program in programs:
        for _ in range(3):
            names = tensors | INPUTS | {"np": np}
            exec(program, names)
            tensors = {each: names[each] for each in tensors}
            store.update(name, program, INPUTS)
        for each, array in store.get(name).items():
            assert_same_bits(array, tensors[each])
        sums = store.evaluate(name, program="x[:, ::64].sum(axis=1)")["result"]
        assert (sums == tensors["x"][:, ::64].sum(axis=1)).all(), program
    return tensors


def test_a_few_rows_need_no_copy_of_the_others():
    with Server(max_result_bytes=ROWS * WIDTH) as server, Client(server.url) as client:
        tensors = check_against_numpy(client.store, "big", FEW_ROWS)
        # What a failed update wrote is never seen, whatever comes to use the same memory.
        for _ in range(4):
            with pytest.raises(Exception, match="late"):
                client.store.update("big", "x[2000] = -5\nassert i < 0, 'late'", INPUTS)
            client.store.update("big", "x[1] = x[2000] + 1")
            seen = client.store.evaluate("big", program="x[[1, 2000], 0]")["result"]
            assert seen.tolist() == [tensors["x"][2000, 0] + 1, tensors["x"][2000, 0]]


def test_any_other_change_is_stored_too(server):
    with Client(server.url) as client:
        check_against_numpy(client.store, "rewritten", ANY_ROWS)
        client.store.delete("rewritten")
