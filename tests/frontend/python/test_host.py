"""What the host is asked, and what it can see and do."""

import ast

import pytest

from tensorwire.frontend import python
from tests.frontend.python.hosts import FakeHost, Lazy, Vector, evaluate, plain


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("1 + -n", [("unary", "'-n'"), ("Add", "'1 + -n'")]),
        ("v[0] < 2", [("get", "'v[0]'"), ("Lt", "'v[0] < 2'")]),
        ("v[0] = 1; del v[1]", [("set", "'v[0]'"), ("delete", "'v[1]'")]),
        ("v[0] += n * 2", [("update", "'v[0] += n * 2'"), ("Mult", "'n * 2'")]),
        ("a = 1; a *= n", [("in place", "'a *= n'"), ("Mult", "'a *= n'")]),
        ("v.x = 1", [("set attribute", "'v.x'")]),
        ("sum([n])", [("Add", "'sum([n])'")]),
        ("import math; math.prod([n])", [("Mult", "'math.prod([n])'")]),
        ("import operator as o; o.sub(n, 1)", [("Sub", "'o.sub(n, 1)'")]),
        ("from itertools import *; [*accumulate([1, n])]", [("Add", "'*accumulate([1, n])'")]),
        ("divmod(n, 2)", [("FloorDiv", "'divmod(n, 2)'"), ("Mod", "'divmod(n, 2)'")]),
        ("import copy; copy.deepcopy([v, v])", [("copy", "'copy.deepcopy([v, v])'")]),
        ("class A:\n    def __radd__(self, other): return 1\nn + A()", []),
    ],
)
def test_foreign_operands_go_to_the_host_unforced(text, asked):
    host, looks = FakeHost(), Lazy.looks
    host.execute(text, v=Vector([1, 2]), n=Lazy(3))
    assert (host.asked, Lazy.looks) == (asked, looks)


def test_foreign_values_work_through_their_real_methods():
    text = """
[5, 6, 7, 8][n], list(range(n)), f"{n:02}", "%.1f" % n, {3: "a"}[n], len(v), 2 in v, \
1 if n else 0, float(n), [int(x) for x in v], [*{n, Lazy(1)}][0] is n, Lazy(True) is True
"""
    assert evaluate(text, v=Vector([1, 2]), n=Lazy(3)) == (
        8, [0, 1, 2], "03", "3.0", "a", 2, True, 1, 3.0, [1, 2], False, True,
    )  # fmt: skip


def test_types_of_foreign_values():
    text = """
import numbers
type(n) is int, isinstance(n, (str, int)), isinstance(n, numbers.Real), isinstance(v, Vector), \
isinstance([], Vector), issubclass(Vector, object), hasattr(v, "items"), hasattr(v, "nope")
"""
    found = evaluate(text, v=Vector([]), n=Lazy(3))
    assert found == (True, True, True, True, False, True, True, False)


class Accepting(FakeHost):
    def builtin(self, name, args, kwargs):
        whole = [list(each) if hasattr(each, "__next__") else each for each in args]
        return f"{name}{whole}{dict(kwargs) or ''}"


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        *(
            (f"{name}(n)", f"{name}[Lazy(3)]")
            for name in ["abs", "round", "int", "float", "bool", "complex"]
        ),
        ("max(1, n)", "max[1, Lazy(3)]"),
        ("any([0, n])", "any[[0, Lazy(3)]]"),
        ("sum([[1]], axis=0)", "sum[[[1]]]{'axis': 0}"),
        ("sum(x for x in [1, 2, n, 4])", "sum[[Lazy(3), 4], 3]"),
        ("min(iter([2, 1, n, 4]))", "min[[1, Lazy(3), 4]]"),
        ("all(x for x in [1, n])", "all[[Lazy(3)]]"),
        ("import math; math.atan2(1, n)", "math.atan2[1, Lazy(3)]"),
        ("import math; math.fsum([n])", "math.fsum[[Lazy(3)]]"),
        ("str(max(1, 2))", "2"),
    ],
)
def test_the_host_has_first_refusal(text, offered):
    assert Accepting().execute(text, n=Lazy(3)) == offered


def test_after_the_host_declines_python_does_it():
    text = (
        "import math\nmax(iter([1, n, 2])), sum(iter([1, n, 2])), any(iter([0, n])), math.sqrt(n)"
    )
    assert list(map(plain, evaluate(text, n=Lazy(4)))) == [4, 7, True, 2.0]


def test_the_host_knows_when_errors_may_be_seen():
    class Noting(FakeHost):
        def before_try(self):
            self.asked.append("before")

        def call(self, function, args, kwargs):
            self.asked.append(self.run.in_try)
            return function(*args)

    host = Noting()
    host.execute("""
def steps():
    try:
        yield
        Lazy(0)
    finally:
        pass
with Quiet() as quiet:
    Lazy(quiet.depth)
waiting = steps()
next(waiting)
Lazy(0)
next(waiting, 0)
try:
    apply(lambda: Lazy(0))
    1 / 0
except Exception:
    Lazy(0)
""")
    assert host.asked == [
        False,
        False,
        "before",
        False,
        "before",
        True,
        "before",
        True,
        True,
        False,
    ]
    assert host.run.globals["quiet"].depth == 0


def test_statements_are_shown_only_to_a_host_that_watches():
    class Watching(FakeHost):
        def after_statement(self, node, frame, value):
            self.asked.append((node.lineno, value, frame["a"]))

    text = "a = 1\ndef f(a):\n    a += 1\n    return [a for _ in 'x']\nf(5)"
    host = Watching()
    host.execute(text)
    assert host.asked == []
    host.watches_statements = True
    assert host.execute(text) == [6]
    assert host.asked == [(1, 1, 1), (3, 6, 6), (4, [6], 6), (5, [6], 1)]


def test_a_programs_function_is_a_real_callable():
    host = FakeHost()
    function = host.execute("def f(x, k=2): return x * k\nf")
    with python.running(host.run):
        assert list(map(function, [1, "a"])) == [2, "aa"]
        assert python.call(function, [1], {"k": 5}) == 5


class Finishing(FakeHost):
    """Runs the rest of a loop statement by statement."""

    rounds_before_offer = 3

    def run_loop(self, loop, frame, iterator):
        self.asked.append(iterator and python.see_through(iterator))
        while True:
            if iterator is None and not frame.evaluate(loop.test):
                return python.Jump("exhausted")
            if iterator is not None:
                if (item := next(iterator, None)) is None:
                    return python.Jump("exhausted")
                frame[loop.target.id] = item
            jump = next(filter(None, map(frame.execute, loop.body)), None)
            if jump and jump.kind != "continue":
                return jump


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("t = 0\nfor i in range(9):\n    t += i\nelse:\n    t = -t\nt, i", (-36, 8)),
        ("for i in range(9):\n    if i == 5: break\nelse:\n    i = 0\ni", 5),
        ("def f(n):\n while 1:\n  n += 1\n  if n > 7: return (lambda: n)()\nf(0)", 8),
        ("[x * 2 for x in range(6) if x != 4]", [0, 2, 4, 6, 10]),
    ],
)  # fmt: skip
def test_the_host_may_finish_a_loop(text, result):
    host = Finishing()
    assert host.execute(text) == result
    assert len(host.asked) == 1


def test_the_host_says_when_to_be_asked_again():
    class Declining(FakeHost):
        rounds_before_offer = 5

        def run_loop(self, loop, frame, iterator):
            self.asked += [frame["n"]] * isinstance(loop, ast.For)
            return 40

    host = Declining()
    host.execute("n = 0\nwhile n < 99:\n    for _ in range(3): n += 1")
    assert host.asked == [5, 45, 85]


def test_seeing_through_iterators():
    host, items = Finishing(), [4, 5, 6, 7]
    host.execute(
        "for row in enumerate(zip(items, reversed(items), v), 1): 0", items=items, v=Vector(items)
    )
    (cursor,) = host.asked
    forward, backward, foreign = cursor.source.source
    assert (cursor.kind, cursor.position, cursor.source.kind) == ("enumerate", 4, "zip")
    assert (forward, backward) == (("sequence", items, 3), ("reversed", items, 0))
    assert foreign.kind == "other"
    counting = iter(range(2, 20, 2))
    with python.running(host.run):
        python.advance(counting, 3)
    cursor = python.see_through(counting)
    assert cursor.source[cursor.position] == 8


def test_the_host_may_fill_a_functions_frame():
    host = FakeHost()
    function = host.execute(
        "g = 100\ndef make(c):\n    return lambda x, k=2: x * k + c + g\nmake(10)"
    )
    with python.running(host.run):
        frame = function.new_frame()
        frame["x"], frame["k"] = 3, function.defaults["k"]
        assert (frame["c"], frame["g"], frame.evaluate(function.node.body)) == (10, 100, 116)
        assert [frame.is_local(name) for name in "xcg"] == [True, False, False]
        assert [each.id for each in python.operands_of(function.node.body.left.left)] == ["x", "k"]
