"""Einstein's summation convention."""

import re
from collections import Counter
from collections.abc import Sequence

from tensorwire.errors import TensorwireError, operand, quote
from tensorwire.ir.op import Input, Untyped, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.products.contraction import Labelled, contract
from tensorwire.ops.products.contraction_order import Labels
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.ops.shapes.views import Rearrange
from tensorwire.request.fields import invalid_request
from tensorwire.request.limits import MAX_TENSORS

_ELLIPSIS = "..."
_TERM = re.compile(r"[A-Za-z]*(\.\.\.[A-Za-z]*)?")


def _bad_equation(problem: str) -> TensorwireError:
    return invalid_request(f"einsum: {problem}", "/equation")


def _terms(equation: str, count: int) -> tuple[list[str], str | None]:
    """The term of each tensor, and the output's if there is one."""
    given, arrow, output = "".join(equation.split()).partition("->")
    terms = given.split(",")
    if len(terms) != count:
        raise _bad_equation(
            f"equation has {len(terms)} terms, but tensors has {count}; give one for each."
        )
    for term in (*terms, output):
        if not _TERM.fullmatch(term):
            raise _bad_equation(f"the term {quote(term)} may hold only letters and one '...'.")
    return terms, output if arrow else None


def _spelled_out(term: str, hidden: int) -> Labels:
    """The axes that `...` hides are numbered from the right, which is how they broadcast."""
    before, _, after = term.partition(_ELLIPSIS)
    return *before, *map(str, range(-hidden, 0)), *after


def _labelled(position: int, term: str, value: Value) -> Labelled:
    named = len(term.replace(_ELLIPSIS, ""))
    hidden = len(value.shape) - named
    if hidden < 0 or (hidden and _ELLIPSIS not in term):
        detail = (
            f"einsum: the term {quote(term)} names {named} axes, but "
            f"{operand(f'tensors[{position}]')} has shape {list(value.shape)}."
        )
        raise shape_mismatch(detail, f"/tensors/{position}", expected=named, got=len(value.shape))
    return Labelled(value, _spelled_out(term, hidden))


def _check_lengths(tensors: Sequence[Labelled]) -> None:
    """Length 1 broadcasts between tensors, but not along a diagonal."""
    known: dict[str, tuple[int, int]] = {}
    for position, (value, labels) in enumerate(tensors):
        own: dict[str, tuple[int, int]] = {}
        for axis, (label, length) in enumerate(zip(labels, value.shape, strict=True)):
            expected, source = own.setdefault(label, (length, position))
            if length == expected != 1:
                expected, source = known.setdefault(label, (length, position))
            if length != expected:
                name = f"the label '{label}'" if label.isalpha() else "an axis of '...'"
                detail = (
                    f"einsum: {name} has length {expected} in {operand(f'tensors[{source}]')}, "
                    f"but {length} on axis {axis} of {operand(f'tensors[{position}]')}."
                )
                raise shape_mismatch(
                    detail, f"/tensors/{position}", axis=axis, expected=expected, got=length
                )


def _output_labels(term: str | None, tensors: Sequence[Labelled]) -> Labels:
    uses = Counter(label for tensor in tensors for label in tensor.labels)
    letters = [label for label in uses if label.isalpha()]
    if term is None:
        term = _ELLIPSIS + "".join(sorted(letter for letter in letters if uses[letter] == 1))
    hidden = len(uses) - len(letters)
    if hidden and _ELLIPSIS not in term:
        raise _bad_equation(f"'...' stands for {hidden} axes, so the output needs it too.")
    labels = _spelled_out(term, hidden)
    for label, count in Counter(labels).items():
        if label not in uses:
            raise _bad_equation(f"the output has the label '{label}', which no tensor has.")
        if count > 1:
            raise _bad_equation(f"the output has the label '{label}' twice; name each axis once.")
    return labels


def as_view(equation: str, value: Value) -> Rearrange | None:
    """What an equation for one tensor does, if it adds nothing up."""
    (term,), output = _terms(equation, 1)
    _check_lengths(tensors := [_labelled(0, term, value)])
    given, kept = tensors[0].labels, _output_labels(output, tensors)
    if set(given) != set(kept):
        return None
    return Rearrange(targets=tuple(map(kept.index, given)), rank=len(kept))


class Einsum(Composite):
    """Multiply tensors and sum over axes, as an equation such as `ij,jk->ik` says.

    Each tensor's term has a letter for each axis, and `...` stands for any others. Axes with the
    same letter are matched, and length 1 broadcasts; within one term they give a diagonal. Letters
    that are not after `->` are summed over. With no `->`, the output has `...` and then the letters
    that appear once, in alphabetical order with capitals first.

    The result keeps the dtype, and integers are exact. The tensors are multiplied two at a time, in
    a cheap order. Only the result has to fit the dtype.
    """

    name = "einsum"
    inputs = (Input("tensors", "One tensor for each term of the equation."),)
    example = {
        "tensors": [
            example_tensor("float32", [2, 2], [1, 2, 3, 4]),
            example_tensor("float32", [2, 1], [5, 6]),
        ],
        "equation": "ij,jk->ik",
    }
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")
    untyped = Untyped.FACTOR

    equation: str = parameter(
        "The terms, with commas between; then the output.", max_length=40 * MAX_TENSORS
    )

    def trace(self, tracer: Tracer, *values: Value) -> Value:
        terms, output = _terms(self.equation, len(values))
        tensors = list(map(_labelled, range(len(values)), terms, values))
        _check_lengths(tensors)
        return contract(tracer, tensors, _output_labels(output, tensors))
