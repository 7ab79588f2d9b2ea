"""The ways in which a run fails. A missed target is not one of them."""


class BenchmarkError(Exception):
    """The run cannot give figures that could be trusted."""


class WrongResultError(BenchmarkError):
    """A result differs from the reference."""
