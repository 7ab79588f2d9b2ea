"""Emits arithmetic on scalars."""

from tensorwire.core.dtypes import BOOL, INT64
from tensorwire.cpu.codegen.primitives import call_c
from tensorwire.cpu.codegen.values import OPERATIONS, Elements, Nans, where
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.cpu.loops.code import any_of
from tensorwire.cpu.loops.emitter import RULES, Emitter
from tensorwire.cpu.loops.formulas import Evaluation, formula_of
from tensorwire.ir.control import CMath, Plain, WideRemainder
from tensorwire.ir.graph import Step
from tensorwire.ir.op import OPS, Fusable

# The processor has a flag for these, where a formula must work on vectors too.
_FLAGGED = {OPS["add"]: "sadd", OPS["subtract"]: "ssub", OPS["multiply"]: "smul"}


@RULES.register(Fusable)
def _formula(emitter: Emitter, step: Step, *operands: Elements) -> Elements:
    assert isinstance(step.op, Fusable)
    code = emitter.code
    if type(step.op) in _FLAGGED and operands[0].dtype == INT64:
        both = code.call(f"llvm.{_FLAGGED[type(step.op)]}.with.overflow", "{i64, i1}", *operands)
        emitter.fail_if(code.value(f"extractvalue {{i64, i1}} {both}, 1", BOOL), step)
        return code.value(f"extractvalue {{i64, i1}} {both}, 0", INT64)
    formula = formula_of(step.op, *[spec.dtype for spec in step.specs])
    values = Evaluation(code, formula.instructions, operands, emitter.computed, emitter.standard)
    if formula.checks:
        emitter.fail_if(any_of(values[each] for each in formula.checks), step)
    return values[formula.result]


@RULES.register(Plain)
def _plain(emitter: Emitter, step: Step, *operands: Elements) -> Elements:
    assert isinstance(step.op, Plain)
    if OPERATIONS[step.op.operation].nans is Nans.SHOWS:
        operands = (*map(emitter.standard, operands),)
    return emitter.code.apply(step.op.operation, operands, held_as(step.results[0].spec.dtype))


@RULES.register(CMath)
def _c_math(emitter: Emitter, step: Step, *operands: Elements) -> Elements:
    assert isinstance(step.op, CMath)
    return call_c(step.op.operation, *map(emitter.standard, operands))


@RULES.register(WideRemainder)
def _wide_remainder(
    emitter: Emitter, _: Step, a: Elements, b: Elements, c: Elements, modulus: Elements
) -> Elements:
    """The modulus is positive. Bit by bit if need be, since LLVM's own division needs a library."""
    code = emitter.code
    a_wide, b_wide, c_wide = (code.let(f"sext i64 {each} to i128") for each in (a, b, c))
    total = code.let(f"add i128 {code.let(f'mul i128 {a_wide}, {b_wide}')}, {c_wide}")
    low = code.integer(code.let(f"trunc i128 {total} to i64"))
    high = code.integer(code.let(f"trunc i128 {code.let(f'ashr i128 {total}, 64')} to i64"))

    def floor_remainder(x: Elements) -> Elements:
        left = code.integer(code.scalar("srem", x, modulus))
        return where(left < 0, left + modulus, left)

    def shift_in(bit: str, left: Elements) -> list[Elements]:
        doubled = left << 1 | ((low << code.integer(bit)) < 0).convert(INT64)
        return [where((doubled < 0) | (doubled >= modulus), doubled - modulus, doubled)]

    is_wide = ~high.equals(low >> 63)
    first = floor_remainder(where(is_wide, high, low))
    return code.when(is_wide, lambda: code.loop((0, 64, 1), shift_in, [first]), [first])[0]
