"""From two batches of 4×4 poses in the world, each second pose as the first one sees it."""

import sys

import numpy as np

from tensorwire.client import DEFAULT_URL, Client

STEPS = [
    {"id": "camera_from_world", "op": "inverse", "x": "world_from_camera"},
    {"id": "relative", "op": "matmul", "a": "camera_from_world", "b": "world_from_object"},
    {
        "id": "offsets",
        "op": "slice",
        "x": "relative",
        "starts": [0, 3],
        "stops": [3, 4],
        "axes": [1, 2],
    },
    {"id": "distances", "op": "norm", "x": "offsets", "axes": [1, 2]},
]


def make_inputs(count: int = 1000) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    poses = np.zeros((2, count, 4, 4))
    turns = np.linalg.qr(random.standard_normal((2, count, 3, 3))).Q
    poses[..., :3, :3] = turns * np.linalg.det(turns)[..., None, None]
    poses[..., :3, 3] = random.uniform(-100, 100, (2, count, 3))
    poses[..., 3, 3] = 1
    return {"world_from_camera": poses[0], "world_from_object": poses[1]}


def run(service: Client, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return service.pipeline(inputs, STEPS, outputs=["relative", "distances"])


if __name__ == "__main__":
    with Client(sys.argv[1] if sys.argv[1:] else DEFAULT_URL) as client:
        found = run(client, make_inputs())
    print("the first relative pose:", found["relative"][0].round(3), sep="\n")
    print("its distance:", found["distances"][0].round(3))
