"""A seed gives NumPy's and Python's own numbers, to the bit."""

import random
from unittest import mock

import numpy as np
import pytest

from tensorwire.frontend.python import standard_module
from tensorwire.frontend.python.values.objects import METHODS
from tensorwire.frontend.random import NUMPY_MODULES, drawing
from tensorwire.frontend.random.generators import CLASSES
from tests.frontend.limited import run_within_limits
from tests.frontend.random import calls
from tests.frontend.random.calls import INPUTS, assert_as_python, listed, with_sizes
from tests.support import refused

USUAL = [*listed(calls.ELEMENTWISE, calls.SHARED), *with_sizes((), 7, (2, 3))]
OWNERS = {
    "g = np.random.default_rng(5)": USUAL
    + listed(
        calls.GENERATOR,
        """choice(m); choice(m, 2, axis=1); permutation(m, axis=1); permuted(m); permuted(m, axis=1)
        multinomial([3, 4], p); multivariate_hypergeometric(c, 8, 2); random(out=np.zeros((2, 3)))
        multivariate_hypergeometric(c, 8, method="count"); bit_generator.random_raw(3)
        multivariate_normal([0, 0], np.eye(2), method="cholesky"); bytes(5)[4]""",
    ),
    "g = np.random.RandomState(5)": USUAL + listed(calls.LEGACY, "tomaxint(3); bytes(3)[0]"),
    "g = np.random; g.seed(5)": listed(calls.LEGACY, "ranf(2); sample(); normal(); choice(a)"),
    "g = random.Random(5)": listed(calls.PYTHON),
    "g = random; g.seed('five')": listed(
        """random(); getrandbits(0); getrandbits(200) % 1000; randbytes(9)[8]; choices(a, k=4)[3]
        choices(range(6), p, k=9); choices([1, 2], cum_weights=[1, 9]); sample(range(999), 40)
        sample([1, 2], 3, counts=[2, 5]); choice("abc") == "a"; randint(0, 10**30) % 997"""
    ),
}


def program(start, some):
    """It also shows which results are Python's own numbers."""
    lines = [f"r{number} = g.{call}" for number, call in enumerate(some)]
    names = [f"r{number}" for number in range(len(some))]
    arrays = ", ".join(f"np.asarray({name})" for name in names)
    plain = f"np.array([type(x) in (int, float) for x in ({', '.join(names)},)])"
    return "\n".join([start, *lines, f"{arrays}, {plain}, g.random()"])


@pytest.mark.parametrize("start", OWNERS)
def test_every_method_gives_the_same_stream(engine, start):
    assert_as_python(engine, program(start, OWNERS[start]))


@pytest.mark.parametrize("start", [*OWNERS][:2])
def test_a_draw_in_parts_gives_the_same_stream(engine, start):
    with mock.patch.multiple(drawing, PART=2, _QUICK_COUNT=0):
        assert_as_python(engine, program(start, OWNERS[start]))


@pytest.mark.parametrize("start", [*OWNERS][:2])
def test_a_draw_in_a_helper_process_gives_the_same_stream(engine, start):
    name = "integers" if "rng" in start else "randint"
    some = listed(f"normal(0, 1); choice(6, p=p); permutation(5); {name}(9, size=5, dtype='int8')")
    with mock.patch.object(drawing, "_MOST_IN_PROCESS", 0):
        assert_as_python(engine, program(start, [*some, "normal(0, 1)"]))
        with refused("INVALID_PROGRAM", "do not sum to 1"):
            engine.evaluate(f"{start}\ng.choice(2, p=[0.5, 0.6])")


STATES = """
s = np.random.SeedSequence([1, 2**70], spawn_key=(3,)); kids = s.spawn(2) + s.spawn(1); (np.random.default_rng(kids[2]).random(), s.generate_state(3, np.uint64), s.n_children_spawned, s.pool, kids[1].spawn_key[1], s.entropy[0])
g = np.random.default_rng(3); [h.random() for h in g.spawn(2)][1], g.bit_generator.spawn(1)[0].random_raw(), g.bit_generator.seed_seq.entropy
np.array([np.random.Generator(kind(7)).random(2) for kind in (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64)])
np.random.Philox(key=5, counter=[1, 2, 3, 4]).random_raw(2), np.random.PCG64(1).advance(10**30).random_raw(), np.random.MT19937(1).jumped(2).random_raw(), np.random.PCG64(1).jumped(5).random_raw()
b = np.random.Philox(1); g = np.random.Generator(b); g.integers(9); s = b.state; x = g.random(); g.bit_generator.state = s; x, g.random(), s["state"]["key"]
np.random.seed([1, 2]); np.random.randn(); s = np.random.get_state(); x = np.random.randn(2); np.random.set_state(s); x, np.random.randn(2), s[1], s[2], s[4]
r = np.random.RandomState(np.random.PCG64(4)); s = r.get_state(legacy=False); x = r.rand(); r.set_state(s); x, r.rand()
g = np.random.default_rng(1); deep, shallow = copy.deepcopy(g), copy.copy(g); g.random(), deep.random(), shallow.random(), np.random.default_rng(g) is g
r = random.Random(2.5); r.gauss(); twin = copy.copy(r); s = r.getstate(); x = r.gauss(); r.setstate(s); x, r.gauss(), twin.gauss(), s[1][3]
g = np.random.default_rng(1); items = [1, 2, 3, 4]; g.shuffle(items); g.shuffle(m); g.shuffle(m, axis=1); g.shuffle(a[1:]); g.permuted(c, out=c); np.array(items), m, a, c
random.seed(-4); np.random.seed(np.uint8(4)); items = list(range(9)); random.shuffle(items); np.random.shuffle(items); random.shuffle(m); np.array(items), m
np.random.seed(1); np.array([np.random.choice(["ab", "c"]) == "c" for _ in range(9)]), np.random.mtrand._rand.rand()
from numpy.random import Generator, RandomState, BitGenerator, default_rng; g = default_rng(0); np.array([isinstance(g, Generator), isinstance(g, RandomState), isinstance(g.bit_generator, BitGenerator), isinstance(np.int64(1), Generator), hasattr(g, "randint"), type(g).__name__ == "Generator"])
"""  # noqa: E501


@pytest.mark.parametrize("line", STATES.strip().split("\n"), ids=lambda line: line[:40])
def test_seeds_and_states(engine, line):
    assert_as_python(engine, line)


@pytest.mark.parametrize(
    "call",
    listed(
        """normal(0, -1); normal(0, np.append(a, -1)); normal(a, 1, 4); normal(size=-1); random(2.5)
        integers(3, 3); integers(300, dtype=np.uint8); choice(0); choice(a, 9, False)
        choice(a, p=a); choice(m, axis=2); normal(mu=1); uniform(0, np.inf)
        shuffle(3); shuffle((1, 2))
        multinomial(3, [0.9, 0.9, 0.1])"""
    ),
)
def test_an_error_is_numpys_and_draws_nothing_that_numpy_does_not(engine, call):
    kinds = "[isinstance(e, x) for x in (ValueError, TypeError, OverflowError)]"
    text = (
        f"g = np.random.default_rng(1)\ntry:\n    g.{call}\nexcept Exception as e:\n    k = {kinds}"
    )
    with mock.patch.multiple(drawing, PART=2, _QUICK_COUNT=0):
        assert_as_python(engine, f"{text}\nnp.array(k), g.random()")


def test_every_name_is_served():
    withheld = {"capsule", "cffi", "ctypes", "lock"}
    for name, kind in CLASSES.items():
        public = {each for each in dir(getattr(np.random, name)) if each[0] != "_"}
        assert public - withheld <= METHODS[kind].keys()
    assert {*np.random.__all__} <= NUMPY_MODULES["numpy.random"].keys()
    assert {*random.__all__} - standard_module("random").members.keys() == {"SystemRandom"}


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("random.random()", "INVALID_PROGRAM", "import random"),
        ("np.random.PCG64(1).ctypes", "INVALID_PROGRAM", "no 'ctypes'"),
        ("np.random.set_state(('MT19937', np.ones(624, int), 9999))", "INVALID_PROGRAM", "state"),
        ("np.random.set_state(('MT19937', np.zeros(624, int), 0))", "INVALID_PROGRAM", "state"),
        (
            "b = np.random.PCG64(); s = b.state; s['state']['inc'] = 0; b.state = s; 1",
            "INVALID_PROGRAM",
            "state",
        ),
        (
            "b = np.random.Philox(); s = b.state; s['buffer_pos'] = -9; b.state = s; 1",
            "INVALID_PROGRAM",
            "state",
        ),
        ("np.random.zipf(1e4)", "INVALID_PROGRAM", "never end"),
        ("np.random.geometric(1e-300)", "NUMERIC_OVERFLOW", "int64"),
        ("np.random.multivariate_normal([0, 0], [[1, 2], [2, 1]])", "NOT_POSITIVE_DEFINITE", "ign"),
        ("np.random.rand(10**9)", "LIMIT_EXCEEDED", ""),
        ("np.random.permutation(10**9)", "LIMIT_EXCEEDED", ""),
        ("np.random.choice(10**9, 2, replace=False)", "LIMIT_EXCEEDED", ""),
        ("np.random.multinomial(5, [0.5, 0.5], 10**9)", "LIMIT_EXCEEDED", ""),
        ("np.random.bytes(10**9)", "LIMIT_EXCEEDED", ""),
        ("np.random.SeedSequence(1, pool_size=10**6)", "LIMIT_EXCEEDED", ""),
        ("import random; random.getrandbits(10**9)", "LIMIT_EXCEEDED", ""),
        ("import random; random.sample(range(10**9), 10**8)", "LIMIT_EXCEEDED", ""),
        ("np.random.beta(0.5, 0.5, 10**7)", "DEADLINE_EXCEEDED", ""),
        ("np.random.MT19937(1).jumped(10**9)", "DEADLINE_EXCEEDED", ""),
        ("import random; random.vonmisesvariate(0, np.nan)", "DEADLINE_EXCEEDED", ""),
    ],
)
def test_what_could_hang_leak_or_mislead_is_refused(engine, text, code, words):
    with refused(code, words):
        run_within_limits(engine, text, INPUTS)
