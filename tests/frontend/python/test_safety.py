"""Hostile and damaged text gives a result or a refusal, and reaches nothing real."""

import concurrent.futures
import os
import subprocess
import sys
import tracemalloc
import weakref
from random import Random
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.errors import TensorwireError
from tensorwire.frontend.python.library.modules import _MODULES
from tensorwire.frontend.python.values.objects import BUILTINS, METHODS, is_foreign
from tests.frontend.python.hosts import FakeHost, Vector, evaluate, refusal
from tests.frontend.python.test_like_python import EXPRESSIONS, IMPORTS, PROGRAMS
from tests.support import damaged

MODULES = "import bisect, collections, copy, functools, heapq, itertools, math, operator\n"
SHARED = "a, b = (1,), tuple([1])\nfor _ in range(99): a, b = (a, a), (b, b)\n"
ENDLESS = [
    "while True: pass",
    "for _ in itertools.count(): pass",
    "def f(): f()\nf()",
    "def f(n): return n and f(n - 1) + f(n - 1)\nf(99)",
    "def g():\n    while True: yield\nmax(g(), key=bool)",
    "def g(): yield from g()\nlist(g())",
    "class A:\n    def __getattr__(self, name): return self.other\nA().x",
    "class A:\n    def __lt__(self, other): return sorted([self, A()])\nA() < A()",
    "class A:\n    def __getitem__(self, i): return i\n-1 in A()",
    "class A: pass\nA.__call__ = A()\nA()()",
    "9 ** 9 ** 9",
    "1 << 10 ** 12",
    "0x" + "f" * 60_000,
    "a = 3\nwhile True: a *= a",
    "a = 3\nwhile True: a += a",
    "pow(3, 7 ** 30000, 11 ** 30000)",
    "math.factorial(10 ** 9)",
    "math.comb(10 ** 9, 10 ** 8)",
    "math.prod(itertools.repeat(3))",
    "math.lcm(*range(1, 10 ** 6))",
    "math.fsum(range(10 ** 12))",
    "(1).to_bytes(10 ** 10, 'big')",
    "'a' * 10 ** 10",
    "s = 'a'\nwhile True: s += s",
    "s = 'ab'\nwhile True: s = s.replace('a', s)",
    "s = '\\\\'\nwhile True: s = repr(s)",
    "s = 'ab'\nwhile True: s = s.join([s, s])",
    "s = 'a'\nwhile True: s = f'{s}{s}'",
    "f'{1:10000000000}'",
    "f'{1.0:.2000000000f}'",
    "'%10000000000d' % 1",
    "'%*d' % (10 ** 10, 1)",
    "'{:{}}'.format(1, 10 ** 10)",
    "'a'.center(10 ** 10)",
    "'\\t'.expandtabs(10 ** 9)",
    "('a' * 10 ** 7).rfind('ab' + 'a' * 10 ** 6)",
    "('a' * 10 ** 4).translate({97: 'b' * 10 ** 6})",
    "bytes(10 ** 10)",
    "[0] * 10 ** 10",
    "a = [1]\nwhile True: a += a",
    "sum(range(10 ** 12))",
    "max(range(10 ** 12))",
    "all(itertools.repeat(1))",
    "0.5 in range(10 ** 12)",
    "list(itertools.count())",
    "[*range(10 ** 12)]",
    "a, *b = range(10 ** 12)",
    "set(range(10 ** 12))",
    "dict.fromkeys(range(10 ** 12))",
    "sorted(range(10 ** 12))",
    "collections.deque(itertools.count(), 0)",
    "collections.Counter(itertools.repeat(1))",
    "''.join(itertools.repeat(''))",
    "next(filter(None, itertools.repeat(0)))",
    "next(itertools.islice(range(10 ** 13), 10 ** 12, None))",
    "next(itertools.chain.from_iterable(itertools.repeat(())))",
    "list(itertools.groupby(itertools.repeat(1)))",
    "itertools.product([1], repeat=10 ** 10)",
    "itertools.combinations([1], 10 ** 10)",
    "itertools.tee([], 10 ** 10)",
    "functools.reduce(max, range(10 ** 12))",
    "f = print\nwhile True: f = functools.partial(f, f)",
    "s = 'a' * 10 ** 6\n[s] * 10 ** 6 == [s[:-1] + 'a'] * 10 ** 6",
    "{n * (2 ** 61 - 1) for n in range(10 ** 6)}",
    *(
        SHARED + use
        for use in (
            "a == b", "a < b", "hash(a)", "{a}", "{a: 1}", "a in {}", "a in [b]", "[a].index(b)",
            "repr(a)", "print(a)", "f'{a}'", "'%s' % (a,)", "sorted([a, b])", "max(a, b)",
            "{1: a} == {1: b}", "heapq.heapify([a, b])", "bisect.bisect([a], b)",
            "collections.Counter([a])", "functools.cache(len)(a)", "str(ValueError(a))",
            "raise KeyError(a)", "slice(a) == slice(b)", "collections.deque([a]).remove(b)",
            "list(itertools.groupby([a, b]))", "list(heapq.merge([a], [b]))",
            "a = int\nfor _ in range(99): a = (a, a)\nisinstance('', a)",
        )
    ),
    "-" * 60_000 + "1",
    "(" * 30_000 + ")" * 30_000,
    "1" + "+1" * 100_000,
    "len" + ".real" * 40_000,
    "1 # " + "x" * 300_000,
]  # fmt: skip
ENDS = ("DEADLINE_EXCEEDED", "LIMIT_EXCEEDED")


def on_a_thread(function, *args):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


@pytest.mark.parametrize("text", ENDLESS, ids=lambda text: text.removeprefix(SHARED)[:50])
def test_endless_work_ends(text):
    error = on_a_thread(refusal, MODULES + text, FakeHost(polls=30))
    assert error.code in ENDS or "nested" in error.detail


def test_the_largest_binomial_coefficients_heed_the_deadline():
    error = refusal(MODULES + "math.comb(130_000, 65_000) > 0", FakeHost(polls=3))
    assert error.code == "DEADLINE_EXCEEDED"


@pytest.mark.parametrize(
    "wrap",
    [
        "(a,)", "[a]", "{1: a}", "collections.deque([a])", "collections.defaultdict(None, k=a)",
        "zip(a)", "map(abs, a)", "itertools.chain(a)", "(x for x in a)", "ValueError(a)",
        "functools.partial(print, a)", "slice([a])", "[a].append", "staticmethod(a)",
    ],
)  # fmt: skip
def test_a_deep_nest_does_not_overflow_the_stack(wrap):
    def use_and_drop():
        host = FakeHost()
        host.execute(f"{MODULES}a = [1]\nfor _ in range(40_000): a = {wrap}")
        nest = host.run.globals.pop("a")
        for use in ("hash(a)", "repr(a)", "list(a)", "copy.deepcopy(a)", "[a] == [[a]]"):
            try:
                FakeHost().execute(MODULES + use, a=nest)
            except TensorwireError as error:
                codes.add(error.code)

    codes = set()
    on_a_thread(use_and_drop)
    assert codes
    assert codes <= {"LIMIT_EXCEEDED", "INVALID_PROGRAM"}


@pytest.mark.parametrize(
    "text",
    [
        "a = []\nwhile True: a.append([0.5] * 20)",
        "a = {}\nwhile True: a[len(a)] = str(len(a))",
        "a = None\nwhile True: a = (a, {})",
        "a = set()\nwhile True: a.add(len(a))",
        "a, big = [], 7 ** 9999\nwhile True: a.append(big + 1)",
        "['a' * 10 ** 5 for _ in range(10 ** 6)]",
        "def f(): return ['a' * 10 ** 6, f()]\nf()",
        "def g():\n    kept = [0] * 10 ** 5\n    yield\nall_of = [g() for _ in "
        "range(999)]\nlist(zip(*all_of))",
        "import functools\nf = functools.cache(lambda n: 'a' * 9999)\nfor n in range(10 ** 6): "
        "f(n)",
        "import itertools\nfor _ in itertools.cycle('a' * n for n in range(10 ** 6)): pass",
        "list(zip(*[range(10 ** 4)] * 10 ** 4))",
    ],
)
def test_growth_ends_at_the_budget(text):
    assert refusal(text, FakeHost(budget=4 << 20)).detail.endswith("Over the budget.")


@pytest.mark.parametrize(
    "text",
    [
        "for n in range(100_000): row = [n, (n, str(n)), {n: n}]",
        "for n in range(3_000): row = [n] * 50_000",
        "s = ''\nfor n in range(20_000): s += 'abcde'",
        "class A: pass\nfor n in range(30_000):\n    a = A()\n    a.me, a.text = a, 'x' * 999",
    ],
)
def test_what_is_dropped_is_not_held_against_the_budget(text):
    host = FakeHost(budget=4 << 20)
    assert host.execute(text + "\nn") > 2_000


def test_memory_that_a_host_can_spare_is_reserved_but_not_counted():
    host = FakeHost()
    host.spare_bytes = 1 << 30
    with mock.patch("tensorwire.frontend.python.run.live_bytes", side_effect=AssertionError):
        host.execute("a = [(n, n + 0.5) for n in range(100_000)]\nb = [0] * 999\nlen(a)")
    assert host.reserved > 4 << 20


def test_large_objects_in_dead_cycles_do_not_pile_up():
    text = "for _ in range(100):\n    a = ['a' * 8_000_000]\n    a.append(a)"
    tracemalloc.start()
    try:
        evaluate(text)
        assert tracemalloc.get_traced_memory()[1] < 300 << 20
    finally:
        tracemalloc.stop()


def test_closing_a_run_frees_its_values_at_once():
    host, given = FakeHost(), Vector([])
    host.execute("def f(): return v", v=given)
    watch = weakref.ref(given)
    del given
    host.run.close()
    assert watch() is None


def test_what_is_reserved_is_about_what_is_held():
    host = FakeHost()
    rows = host.execute("[(n + 0.5, str(n)) for n in range(150_000)]")
    held = sys.getsizeof(rows) + sum(sys.getsizeof(x) for row in rows for x in (row, *row))
    assert held / 2 < host.reserved < held * 2


@pytest.mark.parametrize(
    "text",
    [
        "().__class__.__base__.__subclasses__()",
        "object.__subclasses__()",
        "(lambda: 0).__globals__",
        "(lambda: 0).__code__",
        "len.__self__",
        "len.function",
        "(x for x in ()).gi_frame",
        "iter([]).iterator",
        "type(lambda: 0)(1, 2, 3, 4)",
        "type(len)('name', len)",
        "int.__dict__",
        "{}.keys().mapping",
        "'{0.__globals__}'.format(lambda: 0)",
        "'{0.run}'.format(lambda: 0)",
        "import operator\noperator.attrgetter('__class__.__dict__')(1)",
        "import operator\noperator.methodcaller('__reduce_ex__', 2)([])",
        "getattr(1, '__getattribute__')",
        "class A: pass\nA().cls",
        "class A: pass\nsuper(A, A()).__getattribute__('fields')",
        "try: 1 / 0\nexcept Exception as e: e.__traceback__.tb_frame",
        "try: len.x\nexcept Exception as e: e.obj",
        "try: 1 / 0\nexcept Exception as e: e.program_report",
        "import os\nos.getcwd()",
        "import sys\nsys.modules['os']",
        "import collections\ncollections._sys.modules",
        "__import__('os')",
        "eval('1')",
        "open('x')",
        "'a'.encode('idna')",
        "list.append(Vector([]), 1)",
        "import math\nmath.pi = 3",
        "import enum\nenum.Enum.x = 1",
        "len.x = 1",
        "int.x = 1",
        "ValueError.x = 1",
    ],
)
def test_nothing_real_is_reached_or_changed(text):
    assert refusal(text).code == "INVALID_PROGRAM"


def test_a_class_shows_native_code_none_of_its_members():
    made = evaluate("class A:\n    __array_interface__ = {}\na = A()\na.__array_struct__ = 1\na")
    assert not hasattr(made, "__array_interface__")
    assert not hasattr(made, "__array_struct__")


def test_nothing_outlives_a_run():
    text = """
import functools, logging, warnings
class A:
    seen = []
@functools.cache
def f(x=[]):
    x.append(1)
    A.seen.append(1)
    return len(x), len(A.seen), logging.getLogger("a").level
result = f()
logging.getLogger("a").setLevel(10)
warnings.warn("once")
warnings.simplefilter("error")
result
"""
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(evaluate, [text] * 40)) == {(1, 1, 0)}


def test_sets_and_hashes_are_alike_in_every_process():
    text = """
class A:
    def __init__(self, n): self.n = n
    def __repr__(self): return str(self.n)
words = set("the quick brown fox jumps over a lazy dog".split())
mixed = {None, ("a", 1), float("nan"), 3, b"x", len, *map(A, range(9))}
numbers = {"a", "b", "c", *range(0, 99, 8)} - {"a", "b", "c"}
print(words, words.pop(), words & {"dog", "a", "fox"}, frozenset(words) ^ {"z"}, mixed, numbers)
print({"a": 1, "b": 2, "c": 3}.keys() - {"z"}, hash("a"), hash(("a", None)), hash(A(1)), id(words))
"""
    script = (
        "from tests.frontend.python.hosts import FakeHost\n"
        f"host = FakeHost(); host.execute({text!r}); print(host.output)"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    }
    assert len(outputs) == 1
    assert b"quick" in outputs.pop()


def assert_result_or_refusal(text):
    try:
        result = FakeHost(polls=50, budget=64 << 20).execute(text)
    except TensorwireError as error:
        result = error
    if isinstance(result, TensorwireError):
        assert result.status in (422, 504)
        assert result.detail.encode()
    else:
        assert not is_foreign(result)


SAMPLES = [*PROGRAMS.values(), *(IMPORTS + each for each in EXPRESSIONS)]


@settings(max_examples=400)
@given(damaged(st.sampled_from(SAMPLES).map(str.encode), b"abxyn0129.,:-*@=()[]{} \n'\0\xff"))
def test_damaged_text(text):
    assert_result_or_refusal(text.decode(errors="surrogateescape"))


# `random` needs the real host, and has a test of this kind in its own folder.
PLAIN_MODULES = {name: module for name, module in _MODULES.items() if name != "random"}
FUNCTIONS = [
    *BUILTINS,
    *(f"{name}.{member}" for name, module in PLAIN_MODULES.items() for member in module.members),
    *(f"(x).{name}" for name in sorted({name for table in METHODS.values() for name in table})),
]
ODD_VALUES = [
    "None",
    "-1",
    "0",
    "3",
    "10**30",
    "1e308",
    "1j",
    "''",
    "'a{}%s'",
    "b'a'",
    "[]",
    "[1,'a']",
    "(1,2)",
    "{1:2}",
    "{'a'}",
    "range(10**15)",
    "len",
    "int",
    "object",
    "A",
    "A()",
    "A().f",
    "ValueError()",
    "iter([1])",
    "itertools.count()",
    "slice(2)",
    "collections.Counter('a')",
    "collections.deque([1])",
    "missing",
    "...",
    "lambda*a:a",
    "bytearray(2)",
]


def test_every_function_on_odd_values():
    random = Random(0)
    for function in FUNCTIONS * 2:
        receiver, *args = random.choices(ODD_VALUES, k=random.randint(1, 4))
        assert_result_or_refusal(
            f"import missing, {', '.join(PLAIN_MODULES)}\nclass A:\n    def f(self): pass\n"
            f"x = {receiver}\n{function}({', '.join(args)})"
        )
