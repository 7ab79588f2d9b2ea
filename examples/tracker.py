"""Kalman filters for many moving objects. Their state stays on the server, between frames."""

import sys

import numpy as np

from tensorwire.client import DEFAULT_URL, Client

TRACKS = "example-tracks"

# A state is a position and a velocity: x, y, vx, vy. A measurement is a position.
MODEL = {
    "motion": np.eye(4) + np.eye(4, k=2),
    "motion_noise": 1e-4 * np.eye(4),
    "sensor": np.eye(2, 4),
    "sensor_noise": 0.25 * np.eye(2),
}

# It rebinds `state` and `spread`, so those two are written back.
STEP = """
state = state @ motion.T
spread = motion @ spread @ motion.T + motion_noise
gain = solve(sensor @ spread @ sensor.T + sensor_noise, sensor @ spread).mT
state = state + (gain @ (seen - state @ sensor.T)[..., None])[..., 0]
spread = spread - gain @ sensor @ spread
"""

# The entry's own program only reads, so a dashboard with a read-only key can call it.
FORECAST = "positions = state[:, :2] + frames * state[:, 2:]"


def start(service: Client, count: int) -> None:
    unknown = {"state": np.zeros((count, 4)), "spread": np.tile(1e4 * np.eye(4), (count, 1, 1))}
    service.store.put(TRACKS, MODEL | unknown, FORECAST)


def observe(service: Client, seen: np.ndarray) -> np.ndarray:
    return service.store.update(TRACKS, STEP, {"seen": seen}, ["state"])["outputs"]["state"]


def forecast(service: Client, frames: int) -> np.ndarray:
    return service.store.evaluate(TRACKS, {"frames": frames})["positions"]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    origin, velocity = random.uniform(-50, 50, (100, 2)), random.uniform(-2, 2, (100, 2))
    with Client(sys.argv[1] if sys.argv[1:] else DEFAULT_URL) as client:
        start(client, len(origin))
        for frame in range(30):
            observe(client, origin + frame * velocity + random.normal(0, 0.5, origin.shape))
        miss = np.linalg.norm(forecast(client, 5) - (origin + 34 * velocity), axis=1)
        print(f"five frames ahead, the forecast misses by {miss.mean():.2f} on average")
        client.store.delete(TRACKS)
