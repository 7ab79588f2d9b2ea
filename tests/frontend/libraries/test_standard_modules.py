"""Python's own modules that a helper process serves."""

import decimal

import pytest

from tests.frontend.python.hosts import in_python
from tests.server import Server
from tests.support import assert_problem, refused

IMPORTS = """import decimal, json, math, re, statistics as st, textwrap
from decimal import Decimal as D
from fractions import Fraction as F
"""
LINES = r"""
print(sum(F(1, n) for n in range(1, 9)), sum([F(1, 2), 1]), F("0.25") ** -2, F(0.5) + 0.25, -F(3, 6))
print({F(1, 2): 1}[F(2, 4)], {1: "a"}[F(1)], len({F(1, 2), 0.5, F(2, 4), D("0.5")}), F(1, 2) in [0.5])
print(math.floor(F(10**30 + 1, 3)), math.ceil(D("-2.5")), round(F(5, 2)), int(F(-7, 2)), math.sqrt(F(4)))
print(sorted([F(2, 3), F(1, 2), 1]), max(F(n, n + 1) for n in range(4)), min(F(1, 3), 0.4), abs(F(-1, 2)))
f = F(math.pi).limit_denominator(999); print(f.numerator, f"{f}", repr(f), divmod(f, 1), isinstance(f, F), bool(F(0)))
print(math.prod(F(n, n + 1) for n in range(1, 5)), any(F(n) for n in range(2)), all(F(n) for n in range(2)))
decimal.getcontext().prec = 40; print(D(2).sqrt(), D(1) / 7, f"{D('2.675'):.2f}", "%.1f" % D(2))
print(D(1) / 3, D("2.5").quantize(D(1), rounding=decimal.ROUND_HALF_UP), D("1.50").as_tuple().digits)
with decimal.localcontext() as c: c.prec = 3; print(D(1) / 3)
try: D("x")\nexcept decimal.InvalidOperation: print("bad")
try: F(1, 0)\nexcept ZeroDivisionError: print("zero")
try: st.mean([])\nexcept st.StatisticsError as e: print(e)
try: re.compile("(")\nexcept re.error: print("open")
print(st.mean([1, 2, 4]), st.mean(x * x for x in range(4)), st.stdev([1.5, 2, 9]), st.mode("aab"), st.median([F(1), F(2)]))
n = st.NormalDist(1, 2); print(n.cdf(0), (n * 2).stdev, n.samples(1, seed=1), st.linear_regression([1, 2], [2, 5]).slope)
m = re.match(r"(?P<a>\d+)-(x)?", "12-"); print(m["a"], m.groups(), m.span(), m.groupdict(), bool(m), re.match("a", "b"))
print(re.sub(r"\d", lambda m: str(int(m[0]) * 2), "a1b7"), re.findall("a.", "Ab\na\n", re.I | re.S), re.split(",", "a,b"))
p = re.compile("[A-Z][a-z]?"); print([(m.start(), m.group()) for m in p.finditer("NaCl")], p.pattern, isinstance(p, re.Pattern))
print(json.dumps({"a": [1, 2.5, None]}, sort_keys=True), json.loads('{"b": [true]}'), textwrap.dedent("  a"))
"""  # noqa: E501


@pytest.mark.parametrize("line", LINES.strip().split("\n"), ids=lambda line: line[:40])
def test_it_prints_what_python_prints(engine, line):
    text = IMPORTS + line.replace("\\nexcept", "\nexcept")
    with refused("PROGRAM_RAISED") as caught:
        engine.evaluate(f"{text}\nraise SystemError")
    with decimal.localcontext():
        assert caught.value.messages == in_python(text).splitlines()


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("int(D('1e50000'))", "LIMIT_EXCEEDED"),
        ("st.NormalDist().samples(2)", "INVALID_PROGRAM"),
        ("json.load", "INVALID_PROGRAM"),
        ("re.Scanner", "INVALID_PROGRAM"),
        ("F(1).__class__.__module__", "INVALID_PROGRAM"),
    ],
)
def test_what_is_out_of_bounds_is_refused(engine, text, code):
    with refused(code):
        engine.evaluate(IMPORTS + text)


def test_a_pattern_that_backtracks_for_ever_ends_at_the_deadline():
    body = {"program": "import re\nbool(re.fullmatch('(a+)+b', 'a' * 99))"}
    with Server(deadline_s=1) as server:
        assert_problem(server.http.post("/v1/evaluate", json=body), 504, "DEADLINE_EXCEEDED")
