"""Multiplies tensors whose axes have labels, and sums over the labels that the output lacks."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import parse_dtype
from tensorwire.core.overflow import overflow_at
from tensorwire.core.shapes import Shape, TensorSpec, check_shape, unravel
from tensorwire.cpu.kernels.linalg.chains import Chain, Link
from tensorwire.cpu.kernels.linalg.products import Sizes
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import Tracer, Value
from tensorwire.ops.composing import apply_named, reshaped
from tensorwire.ops.creation.ranges import zeros
from tensorwire.ops.elementwise.basic import Cast
from tensorwire.ops.products.matmul import MixedMatmul
from tensorwire.ops.products.pairing import Labels, Lengths, cheap_order, pair_up, size_of
from tensorwire.ops.shapes.views import Expand, Rearrange


class Labelled(NamedTuple):
    value: Value
    labels: Labels


class ChainProduct(Primitive):
    """Several products in one step, since only its last result has to fit a dtype."""

    inputs = (Input("tensors", "The operands, of which none is empty.", strided=True),)

    links: tuple[Link, ...]
    order: Shape
    shape: Shape
    dtype: str
    most_bits: float = math.inf

    def infer(self, *tensors: TensorSpec) -> TensorSpec:
        return TensorSpec(parse_dtype(self.dtype), self.shape)

    def lower(self, *tensors: TensorSpec) -> Kernel:
        chain = Chain(self.links, len(tensors), self.order, tensors[0].dtype, self.most_bits)
        return Kernel(
            chain.fill, None, chain.scratch_bytes, chain.task_bytes, chain.tasks, chain.work
        )


class _PairProduct(MixedMatmul):
    """Its result will be split into `lengths`, put in `order` and given `shape`.

    An overflow names its place in that.
    """

    lengths: Shape
    order: Shape
    shape: Shape

    def overflow_in(self, result: TensorSpec, index: list[int]) -> TensorwireError:
        split = np.unravel_index(np.ravel_multi_index(index, result.shape), self.lengths)
        position = 0
        for axis in self.order:
            position = position * self.lengths[axis] + int(split[axis])
        return overflow_at(unravel(position, self.shape), result.dtype)


def arranged(tracer: Tracer, tensor: Labelled, labels: Sequence[str | None]) -> Value:
    """A view with these axes. Those that are dropped or added have length 1."""
    targets = tuple(labels.index(label) if label in labels else None for label in tensor.labels)
    return tracer.apply(Rearrange(targets=targets, rank=len(labels)), tensor.value)


def _sum_alone(tracer: Tracer, tensor: Labelled, output: Labels) -> Value:
    # The summed axes stay where they are, which spares most sums a transposed copy.
    kept = iter(output)
    labels = [next(kept) if label in output else label for label in dict.fromkeys(tensor.labels)]
    value = arranged(tracer, tensor, labels)
    axes = [axis for axis, label in enumerate(labels) if label not in output]
    if all(value.shape[axis] == 1 for axis in axes):
        return arranged(tracer, tensor, output)
    return tracer.apply(Cast(dtype=value.dtype.name), apply_named(tracer, "sum", value, axes=axes))


def _matrices(
    tracer: Tracer, tensor: Labelled, batch: Labels, down: Labels, across: Labels, lengths: Lengths
) -> Value:
    """`[*batch, down, across]`, uncopied wherever the tensor's layout allows."""
    if len(down) < 2 and len(across) < 2:
        return arranged(tracer, tensor, (*batch, *(down or [None]), *(across or [None])))
    groups = {(label,): label for label in batch} | {down: "down", across: "across"}
    present = sorted(filter(None, groups), key=lambda group: tensor.labels.index(group[0]))
    value = arranged(tracer, tensor, tuple(itertools.chain(*present)))
    value = reshaped(tracer, value, *(size_of(group, lengths) for group in present))
    merged = Labelled(value, tuple(groups[group] for group in present))
    return arranged(tracer, merged, (*batch, "down", "across"))


def _multiply_two(
    tracer: Tracer, tensors: Sequence[Labelled], output: Labels, lengths: Lengths, shape: Shape
) -> Value:
    left, right = tensors
    uses = Counter(output + left.labels + right.labels)
    pair = pair_up(left.labels, right.labels, uses)
    if pair.rows and pair.columns and output.index(pair.columns[0]) < output.index(pair.rows[0]):
        left, right = right, left
        pair = pair_up(left.labels, right.labels, uses)
    batch = tuple(label for label in output if label in pair.batch)
    labels = batch + pair.rows + pair.columns
    product = _PairProduct(
        dtype=left.value.dtype.name,
        lengths=tuple(lengths[label] for label in labels),
        order=tuple(map(labels.index, output)),
        shape=shape,
    )
    result = tracer.apply(
        product,
        _matrices(tracer, left, batch, pair.rows, pair.depth, lengths),
        _matrices(tracer, right, batch, pair.depth, pair.columns, lengths),
    )
    split = Labelled(reshaped(tracer, result, *product.lengths), labels)
    return reshaped(tracer, arranged(tracer, split, output), *shape)


def _multiply_many(
    tracer: Tracer, tensors: Sequence[Labelled], output: Labels, lengths: Lengths, shape: Shape
) -> Value:
    labels, links = [tensor.labels for tensor in tensors], []
    for left, right, pair in cheap_order(labels, output, lengths):
        link = Link(
            left,
            right,
            tuple(map(labels[left].index, pair.batch + pair.rows + pair.depth)),
            tuple(map(labels[right].index, pair.batch + pair.depth + pair.columns)),
            Sizes(*(size_of(group, lengths) for group in pair)),
            check_shape([lengths[label] for label in pair.result]),
        )
        links.append(link)
        labels.append(pair.result)
    order, dtype = tuple(map(labels[-1].index, output)), tensors[0].value.dtype
    chain = ChainProduct(links=tuple(links), order=order, shape=shape, dtype=dtype.name)
    return tracer.apply(chain, *(tensor.value for tensor in tensors))


def contract(
    tracer: Tracer, tensors: Sequence[Labelled], output: Labels, shape: Shape | None = None
) -> Value:
    """Axes of one label must have one length, or length 1. The result may be given a `shape`."""
    dtype, lengths = tensors[0].value.dtype, dict[str, int]()
    for value, labels in tensors:
        lengths |= {label: n for label, n in zip(labels, value.shape, strict=True) if n != 1}
    if shape is None:
        shape = check_shape([lengths.get(label, 1) for label in output])
    if 0 in lengths.values():
        return zeros(tracer, shape, dtype)
    if len(tensors) == 1:
        return _sum_alone(tracer, tensors[0], output)

    # From here on no axis has length 1, and no tensor has a label twice.
    output, plain = tuple(label for label in output if label in lengths), []
    for tensor in tensors:
        pairs = zip(tensor.labels, tensor.value.shape, strict=True)
        labels = tuple(dict.fromkeys(label for label, n in pairs if n != 1))
        plain.append(Labelled(arranged(tracer, tensor, labels), labels))
    # A label that one tensor has to itself is summed by a product with ones.
    uses, factors = Counter(itertools.chain(output, *(tensor.labels for tensor in plain))), []
    for tensor in plain:
        factors.append(tensor)
        if own := tuple(label for label in tensor.labels if uses[label] == 1):
            ones = Expand(shape=[lengths[label] for label in own])
            factors.append(Labelled(tracer.apply(ones, tracer.constant(np.ones((), dtype))), own))
    multiply = _multiply_two if len(factors) == 2 else _multiply_many
    return multiply(tracer, factors, output, lengths, shape)
