"""Calls of every method of the generators, and a comparison with Python that is exact."""

import numpy as np

from tests.frontend.loops.speeds import at_both_speeds, in_python
from tests.frontend.speeds import eagerly

IMPORTS = "import copy, math, random\nimport numpy as np\n"
INPUTS = {
    "a": np.linspace(0.5, 3, 6),
    "m": np.arange(12.0).reshape(4, 3),
    "p": np.array([0.1, 0, 0.4, 0.2, 0.2, 0.1]),
    "c": np.array([3, 1, 4, 1, 5, 9]),
}
# Each takes a size after these.
ELEMENTWISE = """beta(0.5, 0.7); beta(2, 0.7); beta(0.01, 0.02); binomial(20, 0.3); binomial(9, 0.8)
    binomial(900, 0.4); binomial(0, 0.5); chisquare(3); exponential(2.5); f(3, 5); gamma(0.4, 2)
    gamma(1, 2); gamma(7.5, 0.5); geometric(0.2); geometric(0.6); gumbel(1, 2)
    hypergeometric(30, 20, 15); laplace(1, 2); logistic(1, 2); lognormal(1, 0.5); logseries(0.6)
    negative_binomial(4, 0.3); noncentral_chisquare(3, 2); noncentral_f(3, 5, 2); normal(1, 2)
    normal(1, 0); normal(900, np.float32(0.1)); pareto(3); poisson(3.5); poisson(80); power(2)
    random(); rayleigh(2); standard_cauchy(); standard_exponential()
    standard_gamma(2.5); standard_normal()
    standard_t(4); triangular(-1, 0.5, 2); uniform(-1, 2); uniform(1, 1); vonmises(0.5, 4)
    wald(1, 2); weibull(1.5); zipf(2.5)"""
SHARED = """normal(a, 2); normal(scale=[0.25, 2]); normal(a[:3], a[:4, None]); normal(a, a, (2, 6))
    uniform(0, a[:1], 3); binomial(c, p); poisson(c); normal(size=(2, 0)); choice(7); choice(a)
    choice([-1, 1]); choice(c, 4); choice(6, (2, 2)); choice(a, p=p); choice(6, 9, p=p)
    choice(3, p=[0.2, 0.3, 0.5]); choice(a, 3, replace=False); choice(6, 3, False, p)
    choice(range(3, 9)); permutation(5); permutation(a); permutation(m); permutation([1, 2, 3])
    dirichlet(a); dirichlet([0.01, 0.02], 2); multinomial(9, p); multinomial(9, p, (2, 2))
    multivariate_normal(a[:2], [[2, 1], [1, 2]]); multivariate_normal([0, 1], np.eye(2), 3)"""
GENERATOR = """integers(10); integers(-5, 5, 4); integers(2**40); integers(0, 2**32); integers(1)
    integers(c, 20); integers(3, endpoint=True); integers(200, size=9, dtype=np.uint8)
    integers(9, dtype=np.int16); integers(2, size=5, dtype=bool); integers(9, dtype=int)
    integers(2**62, size=3, dtype=np.uint64); random(5, np.float32); random(dtype=np.float32)
    standard_normal(5, dtype=np.float32); standard_exponential(4, method="inv")
    standard_gamma(2, 5, np.float32); choice(99, 3, False, shuffle=False)"""
LEGACY = """randint(10); randint(-5, 5, 4); randint(2**40); randint(1); randint(c, 20)
    randint(200, size=9, dtype=np.uint8); randint(9, dtype=np.int64); rand(); rand(2, 3); randn()
    randn(3); random_sample(); random_sample((2, 2))"""
PYTHON = """random(); uniform(1, 3); uniform(a[0], 2.5); randint(1, 6); randint(0, 2**40)
    randint(4, 4); randrange(10); randrange(-3, 8); randrange(0, 50, 7); randrange(2**32 - 1)
    getrandbits(1); getrandbits(32); getrandbits(45); choice([3, 1, 4]); choice(a)
    choice(range(5, 50, 5))
    sample(range(10), 3); sample(range(22), 5); sample([2, 7, 1, 8], 2); gauss(); gauss(1, 2)
    gauss(mu=a[1], sigma=2); normalvariate(1, 2); lognormvariate(0, 0.5); expovariate(2)
    triangular(0, 4, 1); triangular(); betavariate(2, 3); gammavariate(0.5, 2); paretovariate(3)
    vonmisesvariate(1, 4); weibullvariate(1, 2)"""


def listed(*texts):
    return [call.strip() for text in texts for call in text.replace("\n", ";").split(";")]


def with_sizes(*sizes):
    return [
        f"{call[:-1]}{', ' * (call[-2] != '(')}size={size})"
        for call in listed(ELEMENTWISE)
        for size in sizes
    ]


def assert_as_python(engine, text, inputs=INPUTS, **options):
    text = IMPORTS + text
    expected = in_python(text, inputs)
    assert expected is not None, text
    results = engine.evaluate(text, inputs, **options).values()
    for number, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(ours, theirs, f"result {number} of {text}", strict=True)


def at_native_speed(engine, text, after_rounds=0, restarts=0):
    with eagerly(engine):
        outcome = at_both_speeds(engine, IMPORTS + text, INPUTS, after_rounds)
    assert (outcome.refusals, outcome.restarts) == ((), restarts)
    assert outcome.native_runs
    return outcome


def assert_exact(outcome, text):
    assert outcome.arrays, outcome.seen
    for ours, theirs in zip(outcome.arrays, in_python(IMPORTS + text, INPUTS), strict=True):
        np.testing.assert_array_equal(ours, theirs, text, strict=True)
