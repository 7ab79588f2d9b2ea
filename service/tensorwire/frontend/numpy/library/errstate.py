"""`np.errstate` and `np.seterr`. No warning is ever given, so only two modes change anything."""

from collections.abc import Mapping
from typing import Any

from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.frontend.numpy.objects import Namespace
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session

family = Family("Floating-point errors")
_DEFAULTS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


def _modes(everything: str | None, **given: str | None) -> dict[str, str]:
    if not {everything, *given.values()} <= {None, "ignore", "warn", "raise"}:
        raise invalid_program("A mode must be 'ignore', 'warn' or 'raise'.")
    # Only an `over` that is spelt out lets unsigned integers wrap.
    rest = "warn" if everything == "ignore" else everything
    return {kind: mode for kind in _DEFAULTS if (mode := given[kind] or rest)}


def _set_modes(modes: Mapping[str, str]) -> None:
    session().set_error_modes({kind: mode for kind, mode in modes.items() if mode != "warn"})


class ErrorState(Namespace):
    def __init__(self, modes: Mapping[str, str]) -> None:
        super().__init__("errstate", {})
        self._modes = modes
        self._before: Mapping[str, str] = {}

    def __enter__(self) -> None:
        self._before = session().error_modes
        _set_modes({**self._before, **self._modes})

    def __exit__(self, *_: Any) -> None:
        _set_modes(self._before)


@family.add("errstate")
def errstate(
    *,
    all: str | None = None,
    divide: str | None = None,
    over: str | None = None,
    under: str | None = None,
    invalid: str | None = None,
    call: Any = None,
) -> ErrorState:
    """`call` is never called, since no mode may be 'call' or 'log'."""
    return ErrorState(_modes(all, divide=divide, over=over, under=under, invalid=invalid))


@family.add("geterr")
def geterr() -> dict[str, str]:
    return _DEFAULTS | dict(session().error_modes)


@family.add("seterr")
def seterr(
    all: str | None = None,
    divide: str | None = None,
    over: str | None = None,
    under: str | None = None,
    invalid: str | None = None,
) -> dict[str, str]:
    before = geterr()
    modes = _modes(all, divide=divide, over=over, under=under, invalid=invalid)
    _set_modes({**session().error_modes, **modes})
    return before
