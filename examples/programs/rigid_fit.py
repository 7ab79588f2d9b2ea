"""Rigid fit: the rotation and shift that bring each cloud of points nearest to its target."""

source_mean = source.mean(axis=-2, keepdims=True)
target_mean = target.mean(axis=-2, keepdims=True)
u, _, vh = np.linalg.svd((target - target_mean).mT @ (source - source_mean))
# A planar cloud fits its mirror image as well, which is no rotation.
u[..., -1] *= np.sign(np.linalg.det(u @ vh))[..., None]
rotation = u @ vh
shift = (target_mean - source_mean @ rotation.mT)[..., 0, :]
rotation, shift
