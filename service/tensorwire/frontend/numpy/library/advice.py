"""What to write in place of names that people know from NumPy and its neighbours."""

_ADVICE = {
    "open input eval exec compile save savez loadtxt savetxt genfromtxt": (
        "A program cannot reach files or run other code; its data comes as inputs."
    ),
    "random": "Write np.random, or import random for Python's.",
    "scipy": "softmax, logsumexp, sigmoid, erf and cdist are built in: call them by name.",
    "torch jax tensorflow": "Write NumPy; softmax, sigmoid and top_k are built in.",
    "argpartition partition topk": "Use top_k(x, k), or sort.",
    "at reduceat": "Add segment_sum(values, ids, num_segments) to the tensor, or use bincount.",
    "reduce": "Use the reduction itself, such as sum or max.",
    "accumulate": "Only maximum and minimum have it. Use cumsum or cumprod, or a loop.",
    "apply_along_axis vectorize": "Work on whole tensors, or use a list comprehension.",
    "view tobytes frombuffer": "Bytes cannot be reinterpreted; use astype or reshape.",
    "matrix mat": "Use np.array and the @ operator.",
    "delete": "Index with a mask or with slices.",
    "insert": "Use concatenate.",
    "put putmask place copyto": "Assign to x[index].",
    "select choose piecewise": "Use np.where.",
    "digitize": "Use searchsorted(bins, x, side='right').",
    "mgrid ogrid indices": "Use meshgrid(..., indexing='ij') on aranges.",
    "nanargmax nanargmin": "Replace NaN first, with np.where(np.isnan(x), ..., x).",
    "nanstd nanvar": "Use nanmean of the squared differences from nanmean.",
    "nanmedian nanquantile nanpercentile": "Leave NaN out first, with x[~np.isnan(x)].",
    "geomspace": "Use logspace.",
    "flat": "Use x.ravel(), or np.fill_diagonal.",
    "s_": "Use slice(start, stop).",
    "diag_indices": "Index with np.arange(n) twice, or use np.fill_diagonal.",
    "multi_dot": "Use the @ operator.",
    "cond": "Divide the largest of svdvals(x) by the least.",
    "gradient trapezoid": "Use diff, or slices such as x[2:] - x[:-2].",
    "polyval vander": "Use the powers x[:, None] ** np.arange(n).",
    "lexsort": "Apply argsort to each key in turn; it keeps ties in order.",
    "rot90": "Use flip and swapaxes.",
    "block": "Use hstack and vstack.",
    "union1d intersect1d setdiff1d in1d": "Use unique and isin.",
    "polyfit": "Use np.linalg.lstsq on the powers of x.",
    "convolve correlate": "Multiply sliding_window_view(x, n) by the weights, or use rfft.",
    "expit": "Use sigmoid.",
    "relu": "Use maximum(x, 0).",
    "NaN Inf NAN Infinity infty": "Write nan or inf.",
    "true false null": "Write True, False or None.",
    "float_": "Write float64.",
    "from_dlpack to_device device": "There are no devices here; remove it.",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def advice_for(name: str) -> str:
    """A sentence, led by a space; empty if there is none."""
    return f" {_BY_NAME[name]}" if name in _BY_NAME else ""
