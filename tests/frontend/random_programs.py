"""A seeded generator of programs that NumPy accepts, grown a statement at a time."""

import copy
import math
import random
import re
import warnings

import numpy as np

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
# Only what gives the same bits however it is computed, on values that are small and dyadic.
_OPERATORS = ["+", "-", "*", "+", "*", "<", ">=", "==", "&", "|", "^", "//", "%"]
_METHODS = ["T", "copy()", "ravel()", "flatten()", "squeeze()", "reshape(-1, 1)"]
_FUNCTIONS = ["flip", "asarray", "array", "zeros_like", "atleast_2d", "diagonal"]
_NUMBERS = ["2", "-1", "0", "3", "0.5", "True", "300", "np.int8(2)", "np.float32(1.5)"]
_PLAIN = ["k", "r", "on", "p", "q"]
_HELPERS = """
def bump(x, by=1):
    x += by
    return x
def head(x):
    return x[:1]
"""


class Generator:
    """Its tensors have dtypes, and its numbers have none."""

    dtypes = DTYPES

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = {"k": 2, "r": 0.5, "on": True, "p": 3, "q": -1.25}
        lengths = [self.random.randint(1, 4) for _ in range(3)]
        values = np.random.default_rng(seed)
        self.inputs = {}
        for name in "abc":
            shape = [self.pick(n, n, n, 1) for n in lengths[self.random.randint(0, 2) :]]
            dtype = np.dtype(self.pick(*self.dtypes))
            self.inputs[name] = values.integers(-3 * (dtype.kind not in "ub"), 4, shape).astype(
                dtype
            )
        self.lines = []
        self.names = self.replay()

    def replay(self, **other_inputs):
        """What NumPy makes of the lines so far. It fails if rounding could show."""
        names = {"np": np, "math": math, "copy": copy.copy}
        names |= self.numbers | copy.deepcopy(self.inputs | other_inputs)
        with warnings.catch_warnings(action="ignore"):
            exec(_HELPERS, names)
            for line in self.lines:
                # NumPy may read what an assignment has just written, which is a stated difference.
                exec(re.sub(r"\] = (.*)", r"] = copy(\1)", line), names)
                for value in (np.asarray(names[n]) for n in "abcdefgpq" if n in names):
                    limit = 2**5 if value.dtype == "f2" else 2**11
                    assert np.all(np.abs(value.astype(complex)) < limit)
                    assert np.all(value.astype(complex).ravel().view(float) % 0.125 == 0)
        return {name: names[name] for name in "abcdefg" if name in names}

    def shuffle_inputs(self):
        """Other data of the same dtypes and shapes. False if NumPy cannot take them."""
        self.inputs = {name: np.roll(x, 1)[()] for name, x in self.inputs.items()}
        self.numbers |= {"r": -0.25, "on": False, "p": -2, "q": 4.0}
        try:
            self.names = self.replay()
        except Exception:
            return False
        return True

    def pick(self, *choices):
        return self.random.choice(choices)

    def name(self):
        return self.pick(*self.names)

    def index(self, name):
        items = []
        for length in np.shape(self.names[name])[: self.random.randint(1, 3)]:
            at = [self.random.randint(-length, max(length - 1, 0)) for _ in range(2)]
            mask = [self.random.random() < 0.6 for _ in range(length)]
            span = f"{self.pick('', at[0])}:{self.pick('', at[1])}:{self.pick('', '', 2, -1)}"
            items.append(self.pick(at[0], at[0], span, span, ":", at, [at[:1], at[1:]], mask))
        if self.random.random() < 0.25:
            items.insert(self.random.randint(0, len(items)), self.pick("None", "..."))
        plain = ", ".join(map(str, items)) or "..."
        return (
            f"{name}[{self.pick(plain, plain, plain, plain, f'{name} != 0', f'{name}.real > 1')}]"
        )

    def plain(self, depth=2):
        """What Python computes from the inputs that are one number."""
        if not depth:
            return self.pick(*_PLAIN, *_PLAIN, "1", "2", "0.5")
        x, y = self.plain(depth - 1), self.plain(self.random.randrange(depth))
        return self.pick(
            *[f"({x} {self.pick(*_OPERATORS, '/')} {y})"] * 4,
            x,
            f"{self.pick('-', 'abs', 'round', 'int', 'float', 'bool', 'math.floor')}({x})",
            f"{self.pick('max', 'min')}({x}, {y})",
            f"{self.pick('int', 'float')}({self.index(self.name())})",
            self.pick(f"(2 ** {x})", f"sum([{x}, {y}])", f"({x} if on else {y})", f"(r or {y})"),
        )

    def operand(self):
        tensors = self.name(), self.name(), self.index(self.name())
        return self.pick(*tensors, self.pick(*_NUMBERS), self.plain())

    def expression(self):
        x, y = self.name(), self.operand()
        axis = self.pick(0, -1, 1, None)
        return self.pick(
            *[f"{x} {self.pick(*_OPERATORS)} {y}"] * 4,
            *[self.index(x)] * 4,
            f"{y} {self.pick(*_OPERATORS)} {x}",
            f"{self.pick('-', '~', 'abs')}({x}.real)",
            x,
            f"{x}.{self.pick(*_METHODS)}",
            f"np.{self.pick(*_FUNCTIONS)}({x})",
            f"{x}.astype('{self.pick(*self.dtypes)}')",
            f"{x}.{self.pick('sum', 'max', 'any', 'argmin', 'cumsum')}(axis={axis})",
            f"np.{self.pick('maximum', 'dot', 'matmul', 'append', 'logical_and')}({x}, {y})",
            f"np.where({self.name()}, {x}, {y})",
            f"np.{self.pick('stack', 'concatenate')}([{x}, {self.name()}], axis={axis})",
            f"np.sort({x}, axis={axis})",
            f"{x} {self.pick(*_OPERATORS, '/')} {self.plain()}",
            f"{x} / {self.pick(2, 0.5, 'np.int8(4)')}",
            self.pick(f"head({x})", f"bump({x})", f"bump({self.index(x)}, {y})"),
            self.pick(f"{x}[:k]", f"{x}[k - 1]", f"{x}[np.argmax({self.name()}):]", f"{x}[()]"),
            self.pick(f"np.broadcast_to({x}, (2, *{x}.shape))", f"np.copy({x})", f"np.unique({x})"),
            self.pick(f"np.clip({x}, 1, {y})", f"np.tile({x}, 2)", f"np.roll({x}, 1, {axis})"),
        )

    def statement(self):
        target, update = self.name(), self.pick("+=", "*=", "-=", "|=")
        return self.pick(
            *[f"{self.pick(*'abcdefg')} = {self.expression()}"] * 4,
            f"{self.index(target)} = {self.operand()}",
            f"{self.index(target)} = {self.operand()}",
            f"{self.index(target)} {update} {self.operand()}",
            f"{target} {update} {self.operand()}",
            f"{self.pick('p', 'q')} {self.pick('=', update)} {self.plain()}",
            self.pick(
                f"for row in {target}: row {update} {self.operand()}",
                f"for n in range(1, len({target})): {target}[n] {update} {target}[n - 1]",
                f"{target}.{self.pick('ravel()', 'reshape(-1)', 'T')}[-1] = {self.operand()}",
                f"np.{self.pick('add', 'maximum')}({self.name()}, {self.operand()}, out={target})",
            ),
        )

    def grow(self, length):
        while len(self.lines) < length:
            self.lines.append(self.statement())
            try:
                self.names = self.replay()
            except Exception:
                self.lines.pop()
        return _HELPERS + "\n".join(self.lines)


class WithList(Generator):
    """`c` is sent as a list of whole numbers, which its sender may have meant as floats."""

    # Beside a narrower dtype the list would adapt, as NumPy's array does not.
    dtypes = ["i8", "f8"]

    def replay(self):
        whole = self.inputs["c"].real.astype("i8")
        # Where the two readings differ in more than dtypes, the first has cut a fraction short.
        as_integers, as_floats = super().replay(c=whole), super().replay(c=whole.astype("f8"))
        self.list = whole.tolist()
        self.readings = as_integers, as_floats
        return as_floats


class WithState(Generator):
    """`a` and `b` are stored with no axes, and are meant as scalars."""

    dtypes = ["i8", "f8"]

    def __init__(self, seed):
        super().__init__(seed)
        self.inputs |= {name: self.inputs[name].flat[0] for name in "ab"}
        self.names = self.replay()

    def statement(self):
        x, y, update = self.name(), self.name(), self.pick("+=", "*=", "-=")
        value = self.pick(y, y, "1", self.plain(1), f"{y}.sum()", f"{y} * 2", f"{y}.copy()")
        return self.pick(
            f"{self.pick(*'abdde')} = {value}",
            f"{x} {update} {value}",
            f"{x} {update} {value}",
            self.pick(f"{x} = bump({y})", f"bump({x}, {value})", f"{x} = {y}.astype({x}.dtype)"),
        )
