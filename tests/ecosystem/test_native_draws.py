"""Every method of the generators in a native loop. It takes too long to compile for `make test`."""

import pytest

from tests.frontend.random import calls
from tests.frontend.random.calls import assert_exact, at_native_speed, listed

_USUAL = listed(calls.ELEMENTWISE, calls.SHARED, "normal(0, 1, 3); poisson(2, (2, 2))")
_OWNERS = {
    "g = np.random.default_rng(5)": _USUAL + listed(calls.GENERATOR),
    "g = np.random; g.seed(5)": _USUAL + listed(calls.LEGACY),
    "g = random.Random(5)": listed(calls.PYTHON),
}
_CALLS_A_LOOP = 8
_CASES = [
    pytest.param(start, some[first : first + _CALLS_A_LOOP], id=f"{start} {first}")
    for start, some in _OWNERS.items()
    for first in range(0, len(some), _CALLS_A_LOOP)
]


@pytest.mark.parametrize(("start", "some"), _CASES)
def test_each_method_in_a_loop(engine, start, some):
    names = ", ".join(f"r{number}" for number in range(len(some)))
    body = "".join(f"    r{number} = g.{call}\n" for number, call in enumerate(some))
    plain = f"np.array(list(map(lambda x: type(x) in (int, float), ({names},))))"
    arrays = ", ".join(f"np.asarray({name})" for name in names.split(", "))
    text = f"{start}\nfor i in range(12):\n{body}{arrays}, {plain}, g.random()"
    assert_exact(at_native_speed(engine, text), text)
