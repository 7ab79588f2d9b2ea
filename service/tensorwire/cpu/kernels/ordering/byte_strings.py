"""Sorts rows of bytes as strings, in one call of NumPy's."""

from tensorwire.core.arrays import Array


def order_as_strings(rows: Array) -> tuple[Array]:
    """The stable order of a C-contiguous matrix's rows, compared a byte at a time."""
    return (rows.view(f"S{rows[0].nbytes}")[:, 0].argsort(stable=True),)
