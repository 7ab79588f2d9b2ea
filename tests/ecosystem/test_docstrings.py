"""Each example in NumPy's and SciPy's docstrings agrees with Python, or is refused.

A fixed half of SciPy's are run, for time. For all of them, set ALL_DOCSTRINGS=1.
"""

import os
import zlib

import pytest

from tensorwire.engine import Engine
from tests.ecosystem.docstrings import AGREES, DIFFERS, docstrings, sweep

# The share of docstrings that must agree. It only ever rises.
FLOORS = {"numpy": 0.834, "scipy": 0.977}
# These show what docs/programs.md lists among the differences.
KNOWN_DIFFERENCES = {
    "numpy.ldexp": "a float function of small integers",
    "numpy.linalg.eig": "always complex",
    "numpy.linalg.eigvals": "always complex",
    "numpy.linalg.svd": "the signs",
    "numpy.unique_values": "sorted",
    "scipy.interpolate.AAA": "the last bits of complex arithmetic, which place its spurious poles",
    "scipy.optimize.curve_fit": "the last bits of exp, which decide a redundant model's parameters",
    "scipy.stats.Covariance.from_eigendecomposition": "the signs in eigh",
}
# Each takes Python itself a good part of a second, or more.
_SLOW_IN_SCIPY = {
    "integrate": "nquad tplquad",
    "linalg": "clarkson_woodruff_transform matmul_toeplitz",
    "optimize": "basinhopping dual_annealing least_squares shgo",
    "signal": "place_poles windows.dpss",
    "sparse.linalg": "lobpcg svds",
    "stats": """
        anderson_ksamp argus bootstrap chatterjeexi chi2_contingency differential_entropy
        gausshyper goodness_of_fit kappa4 kstat make_distribution multiscale_graphcorr
        permutation_test power quantile_test recipinvgauss rel_breitwigner
        sampling.NumericalInversePolynomial sobol_indices spearmanr studentized_range
    """,
}
SLOW = {f"scipy.{home}.{name}" for home, each in _SLOW_IN_SCIPY.items() for name in each.split()}
SLOW |= {"numpy.einsum", "numpy.linalg.multi_dot", "numpy.shares_memory"}


@pytest.mark.parametrize("library", FLOORS)
def test_the_examples_agree_or_are_refused(library):
    is_halved = library == "scipy" and not os.environ.get("ALL_DOCSTRINGS")
    other_half = {
        name for name in docstrings(library) if is_halved and zlib.crc32(name.encode()) % 2
    }
    with Engine(threads=1) as engine:
        verdicts = list(sweep(engine, library, SLOW | other_half))
    differing = [each for each in verdicts if each.outcome == DIFFERS]
    assert [each for each in differing if each.name not in KNOWN_DIFFERENCES] == []
    share = sum(each.outcome == AGREES for each in verdicts) / len(verdicts)
    print(f"{share:.2%} of {len(verdicts)} agree.")
    assert share >= FLOORS[library]
