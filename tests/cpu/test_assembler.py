"""The builder writes general functions, and a formula has the same bits at any number of lanes."""

import ctypes

import numpy as np
import pytest

import tensorwire.cpu.chains  # noqa: F401  (It defines every operation.)
from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from tensorwire.cpu.codegen.assembler import POINTER, Assembler, Variable
from tensorwire.cpu.codegen.native import LoadedCode, Processor, compile_functions
from tensorwire.cpu.codegen.primitives import call_c
from tensorwire.cpu.codegen.values import NATIVE_DTYPES, OPERATIONS, Elements
from tensorwire.cpu.kernels.elementwise import special

WORD, DOUBLE, ADDRESS = ctypes.c_int64, ctypes.c_double, ctypes.c_void_p


def function_of(code, name, result, *parameters):
    return ctypes.CFUNCTYPE(result, *parameters)(code.address_of(name))


def collatz():
    """The odd steps that lead to 1, or -1 if a number on the way does not fit."""
    code = Assembler("collatz")
    number, odd_steps = Variable(code.parameter(INT64)), Variable(code.integer(0))
    with code.repeat() as loop:
        with code.if_(number.value.equals(1)):
            code.jump(loop.done)
        with code.if_((number.value & 1).equals(0)):
            number.value >>= 1
            code.jump(loop.again)
        with code.if_(number.value.apply("product_overflows", 3, dtype=BOOL)):
            code.leave(code.integer(-1))
        with code.else_():
            odd_steps.value += 1
        number.value = number.value * 3 + 1
    return code, code.finish(odd_steps.value)


def test_loops_branches_and_calls():
    code = Assembler("total")
    numbers, count, weigh = code.parameter(POINTER), code.parameter(INT64), code.parameter(POINTER)
    total = Variable(code.literal(0, FLOAT64))
    for index in code.range(0, count):
        steps = code.call("collatz", "i64", code.load(code.advance(numbers, index, 8), INT64))
        total.value += Elements(code, FLOAT64, code.call(weigh, "double", code.integer(steps)))
    loaded = LoadedCode(compile_functions([collatz(), (code, code.finish(total.value))]))

    odd_steps = function_of(loaded, "collatz", WORD, WORD)
    assert [odd_steps(each) for each in (1, 6, 27, 2**63 - 1)] == [0, 2, 41, -1]
    half, given = ctypes.CFUNCTYPE(DOUBLE, WORD)(lambda steps: steps / 2), np.array([6, 27])
    add_up = function_of(loaded, "total", DOUBLE, ADDRESS, WORD, ADDRESS)
    assert [add_up(given.ctypes.data, count, half) for count in (0, 1, 2)] == [0, 1, 21.5]


def test_a_c_function_is_called_even_where_llvm_knows_a_shortcut():
    code = Assembler("square")
    x = code.parameter(FLOAT64)
    object_file = compile_functions([(code, code.finish(call_c("pow", x, x.like(2))))])
    assert b"pow\0" in object_file
    loaded = LoadedCode(object_file)
    assert function_of(loaded, "square", DOUBLE, DOUBLE)(3) == 9


COUNT = 256
# In slots that programs do not use.
SPECIAL_FUNCTIONS = {
    "special_of_one": (125, "erf", FLOAT64, 1),
    "special_of_float32": (126, "expit", FLOAT32, 1),
    "special_of_two": (127, "xlogy", FLOAT64, 2),
}


def hard_operands(random, dtype):
    if dtype.kind == "b":
        return random.random(COUNT) < 0.5
    values = np.frombuffer(random.bytes(COUNT * dtype.itemsize), dtype).copy()
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        ends = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
        values[::2] = random.normal(size=COUNT // 2) * 10 ** random.uniform(-2, 3, COUNT // 2)
    else:
        ends = np.array([0, 1, 2, 7, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    values[::3] = random.choice(ends, len(values[::3]))
    return values


def mapping(symbol, name, signature, lanes):
    code = Assembler(symbol, lanes=lanes)
    out, *starts = (code.parameter(POINTER) for _ in range(1 + len(signature.operands)))
    for index in code.range(0, COUNT, lanes):
        operands = [
            code.load(code.advance(start, index, dtype.itemsize), dtype)
            for start, dtype in zip(starts, signature.operands, strict=True)
        ]
        result = code.apply(name, operands, signature.result)
        code.store(code.advance(out, index, result.dtype.itemsize), result)
    return code, code.finish()


@pytest.mark.parametrize("dtype", NATIVE_DTYPES, ids=str)
def test_every_operation_has_the_same_bits_on_one_lane(dtype):
    forms = [
        (name, signature)
        for name, operation in OPERATIONS.items()
        for signature in operation.signatures
        if signature.operands[0] == dtype
    ]
    assert len(forms) > 10
    functions = [
        mapping(f"form{number}_{lanes}", *form, lanes)
        for number, form in enumerate(forms)
        for lanes in (1, 8)
    ]
    loaded, random = LoadedCode(compile_functions(functions)), np.random.default_rng(5)
    for number, (name, signature) in enumerate(forms):
        operands = [hard_operands(random, each) for each in signature.operands]
        if name == "convert" and dtype.kind == "f" and signature.result.kind in "iu":
            operands = [random.uniform(0, 127, COUNT).astype(dtype)]
        if name in SPECIAL_FUNCTIONS:
            # The last operand names one function for all the lanes.
            operands[-1][:] = special.link(*SPECIAL_FUNCTIONS[name])
        results = [np.zeros(COUNT, signature.result) for _ in range(2)]
        for lanes, out in zip((1, 8), results, strict=True):
            arrays = [each.ctypes.data for each in (out, *operands)]
            function_of(loaded, f"form{number}_{lanes}", WORD, *[ADDRESS] * len(arrays))(*arrays)
            # Loops give every computed NaN the standard bits.
            if out.dtype.kind == "f":
                out[np.isnan(out)] = np.nan
        assert results[0].tobytes() == results[1].tobytes(), (name, signature)


@pytest.mark.parametrize(
    ("name", "features", "nbytes"),
    [
        ("x86-64-v4", "", 64),
        ("icelake-server", "+avx2,+avx512bw", 64),
        ("icelake-server", "+avx2,-avx512bw", 32),
        ("x86-64-v3", "", 32),
        # The order of a product's sums follows the width, so it is never less than this.
        ("x86-64-v2", "", 32),
        ("neoverse-n1", "+neon", 32),
    ],
)
def test_the_width_of_a_vector(name, features, nbytes):
    assert Processor(name, features).vector_bytes == nbytes
