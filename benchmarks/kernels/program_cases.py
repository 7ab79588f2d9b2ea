"""Nine whole programs. Each step rounds, so the bounds are a few steps' worth of that."""

import numpy as np

from benchmarks.inputs import noise, positive_definite
from benchmarks.kernels.program_case import Inputs, ProgramCase, of_largest

_NORMALISED = "((images.astype(np.float32) / 255 - mean) / std).transpose(0, 3, 1, 2)"
_IMAGES = ProgramCase(
    "normalise 31x224x224x3 images, channels first",
    _NORMALISED,
    lambda: {
        "images": noise((31, 224, 224, 3), "uint8"),
        "mean": np.float32([0.485, 0.456, 0.406]),
        "std": np.float32([0.229, 0.224, 0.225]),
    },
    of_largest(1e-6),
    numpy=[
        f"{_NORMALISED}.copy()",
        "planes = images.transpose(0, 3, 1, 2).astype(np.float32, order='C')\n"
        "(planes / 255 - mean[:, None, None]) / std[:, None, None]",
    ],
    jax=[
        _NORMALISED,
        "np.stack([(images[..., c] / np.float32(255) - mean[c]) / std[c] for c in range(3)], 1)",
    ],
    torch=[
        "planes = images.permute(0, 3, 1, 2).contiguous().float()\n"
        "planes.div_(255).sub_(mean[:, None, None]).div_(std[:, None, None])"
    ],
)

_GELU = ProgramCase(
    "GELU 4000000",
    "0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))",
    lambda: {"x": noise((4000000,))},
    of_largest(1e-6),
    torch=["torch.nn.functional.gelu(x, approximate='tanh')"],
)

_LAYER_NORM = ProgramCase(
    "layer norm 19000x384",
    "centred = x - x.mean(axis=-1, keepdims=True)\n"
    "centred / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * gain + bias",
    lambda: {
        "x": noise((19000, 384)),
        "gain": noise((384,), seed=1),
        "bias": noise((384,), seed=2),
    },
    of_largest(1e-6),
    torch=["torch.nn.functional.layer_norm(x, (384,), gain, bias)"],
)

_HAVERSINE = """
north = np.sin((lat2 - lat1) / 2) ** 2
east = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
2 * 6371.0 * np.arcsin(np.sqrt(north + east))
"""


def _places() -> Inputs:
    random = np.random.default_rng(0)
    limits = {"lat1": np.pi / 2, "lon1": np.pi, "lat2": np.pi / 2, "lon2": np.pi}
    return {name: random.uniform(-limit, limit, 1000000) for name, limit in limits.items()}


_GREAT_CIRCLE = ProgramCase(
    "great-circle distance 1000000 float64",
    _HAVERSINE,
    _places,
    of_largest(1e-12),
    torch=[_HAVERSINE.replace("np.", "torch.")],
)

_NEIGHBOURS = "0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])"
_SMOOTHING = f"for _ in range(8):\n    u[1:-1, 1:-1] = {_NEIGHBOURS}\nu"
_INSIDE = "inside = np.pad(np.ones((998, 998), bool), 1)\n"
_PADDED = f"np.where(inside, np.pad({_NEIGHBOURS}, 1), u)"
_STENCIL = ProgramCase(
    "stencil 1000x1000, 8 steps",
    f"u = grid.copy()\n{_SMOOTHING}",
    lambda: {"grid": noise((1000, 1000))},
    of_largest(1e-6),
    torch=[f"u = grid.clone()\n{_SMOOTHING}"],
    jax=[
        f"u = grid\nfor _ in range(8):\n    u = u.at[1:-1, 1:-1].set({_NEIGHBOURS})\nu",
        f"{_INSIDE}u = grid\nfor _ in range(8):\n    u = {_PADDED}\nu",
        f"{_INSIDE}jax.lax.fori_loop(0, 8, lambda _, u: {_PADDED}, grid)",
    ],
)

_NEAREST = "((centres * centres).sum(axis=1) - 2 * (points @ centres.T)).argmin(axis=1)"
_NEAREST_CENTRE = ProgramCase(
    "nearest of 64 centres 100000x32",
    _NEAREST,
    lambda: {"points": noise((100000, 32)), "centres": noise((64, 32), seed=1)},
    of_largest(1e-6),
    torch=[
        _NEAREST,
        "torch.cdist(points, centres).argmin(1)",
        "torch.addmm((centres * centres).sum(1), points, centres.T, alpha=-2).min(1).indices",
    ],
    # Rounding may choose either of two centres that are equally near.
    judged="((points - centres[results[0]]) ** 2).sum(axis=1)",
)

_ATTENTION = ProgramCase(
    "attention 8x500x64",
    "softmax(q @ k.mT / 8, axis=-1) @ v",
    lambda: {name: noise((8, 500, 64), seed=seed) for seed, name in enumerate("qkv")},
    of_largest(1e-5),
    torch=[
        "torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]",
        "(q @ k.mT / 8).softmax(-1) @ v",
    ],
)

_CORRECTION = """
innovation = z - state @ h.T
gain = np.linalg.solve(h @ covariance @ h.T + r, h @ covariance).mT
state + (gain @ innovation[..., None])[..., 0], covariance - gain @ h @ covariance
"""
_KALMAN = ProgramCase(
    "Kalman update, 10000 tracks",
    _CORRECTION,
    lambda: {
        "state": noise((10000, 4)),
        "covariance": positive_definite((10000, 4, 4)),
        "z": noise((10000, 2), seed=1),
        "h": noise((2, 4), seed=2),
        "r": np.eye(2, dtype="float32"),
    },
    of_largest(1e-5),
    torch=[_CORRECTION.replace("np.", "torch.")],
)

_KABSCH = """
source_mean = source.mean(axis=1, keepdims=True)
target_mean = target.mean(axis=1, keepdims=True)
u, _, vh = np.linalg.svd((target - target_mean).mT @ (source - source_mean))
mirrored = np.linalg.det(u @ vh) < 0
rotation = u @ vh - 2 * u[:, :, 2:] * vh[:, 2:] * mirrored[:, None, None]
rotation, (target_mean - source_mean @ rotation.mT)[:, 0]
"""


def _clouds() -> Inputs:
    source = noise((10000, 16, 3))
    turns = np.linalg.qr(noise((10000, 3, 3), seed=1)).Q
    turns *= np.linalg.det(turns)[:, None, None]
    target = source @ turns + noise((10000, 1, 3), seed=2) + 0.01 * noise(source.shape, seed=3)
    return {"source": source, "target": target}


_RIGID_FIT = ProgramCase(
    "rigid fit by 3x3 SVD, 10000 clouds of 16",
    _KABSCH,
    _clouds,
    of_largest(1e-5),
    torch=[_KABSCH.replace("np.", "torch.")],
)

PROGRAMS = (
    _IMAGES,
    _GELU,
    _LAYER_NORM,
    _GREAT_CIRCLE,
    _STENCIL,
    _NEAREST_CENTRE,
    _ATTENTION,
    _KALMAN,
    _RIGID_FIT,
)
