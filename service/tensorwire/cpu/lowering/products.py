"""Lowers products and distances."""

import functools
import math
from collections.abc import Hashable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.overflow import overflow_at, refuse_overflow
from tensorwire.core.products import Sizes
from tensorwire.core.shapes import (
    Shape,
    TensorSpec,
    unravel,
)
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.linalg import cross
from tensorwire.cpu.kernels.linalg.chains import Chain
from tensorwire.cpu.kernels.linalg.distances import Distances
from tensorwire.cpu.kernels.linalg.products import Product
from tensorwire.cpu.kernels.linalg.products.floats import FloatProduct, tile_block
from tensorwire.cpu.kernels.ordering.keys import native_dtype
from tensorwire.cpu.lowering.table import Rules, lowers
from tensorwire.ir.op import Primitive
from tensorwire.ops.products.blocks import ContractionBlock
from tensorwire.ops.products.contraction import ChainProduct
from tensorwire.ops.products.distances import Cdist
from tensorwire.ops.products.matmul import MatrixProduct, as_matrices
from tensorwire.ops.products.tensor_products import Cross

# Each takes the two factors, and then those of the whole contraction if it computes a block of one.
_CONTRACTIONS: Rules[Kernel] = Rules("lowering of a contraction")


@lowers(ContractionBlock)
def _block(block: ContractionBlock, a: TensorSpec, b: TensorSpec) -> Kernel:
    return _CONTRACTIONS.find(type(block.op))(block.op, a, b, *block.wholes)


def _product_sizes(a: TensorSpec, b: TensorSpec) -> Sizes:
    left, right = as_matrices(a.shape, b.shape)
    return Sizes(math.prod(left[:-2]), left[-2], left[-1], right[-1])


def summation_order(op: Primitive, a: TensorSpec, b: TensorSpec) -> Hashable:
    """Equal for float contractions whose blocks of one shape get the same bits."""
    if isinstance(op, Cdist):
        return Cdist, tile_block(_distance_sizes(op, a, b)).depth
    assert isinstance(op, MatrixProduct)
    product = FloatProduct(_product_sizes(a, b), native_dtype(op.result_dtype(a)))
    return product.method, product.block.depth


def _broadcast(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


@lowers(MatrixProduct)
@_CONTRACTIONS.register(MatrixProduct)
def _matrix_product(op: MatrixProduct, a: TensorSpec, b: TensorSpec, *wholes: TensorSpec) -> Kernel:
    whole = _product_sizes(*wholes) if wholes else None
    product = Product(_product_sizes(a, b), op.result_dtype(a), whole)
    left, right = as_matrices(a.shape, b.shape)
    shape = (*left[:-1], right[-1])

    def fill(job: Job, out: Array, a: Array, b: Array) -> None:
        results = out.reshape(shape)
        a, b = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
        if len(shape) > 2:
            a, b = _broadcast(a, left), _broadcast(b, right)
        if lost := product.fill(job, results, a, b):
            index = unravel(int(np.ravel_multi_index(lost, results.shape)), out.shape)
            if wholes:
                raise overflow_at(index, out.dtype)
            raise op.overflow_in(TensorSpec(out.dtype, out.shape), index)

    return Kernel(fill, task_bytes=product.task_bytes, tasks=product.tasks, work=product.work)


def _distance_sizes(op: Cdist, a: TensorSpec, b: TensorSpec) -> Sizes:
    *batch, rows, columns = op.infer(a, b).shape
    return Sizes(math.prod(batch), rows, a.shape[-1], columns)


@lowers(Cdist)
@_CONTRACTIONS.register(Cdist)
def _cdist(op: Cdist, a: TensorSpec, b: TensorSpec, *wholes: TensorSpec) -> Kernel:
    whole = _distance_sizes(op, *wholes) if wholes else None
    plan = Distances(_distance_sizes(op, a, b), op.infer(a, b).dtype, whole)

    def fill(job: Job, out: Array, a: Array, b: Array) -> None:
        left, right = (np.broadcast_to(x, out.shape[:-2] + x.shape[-2:]) for x in (a, b.mT))
        if lost := plan.fill(job, out, left, right):
            refuse_overflow(int(np.ravel_multi_index(lost, out.shape)), out)

    return Kernel(fill, task_bytes=plan.task_bytes, tasks=plan.tasks, work=plan.work)


@lowers(ChainProduct)
def _chain_product(op: ChainProduct, *tensors: TensorSpec) -> Kernel:
    chain = Chain(op.links, len(tensors), op.order, tensors[0].dtype, op.most_bits)
    return Kernel(chain.fill, None, chain.scratch_bytes, chain.task_bytes, chain.tasks, chain.work)


@lowers(Cross)
def _cross(op: Cross, a: TensorSpec, b: TensorSpec) -> Kernel:
    count = op.infer(a, b).size // 3
    return Kernel(
        functools.partial(cross.fill_cross, op.axis),
        task_bytes=cross.VECTOR_BYTES * min(count, cross.TILE_VECTORS),
        tasks=2 * count // cross.TILE_VECTORS + 1,
        work=64 * count,
    )
