"""`mgrid` and `ogrid` have NumPy's dtypes, bits and errors."""

import pytest

from tests.frontend.loops.speeds import in_python, interpreted

_SLICES = """
    3:1 3:3 3:2.5 1:3:-1 5:0:-2 :-2 1:2:0 0:np.inf 0.1:1:0.1 1:0:-0.3 1e16:1e16+8:1.5 2**62:2**62+3
    0:1:50j 1:0:7j 2:1:1j 0:1:0j 0:1:-3j 0:1:3+4j 0:1:np.complex64(3j) np.float32(0):1:0.25
    np.float32(0):1:4j np.int32(1):np.int32(4) np.uint8(3):9:2 True:3
    -10**308:10**308 0:1:complex(0,np.inf) 0:1:1e-320
"""


def _seen(arrays):
    return arrays and [(each.dtype, each.shape, each.tobytes()) for each in arrays]


@pytest.mark.parametrize("form", ["np.mgrid[{}]", "np.mgrid[{}, :2]", "(*np.ogrid[:2, {}],)"])
def test_a_grid_is_numpys(engine, form):
    for span in _SLICES.split():
        text = f"import numpy as np\n{form.format(span)}"
        assert _seen(interpreted(engine, text, {}).arrays) == _seen(in_python(text, {})), text
