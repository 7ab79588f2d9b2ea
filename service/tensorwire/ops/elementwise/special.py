"""The functions of `scipy.special` that are computed in process, by SciPy's own code."""

from collections.abc import Sequence

from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Fusable, Input
from tensorwire.ops.shape_rules import broadcast

# Each takes a bounded time on any number, since nothing can interrupt it.
_OF_ONE = """cosm1 dawsn ellipe ellipk entr erf erfc erfcinv erfcx erfi erfinv exp1 exp10 expi expit
    expm1 exprel gamma gammaln gammasgn i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e log1p log_expit log_ndtr
    loggamma logit ndtr ndtri psi rgamma spence y0 y1"""
_OF_TWO = """beta betaln binom boxcox boxcox1p gammainc gammaincc huber inv_boxcox inv_boxcox1p
    kl_div pseudo_huber rel_entr xlog1py xlogy"""
# By name, the number of operands.
FUNCTIONS = dict.fromkeys(_OF_ONE.split(), 1) | dict.fromkeys(_OF_TWO.split(), 2)
ALIASES = {"digamma": "psi"}
# SciPy computes these in float32 itself, and the next in float64 with one rounding.
IN_FLOAT32 = ("expit", "log_expit", "logit")
_ROUNDED_ONCE = ("erf", "erfc", "gammaln", "ndtr", "ndtri")


def loop_dtype(function: str, dtypes: Sequence[DType]) -> DType | None:
    """The one in which SciPy works on such operands. None leaves the call to SciPy's ufunc."""
    if len(dtypes) != FUNCTIONS[function]:
        return None
    if all(each == FLOAT64 or (each.kind in "iu" and each.itemsize >= 4) for each in dtypes):
        return FLOAT64
    return FLOAT32 if dtypes[0] == FLOAT32 and function in IN_FLOAT32 + _ROUNDED_ONCE else None


class Special(Fusable):
    """It has no route."""

    inputs = (Input("tensors", "The operands.", (FLOAT32, FLOAT64), strided=True),)

    function: str

    def infer(self, a: TensorSpec, b: TensorSpec | None = None) -> TensorSpec:
        shape = a.shape if b is None else broadcast(self.function, a.shape, b.shape)
        return TensorSpec(a.dtype, shape)
