"""Writes results where `-o` says."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from tensorwire.cli.failure import CallError
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.text import encode_text
from tensorwire.errors import quote
from tensorwire.formats import npy, npz, png, safetensors
from tensorwire.formats.json.tensor_writer import AMBIGUOUS_FLOAT32, TensorWriter, write_by_orjson
from tensorwire.formats.reply import Encoding, Piece

STDOUT = "-"
SUFFIXES = (".npy", ".npz", ".safetensors", ".json", ".png")


def _replace(path: Path, pieces: Iterable[Piece]) -> None:
    """Readers see the old file or the whole new one, whatever happens meanwhile."""
    draft = path.with_name(f".tensorwire-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_floats(numbers: Array) -> bytes:
    """The service's kernel brings in numba, so it gets only what orjson cannot write."""
    if np.isfinite(numbers).all() and AMBIGUOUS_FLOAT32 not in abs(numbers):
        return write_by_orjson(numbers)
    from tensorwire.formats.json.reply import write_floats

    return write_floats(numbers)


class Output:
    """Made before the request is sent, so that a mistyped name wastes no work."""

    def __init__(self, name: str, suffixes: Sequence[str]) -> None:
        self.name = name
        self._suffix = ".json" if name == STDOUT else Path(name).suffix.lower()
        if self._suffix not in suffixes:
            raise self._failure(f"its name must end in {' or '.join(suffixes)}")
        if name == STDOUT:
            return
        try:
            # Resolved, so that a symbolic link is written through and not replaced.
            self._path = Path(name).expanduser().resolve()
            if not self._path.parent.is_dir():
                raise self._failure("its folder does not exist")
            if self._path.exists() and not self._path.is_file():
                raise self._failure("it is not a regular file")
        except (OSError, RuntimeError) as error:
            raise self._failure(getattr(error, "strerror", None) or str(error)) from None

    def _failure(self, reason: str) -> CallError:
        return CallError(f"Cannot write {quote(self.name, 200)}: {reason}.")

    def write(self, pieces: Iterable[Piece]) -> None:
        if self.name == STDOUT:
            sys.stdout.buffer.writelines(pieces)
            sys.stdout.buffer.flush()
            return
        try:
            _replace(self._path, pieces)
        except OSError as error:
            raise self._failure(str(error.strerror)) from None

    def write_tensors(
        self, tensors: Mapping[str, Array], encoding: Encoding, under: str | None
    ) -> None:
        """JSON has the form of the service's reply, with the tensors `under` a key or none."""
        tensors = {n: encode_text(x) if x.dtype.kind == "U" else x for n, x in tensors.items()}
        if self._suffix == ".json":
            pieces = TensorWriter(_write_floats).write_tensors(tensors, encoding, under)
            self.write(chain(pieces, [b"\n"]))
        elif self._suffix == ".safetensors":
            self.write(safetensors.write(tensors))
        elif self._suffix == ".png":
            self.write(png.write(Job(), tensors))
        elif self._suffix == ".npz":
            self.write(npz.write(Job(), tensors))
        elif len(tensors) == 1:
            self.write(npy.write(*tensors.values()))
        else:
            raise self._failure(
                f"a .npy file holds one tensor, not {len(tensors)}; use .npz, .safetensors or .json"
            )
