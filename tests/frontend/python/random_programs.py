"""Seeded programs with loops, branches, aliasing, generators and exceptions."""

import random

NUMBERS, LISTS = "abc", "xyz"
ERRORS = ["ZeroDivisionError", "LookupError", "ValueError", "NameError", "Exception"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def number(self, depth=2):
        if not depth or self.random.random() < 0.25:
            return self.pick([*NUMBERS, *NUMBERS, "0", "1", "2", "-3", "2.5", "True", "box.n"])
        n, s = (lambda: self.number(depth - 1)), (lambda: self.items(depth - 1))
        return self.pick(
            [
                lambda: f"({n()} {self.pick(['+', '-', '*', '//', '%', '/', '&'])} {n()})",
                lambda: f"({n()} {self.pick(['<', '==', '>=', 'and', 'or'])} {n()})",
                lambda: f"({n()} < {n()} <= {n()})",
                lambda: f"({n()} if {n()} else {n()})",
                lambda: f"({n()} in {s()})",
                lambda: f"{s()}[{n()}]",
                lambda: f"{self.pick(['len', 'sum', 'max', 'min', 'any'])}({s()})",
                lambda: f"{self.pick(['abs', 'int', 'round', '-', 'helper'])}({n()})",
                lambda: f"{self.pick(LISTS)}.pop()",
                lambda: f"table.get({n()}, {n()})",
                lambda: f"(lambda k={n()}: k + {n()})()",
            ]
        )()

    def items(self, depth=2):
        if not depth or self.random.random() < 0.5:
            return self.pick(LISTS)
        n, s = (lambda: self.number(depth - 1)), (lambda: self.items(depth - 1))
        return self.pick(
            [
                lambda: f"[{n()}, {n()}]",
                lambda: f"({s()} + {s()})[:6]",
                lambda: f"{s()}[::-1]",
                lambda: f"sorted({s()})",
                lambda: f"[{n()} for {self.pick(NUMBERS)} in {s()}[:4] if {n()}]",
                lambda: f"list(set({s()}))",
            ]
        )()

    def simple(self, jumps):
        n, s, name, items = self.number, self.items, self.pick(NUMBERS), self.pick(LISTS)
        return self.pick(
            [
                f"{name} = {n()} % 97",
                f"{name} {self.pick('+-%')}= {n()}",
                f"{items} = {s()}",
                f"{items}[{n(1)}] {self.pick(['=', '+=', '-='])} {n()}",
                f"{items}.append({n()})",
                f"{items} += {s()}[:2]",
                f"{name}, {self.pick(NUMBERS)} = {s()}[:2]",
                f"table[{n(1)}] = box.n = {n()}",
                f"print({n()}, {s()})",
                f"if {n()}: raise {self.pick(ERRORS)}({n(0)})",
                *(f"if {n()}: {jump}" for jump in jumps),
            ]
        )

    def block(self, depth, jumps):
        count = self.random.randint(1, 3)
        return ["    " + line for _ in range(count) for line in self.statement(depth, jumps)]

    def statement(self, depth, jumps):
        if not depth or self.random.random() < 0.4:
            return [self.simple(jumps)]
        block = lambda *more: self.block(depth - 1, [*jumps, *more])  # noqa: E731
        maybe = lambda head: [head, *block()] * self.random.randint(0, 1)  # noqa: E731
        kind = self.pick(["if", "for", "while", "try", "try", "with"])
        if kind == "if":
            return [
                f"if {self.number()}:",
                *block(),
                *maybe(f"elif {self.number()}:"),
                *maybe("else:"),
            ]
        if kind == "with":
            return ["with box:", *block()]
        if kind == "try":
            handler = [f"except {self.pick(ERRORS)} as error:", "    print(type(error))", *block()]
            return ["try:", *block(), *handler, *maybe("else:"), *maybe("finally:")]
        head = f"for {self.pick(NUMBERS)} in {self.pick([self.items() + '[:4]', 'range(18)'])}:"
        if kind == "while":
            head = f"while fuel.pop() and {self.number()}:"
        return [head, *block("break", "continue"), *maybe("else:")]


PRELUDE = """
class Box:
    n = 1
    def __enter__(self): self.n += 1
    def __exit__(self, kind, error, traceback): return kind is ValueError
def helper(k): return 6 // k
box, table, fuel = Box(), {}, [1] * 40
"""


def random_program(seed):
    """The same statements stand at the top level, in a function or in a generator, by the seed."""
    writer = Writer(seed)
    jumps = [[], ["return a"], ["return", "yield b", "c = (yield x) or 1"]][seed % 3]
    lines = ["a, b, c = 1, 2, 3", "x = y = [1, 2, 0, 1]", "z = [3, 1]"]
    for _ in range(5):
        guard = ["except Exception as error:", "    print(type(error))", "print(a, b, c, x, y, z)"]
        lines += ["try:", *writer.block(3, jumps), *guard]
    if jumps:
        ending = ["print(main())", "for item in main() or (): print(item)"][seed % 3 - 1]
        lines = ["def main():", *("    " + line for line in lines), ending]
    return PRELUDE + "\n".join(lines) + "\nprint(table, box.n)"
