"""API keys, and the file that lists them: on each line a key, and then what it may do."""

import re
from typing import NamedTuple

from pydantic import SecretStr

from tensorwire.request.store_names import STORE_NAME, STORE_NAME_RULE

DEFAULT_SPACE = "default"
_READ_ONLY = "read-only"
_RUN_ONLY = "run-only"
_ALL_METRICS = "all-metrics"
_COUNT = re.compile(r"[1-9][0-9]{0,6}")
_KEY_NAME = re.compile(r"[A-Za-z0-9_.@-]{1,64}")
_OPTION = re.compile(
    rf"(name|space|rate|concurrency)=.*|{_READ_ONLY}|{_RUN_ONLY}|{_ALL_METRICS}", re.IGNORECASE
)


class Caller(NamedTuple):
    """Whom a key stands for. Without keys, everyone is the default."""

    # For the log and the metrics.
    name: str = ""
    space: str = DEFAULT_SPACE
    read_only: bool = False
    # Whether `/metrics` shows it every space.
    all_metrics: bool = False
    run_only: bool = False
    # Requests a second, and at once. 0 is no limit.
    rate: int = 0
    concurrency: int = 0


class ApiKey(NamedTuple):
    secret: SecretStr
    caller: Caller = Caller()


def is_option(word: str) -> bool:
    """Taken for a key, such a word would let in anyone who guessed it."""
    return _OPTION.fullmatch(word) is not None


def _count(name: str, given: dict[str, str]) -> int:
    if name in given and not _COUNT.fullmatch(given[name]):
        raise ValueError(f"needs a {name} that is a whole number from 1 to 9,999,999")
    return int(given.get(name, 0))


def _caller(options: list[str]) -> Caller:
    given = {name: value for name, _, value in (option.partition("=") for option in options)}
    if (
        len(given) < len(options)
        or not all(map(is_option, options))
        or not all(map(str.islower, given))
    ):
        raise ValueError(
            f"may have only name=..., space=..., rate=..., concurrency=..., {_READ_ONLY}, "
            f"{_RUN_ONLY} and {_ALL_METRICS} after its key, once each"
        )
    if "name" in given and not _KEY_NAME.fullmatch(given["name"]):
        raise ValueError("needs a name of 1 to 64 letters, digits, '_', '.', '@' and '-'")
    if not STORE_NAME.fullmatch(space := given.get("space", DEFAULT_SPACE)):
        raise ValueError(f"needs a space of {STORE_NAME_RULE}")
    if _RUN_ONLY in given and _ALL_METRICS in given:
        raise ValueError(f"cannot have both {_RUN_ONLY} and {_ALL_METRICS}")
    return Caller(
        name=given.get("name", ""),
        space=space,
        read_only=_READ_ONLY in given or _RUN_ONLY in given,
        all_metrics=_ALL_METRICS in given,
        run_only=_RUN_ONLY in given,
        rate=_count("rate", given),
        concurrency=_count("concurrency", given),
    )


def keys_in(text: str) -> list[ApiKey]:
    """The error names a line, and shows nothing of it."""
    keys = []
    for number, line in enumerate(text.splitlines(), 1):
        words = re.findall(r"[^,\s]+", line)
        try:
            if words and is_option(words[0]):
                raise ValueError("must begin with a key")
            if words and words[0] != "#":
                keys.append(ApiKey(SecretStr(words[0]), _caller(words[1:])))
        except ValueError as error:
            raise ValueError(f"line {number} {error}") from None
    return keys
