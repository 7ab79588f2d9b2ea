"""The programs that an entry has had, which it keeps among its properties."""

import datetime
from collections.abc import Mapping
from typing import Any, TypedDict

from tensorwire.errors import TensorwireError, quote

MOST_PROGRAMS = 20


class Release(TypedDict):
    number: int
    program: str
    # None for one that was stored before entries had histories.
    time: str | None


def releases_in(properties: Mapping[str, Any]) -> list[Release]:
    """Newest first. If the entry has a program, that is the first."""
    releases: list[Release] = properties.get("programs", [])
    if releases or not (text := properties.get("program")):
        return releases
    return [Release(number=1, program=text, time=None)]


def current_number(properties: Mapping[str, Any]) -> int | None:
    return releases_in(properties)[0]["number"] if properties.get("program") else None


def continued(before: Mapping[str, Any], program: str | None) -> list[Release]:
    """The history of the version that follows `before`, and has this program."""
    releases = releases_in(before)
    if not program or program == before.get("program"):
        return releases
    number = releases[0]["number"] + 1 if releases else 1
    time = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return [Release(number=number, program=program, time=time), *releases][:MOST_PROGRAMS]


def program_numbered(name: str, properties: Mapping[str, Any], number: int) -> str:
    for release in releases_in(properties):
        if release["number"] == number:
            return release["program"]
    detail = f"The entry {quote(name)} has no program {number} among its last {MOST_PROGRAMS}."
    raise TensorwireError("NOT_FOUND", detail, "/number", {"entry": name})


def check_number(name: str, properties: Mapping[str, Any], expected: int | None) -> None:
    """0 stands for no program."""
    if expected is not None and expected != (number := current_number(properties) or 0):
        has = f"program {number}" if number else "no program"
        detail = f"The entry {quote(name)} has {has}, but if_number is {expected}; read it again."
        context = {"entry": name, "number": number}
        raise TensorwireError("VERSION_MISMATCH", detail, "/if_number", context)
