"""Seeded programs with loops, branches, aliases, mixed types and errors."""

import random

import numpy as np

_HEAD = """import math
import numpy as np

def helper(p, q=2):
    if p > q:
        return p - q
    w[0] += 0.5
    return q

i = j = 0
k, x, y, z = 1, 0, 0.5, a[0]
u, v, w = a.copy(), np.ones(5), m[1]
items = [1.5]
"""
_TAIL = """
kinds = [*map(isinstance, (k, x, y, z), [np.generic] * 4)]
v[0] += 1
w[1] += 1
k, x, y, z, i, j, u, v, w, m, c, f, b, np.array(items), np.array(kinds)
"""


def inputs_for(seed):
    rng = np.random.default_rng(seed)
    return {
        "a": rng.normal(size=5),
        "m": rng.normal(size=(5, 5)),
        "c": rng.integers(-4, 5, 5),
        "f": rng.normal(size=5).astype(np.float32),
        "b": rng.integers(0, 60, 5).astype(np.uint8),
    }


_FORMS = {
    "index": ["i % 5", "j % 5", "k % 5", "-1", "2", "c[i % 5]", "j", "int(b[1]) % 5"],
    "whole": [
        *["i", "j", "k", "3", "c[{index}]", "len(items)", "{whole} + {whole}", "{whole} - 2"],
        *[
            "{whole} * {whole} % 11",
            "{whole} // 3",
            "7 % ({whole} + 9)",
            "abs({whole})",
            "-{whole}",
        ],
        *["({whole} & 6) << 1", "({whole} ^ {whole}) >> 1", "int(b[{index}] // 2 + 1)", "c.sum()"],
        *["min({whole}, {whole})", "({whole} if {test} else {whole})", "int({test})", "c.argmax()"],
    ],
    "real": [
        *["x", "y", "z", "0.25", "{whole}", "u[{index}]", "m[{index}, {index}]", "items[-1]"],
        *["({real} + {real})", "({real} - {real})", "({real} * {real})", "{real} / ({real} + 9)"],
        *["{real} // 0.75", "{real} % 1.5", "abs({real}) ** 0.5", "y ** 2", "-{real}"],
        *["max({real}, y)", "math.tanh({real})", "np.sin({real})", "float(f[{index}] * 0.1)"],
        *["helper({real})", "helper({whole}, q={real})", "({vector}).sum()", "({vector}) @ u"],
        *["({vector}).max()", "np.linalg.norm({vector})", "u[:j].sum()", "(x or y)", "v.mean()"],
        *["sum(t * 2 for t in u)", "float({real})", "np.std({vector})", "m[i % 5, 1:] @ v[:4]"],
    ],
    "test": [
        *["{real} < {real}", "{whole} == {whole}", "0 <= {whole} < 3", "not {test}", "{whole} % 2"],
        *["({test} and {test})", "({test} or {test})", "({vector} > 1).any()", "j in (1, 3)"],
    ],
    "vector": [
        *["u", "v", "w", "m[{index}]", "m[:, {index}]", "u[::-1]", "({vector} + {vector})"],
        *["({vector} * {real})", "np.tanh({vector})", "(m @ {vector}) / 4", "(c + v)", "(f * u)"],
        *["np.where({vector} > 0, {vector}, {real})", "np.clip({vector}, -1, 1)", "u[c]"],
        *["np.array([x, y, z, 1.0, {real}])", "m.sum(axis=0)", "(m * u).max(axis=1)", "v.copy()"],
        *["np.cumsum({vector})", "np.zeros(5)", "(m.T @ m)[2]", "{vector} ** 2"],
    ],
    "simple": [
        *["k = {whole}", "k += {whole}", "x = {real}", "x += {real}", "y = {real}", "z -= {real}"],
        *["x, y = y, x", "u = {vector}", "v = {vector}", "w = {vector}", "u, v = v, u"],
        *["u[{index}] = {real}", "m[{index}, {index}] += {real}", "c[{index}] = {whole}"],
        *["m[{index}] = {vector}", "v += {vector}", "w[1:] = ({vector})[:-1]", "u[u > 0] = {real}"],
        *["items.append({real})", "items[0] = items.pop() if len(items) > 1 else 2", "f *= 0.5"],
        *["f[{index}] = y", "b[{index}] += 3", "m[:, {index}] -= {vector}", "v[c] = {vector}"],
        *["items = [t + 1.0 for t in items[-3:]]", "assert k < 60, 'too large'"],
    ],
}


class _Writer:
    def __init__(self, seed):
        self._random = random.Random(seed)

    def text_of(self, kind, depth=0):
        forms = [each for each in _FORMS[kind] if depth < 3 or "{" not in each]
        first, *rest = self._random.choice(forms).split("{")
        pieces = (piece.split("}") for piece in rest)
        return first + "".join(self.text_of(inner, depth + 1) + after for inner, after in pieces)

    def block(self, depth):
        lines = [line for _ in range(self._random.randint(1, 3)) for line in self._statement(depth)]
        return ["    " + line for line in lines]

    def _statement(self, depth):
        choice, test = self._random.random(), self.text_of("test", 1)
        if choice < 0.62 or depth > 2:
            return [self.text_of("simple")]
        if choice < 0.76:
            return [f"if {test}:", *self.block(depth + 1), "else:", *self.block(depth + 1)]
        if choice < 0.84:
            jump = self._random.choice(["break", "continue", "continue", "raise ValueError(k)"])
            return [f"if {test} and i > 2:", f"    {jump}"]
        heads = ["for j in range(i):", "for j, z in enumerate(a):", "for j in range(4, 0, -2):"]
        return [self._random.choice([*heads, "for w, j in zip(m, c):"]), *self.block(depth + 1)]

    def program(self):
        lines = ["for i in range(6):", *self.block(0), *self.block(0)]
        if self._random.random() < 0.3:
            handler = ["except (ValueError, IndexError, AssertionError):", "    y = -1"]
            lines = ["try:", *("    " + line for line in lines), *handler]
        return _HEAD + "\n".join(lines) + _TAIL


def program_for(seed):
    return _Writer(seed).program()
