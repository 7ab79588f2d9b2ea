"""Samplers, as Python that is written out in place like a program's own functions.

Each takes the generator, `g`, and gives the very number that the method of its name gives. An
`assert` at its top says which parameters it serves. A name that starts with `random_` is a function
of NumPy's C library. No seed's stream may ever change, so neither may the order of any arithmetic.
"""

# Helpers, and the distributions that `Generator` and `RandomState` draw alike.
NUMPY = """
def is_real(x):
    return -1e150 < x < 1e150

def is_positive(x):
    return 1e-150 < x < 1e150

def is_scale(x):
    return 0 < x < 1e150 or (x == 0 and copysign(1.0, x) > 0)

def is_span(low, high):
    return -2**62 < low < high < 2**62

def random(g):
    return random_standard_uniform(g)

def uniform(g, low, high):
    assert is_real(low) and is_real(high) and low < high
    return random_uniform(g, low, high - low)

def laplace(g, loc, scale):
    assert is_real(loc) and is_scale(scale)
    return random_laplace(g, loc, scale)

def gumbel(g, loc, scale):
    assert is_real(loc) and is_scale(scale)
    return random_gumbel(g, loc, scale)

def logistic(g, loc, scale):
    assert is_real(loc) and is_scale(scale)
    return random_logistic(g, loc, scale)

def triangular(g, left, mode, right):
    assert is_real(left) and is_real(right) and left <= mode <= right and left < right
    return random_triangular(g, left, mode, right)

def poisson(g, lam):
    assert is_scale(lam) and lam < 1e15
    return random_poisson(g, lam)

def shuffle(g, x):
    for last in range(len(x) - 1, 0, -1):
        other = random_interval(g, last)
        x[last], x[other] = x[other], x[last]

def are_chances(p, count):
    total = 0.0
    for each in p:
        if not each >= 0:
            return False
        total += each
    return len(p) == count and abs(total - 1) < 1e-9

def weighted_position(g, count, p):
    assert are_chances(p, count)
    total = 0.0
    for each in p:
        total += each
    u, so_far = random(g), 0.0
    for position in range(count - 1):
        so_far += p[position]
        if so_far / total > u:
            return position
    return count - 1
"""

_CALLS_OF_C = {
    "beta(a, b)": "is_positive(a) and is_positive(b)",
    "chisquare(df)": "is_positive(df)",
    "exponential(scale)": "is_scale(scale)",
    "f(dfnum, dfden)": "is_positive(dfnum) and is_positive(dfden)",
    "gamma(shape, scale)": "is_scale(shape) and is_scale(scale)",
    "geometric(p)": "1e-12 < p <= 1",
    "lognormal(mean, sigma)": "is_real(mean) and is_scale(sigma)",
    "normal(loc, scale)": "is_real(loc) and is_scale(scale)",
    "pareto(a)": "is_positive(a)",
    "power(a)": "is_positive(a)",
    "rayleigh(scale)": "is_scale(scale)",
    "standard_cauchy()": "True",
    "standard_exponential()": "True",
    "standard_gamma(shape)": "is_scale(shape)",
    "standard_normal()": "True",
    "standard_t(df)": "is_positive(df)",
    "vonmises(mu, kappa)": "is_real(mu) and is_scale(kappa)",
    "wald(mean, scale)": "is_positive(mean) and is_positive(scale)",
    "weibull(a)": "is_positive(a)",
}
GENERATOR = """
def integers(g, low, high):
    assert is_span(low, high)
    return random_bounded_uint64(g, low, high - low - 1, 0, 0)

def binomial(g, n, p):
    assert 0 <= n < 2**53 and is_scale(p) and p <= 1
    return random_binomial(g, p, n)
""" + "".join(
    f"def {call}:\n    assert {test}\n    return random_{call}\n"
    for spelling, test in _CALLS_OF_C.items()
    for call in [spelling.replace("(", "(g, ")]
)

LEGACY = """
def randint(g, low, high):
    assert is_span(low, high)
    return low + random_interval(g, high - low - 1)

def random_sample(g):
    return random(g)

def standard_exponential(g):
    return -log(1.0 - random(g))

def exponential(g, scale):
    assert is_scale(scale)
    return scale * standard_exponential(g)
"""

# NumPy exports none of these. A C compiler that fuses products with sums gives them other bits.
LEGACY_UNFUSED = """
def standard_normal(g):
    spare = swap_spare(g, nan)
    if spare == spare:
        return spare
    while True:
        x = 2.0 * random(g) - 1.0
        y = 2.0 * random(g) - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            factor = sqrt(-2.0 * log(square) / square)
            swap_spare(g, factor * x)
            return factor * y

def normal(g, loc, scale):
    assert is_real(loc) and is_scale(scale)
    return loc + scale * standard_normal(g)

def lognormal(g, mean, sigma):
    assert is_real(mean) and is_scale(sigma)
    return exp(normal(g, mean, sigma))

def small_gamma(g, shape):
    while True:
        u = random(g)
        room = standard_exponential(g)
        if u > 1.0 - shape:
            extra = -log((1 - u) / shape)
            u, room = 1.0 - shape + shape * extra, room + extra
        x = pow(u, 1.0 / shape)
        if x <= room:
            return x

def large_gamma(g, shape):
    middle = shape - 1.0 / 3.0
    slope = 1.0 / sqrt(9 * middle)
    while True:
        z = standard_normal(g)
        root = 1.0 + slope * z
        if root > 0.0:
            cube, u = root * root * root, random(g)
            if u < 1.0 - 0.0331 * (z * z) * (z * z):
                return middle * cube
            if log(u) < 0.5 * z * z + middle * (1.0 - cube + log(cube)):
                return middle * cube

def standard_gamma(g, shape):
    assert is_positive(shape)
    if shape == 1.0:
        return standard_exponential(g)
    return small_gamma(g, shape) if shape < 1.0 else large_gamma(g, shape)

def gamma(g, shape, scale):
    assert is_positive(shape) and is_scale(scale)
    return scale * standard_gamma(g, shape)

def chisquare(g, df):
    assert is_positive(df)
    return 2.0 * standard_gamma(g, df / 2.0)

def standard_t(g, df):
    assert is_positive(df)
    return sqrt(df / 2) * standard_normal(g) / sqrt(standard_gamma(g, df / 2))

def beta(g, a, b):
    assert is_positive(a) and is_positive(b) and a > 0.1 and b > 0.1
    if a > 1.0 or b > 1.0:
        x = standard_gamma(g, a)
        return x / (x + standard_gamma(g, b))
    while True:
        x = pow(random(g), 1.0 / a)
        total = x + pow(random(g), 1.0 / b)
        if total <= 1.0:
            return x / total

def few_successes(g, n, p):
    q, mean = 1.0 - p, n * p
    none, most = exp(n * log(q)), min(n, int(mean + 10.0 * sqrt(mean * q + 1)))
    while True:
        count, chance, u = 0, none, random(g)
        while u > chance and count < most:
            count += 1
            u -= chance
            chance = (n - count + 1) * p * chance / (count * q)
        if not u > chance:
            return count

def binomial(g, n, p):
    assert 0 <= n < 2**53 and is_scale(p) and p <= 1 and n * min(p, 1.0 - p) <= 30.0
    return few_successes(g, n, p) if p <= 0.5 else n - few_successes(g, n, 1.0 - p)
"""

# Here numbers and `math` are Python's, with its errors.
PYTHON = """
def random(g):
    return random_standard_uniform(g)

def getrandbits(g, k):
    assert 0 < k <= 32
    return random_interval(g, 0xFFFFFFFF) >> (32 - k)

def below(g, n):
    bits = int(log2(n)) + 1
    while True:
        candidate = getrandbits(g, bits)
        if candidate < n:
            return candidate

def randrange(g, start, stop):
    assert -2**61 < start < stop < start + 2**32
    return start + below(g, stop - start)

def randint(g, a, b):
    assert -2**61 < a <= b < a + 2**32 - 1
    return a + below(g, b - a + 1)

def shuffle(g, x):
    for last in range(len(x) - 1, 0, -1):
        other = below(g, last + 1)
        x[last], x[other] = x[other], x[last]

def few_positions(g, n, k):
    if n <= 21:
        pool, picked = list(range(n)), []
        for left in range(n, n - k, -1):
            position = below(g, left)
            picked.append(pool[position])
            pool[position] = pool[left - 1]
        return picked
    picked = []
    while len(picked) < k:
        position = below(g, n)
        if not any(each == position for each in picked):
            picked.append(position)
    return picked

def uniform(g, a, b):
    return a + (b - a) * random(g)

def expovariate(g, lambd):
    assert lambd != 0
    return -log(1.0 - random(g)) / lambd

def gauss(g, mu, sigma):
    z = swap_spare(g, nan)
    if z != z:
        angle = random(g) * tau
        radius = sqrt(-2.0 * log(1.0 - random(g)))
        z = cos(angle) * radius
        swap_spare(g, sin(angle) * radius)
    return mu + z * sigma

def normalvariate(g, mu, sigma):
    while True:
        offset = random(g) - 0.5
        u = 1.0 - random(g)
        z = 1.7155277699214135 * offset / u
        if z * z / 4.0 <= -log(u):
            return mu + z * sigma

def lognormvariate(g, mu, sigma):
    return exp(normalvariate(g, mu, sigma))
"""
