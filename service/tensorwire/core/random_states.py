"""The states of NumPy's generators: checked before they are set, and as JSON for a helper process.

NumPy trusts a state. A wrong position reads outside it, and some states give one number for ever,
on which a sampler that rejects would never end.
"""

import itertools
import math
import sys
import traceback
from typing import Any

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence

BIT_GENERATORS: dict[str, Any] = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
_TWISTER_WORDS, _PHILOX_WORDS = 624, 4
_MOST_SPAWNED_BY_A_CALL = 1 << 16


def nth_seed(seed: int, number: int) -> int:
    """The first is the seed itself. `SeedSequence` makes unrelated streams of them."""
    return seed + (number << 128)


def bits_of(real: Any) -> Any:
    return real if isinstance(real, BitGenerator) else real._bit_generator


def state_of(real: Any) -> dict[str, Any]:
    is_legacy = isinstance(real, RandomState)
    state: dict[str, Any] = real.get_state(legacy=False) if is_legacy else bits_of(real).state
    return state


def _is_sound(state: dict[str, Any]) -> bool:
    core = state["state"]
    if "pos" in core:
        # Only the top bit of the first word counts.
        is_stuck = not (core["key"][0] >> 31 or core["key"][1:].any())
        return 0 <= core["pos"] <= _TWISTER_WORDS and not is_stuck
    return bool(core.get("inc", 1) % 2 and 0 <= state.get("buffer_pos", 0) <= _PHILOX_WORDS)


def _assign(real: Any, state: Any) -> None:
    if isinstance(real, RandomState):
        real.set_state(state)
    else:
        bits_of(real).state = state


def set_state(real: Any, state: Any) -> None:
    """Of a `RandomState`, a `Generator` or a bit generator. If it raises, nothing has changed."""
    before = state_of(real)
    try:
        _assign(real, state)
        after = state_of(real)
        if not (_is_sound(after) and math.isfinite(after.get("gauss", 0))):
            raise ValueError("no generator can be in this state")
    except Exception:
        _assign(real, before)
        raise


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_json(each) for name, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def describe(real: Any) -> dict[str, Any]:
    """A `SeedSequence`, or anything that `set_state` takes."""
    if isinstance(real, SeedSequence):
        return {"kind": "SeedSequence", "seeds": _as_json(real.state)}
    seeds = bits_of(real).seed_seq
    return {
        "kind": type(real).__name__,
        "state": _as_json(state_of(real)),
        "seeds": seeds and _as_json(seeds.state),
    }


def rebuild(description: dict[str, Any]) -> Any:
    kind, seeds = description["kind"], SeedSequence(**(description["seeds"] or {"entropy": 0}))
    if kind == "SeedSequence":
        return seeds
    real = BIT_GENERATORS[description["state"]["bit_generator"]](seeds)
    if not description["seeds"] and hasattr(real, "_legacy_seeding"):
        # After this it cannot spawn, as the original cannot.
        real._legacy_seeding(0)
    if kind not in BIT_GENERATORS:
        real = {"Generator": Generator, "RandomState": RandomState}[kind](real)
    set_state(real, description["state"])
    return real


def advance(real: Any, description: dict[str, Any]) -> None:
    """Bring it to where the one that was rebuilt from it has got."""
    seeds: Any = real
    if not isinstance(real, SeedSequence):
        set_state(real, description["state"])
        seeds = bits_of(real).seed_seq
    if seeds and description["seeds"]:
        spawned = description["seeds"]["n_children_spawned"] - seeds.n_children_spawned
        if not 0 <= spawned <= _MOST_SPAWNED_BY_A_CALL:
            raise ValueError("a library call spawned too many generators")
        seeds.spawn(spawned)


def _is_importing() -> bool:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(name.startswith("<frozen importlib") for name in files)


def install_global(description: dict[str, Any], seed: int) -> None:
    """In a helper process: `np.random` takes this state, and what has no seed follows `seed`."""
    numbers = itertools.count()
    # Set apart from the seeds that the program itself gets after this one.
    first = int.from_bytes(SeedSequence(seed, spawn_key=(2**32 - 1,)).generate_state(4).tobytes())

    def entropy(bits: int) -> int:
        # Only the first helper to need a module imports it, and importing may make generators.
        return first if _is_importing() else nth_seed(first, next(numbers))

    np.random.bit_generator.randbits = entropy  # type: ignore[attr-defined]
    np.random.set_bit_generator(bits_of(rebuild(description)))  # type: ignore[attr-defined]
    np.random.set_state(description["state"])
