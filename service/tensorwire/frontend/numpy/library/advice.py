"""What to write in place of names that people know from NumPy and its neighbours."""

_ADVICE = {
    "open input eval exec compile save savez loadtxt savetxt genfromtxt": (
        "A program cannot reach files or run other code; its data comes as inputs."
    ),
    "random": "Write np.random, or import random for Python's.",
    "scipy": "Import it first.",
    "torch jax tensorflow": "Write NumPy; softmax, sigmoid and top_k are built in.",
    "topk": "Use top_k(x, k).",
    "mat asmatrix bmat": "Use np.matrix, or np.array and the @ operator.",
    "ma": "Use a boolean mask with where=, or NaN with nanmean and its kin.",
    "frompyfunc": "Use np.vectorize.",
    "longdouble float128": "The widest float here is float64.",
    "in1d": "NumPy has removed it; use isin.",
    "trapz": "NumPy has removed it; use trapezoid.",
    "expit": "Use sigmoid.",
    "relu": "Use maximum(x, 0).",
    "NaN Inf NAN Infinity infty": "Write nan or inf.",
    "true false null": "Write True, False or None.",
    "float_": "Write float64.",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def advice_for(name: str) -> str:
    """A sentence, led by a space; empty if there is none."""
    return f" {_BY_NAME[name]}" if name in _BY_NAME else ""
