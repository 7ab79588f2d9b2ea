"""What a safetensors file says of the program of the entry that it is put into."""

from collections.abc import Iterable, Mapping

from tensorwire.request.fields import invalid_request

# Metadata that every download of an entry has.
FORMAT_KEY = "tensorwire_format"


def program_in(metadata: Mapping[str, str]) -> str | None:
    """Empty to remove the entry's, as a download with no program does. None to keep it."""
    return metadata.get("program", "" if FORMAT_KEY in metadata else None)


def one_program(programs: Iterable[str | None]) -> str | None:
    """What several files say together. A program wins over a file that has none."""
    named = {program for program in programs if program is not None}
    if len(named - {""}) > 1:
        raise invalid_request("The files hold different programs; give the one to use.", "/program")
    return max(named, default=None)
