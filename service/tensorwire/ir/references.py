"""How a recipe names stored tensors. They are fetched before it is traced, and become inputs."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from tensorwire.ir.graph import Origin

LOAD = "load"


def input_name_of(path: str) -> str:
    """No caller's name can hold a line break."""
    return f"\n{LOAD} {path}"


class Reference(NamedTuple):
    """`path` is `entry/tensor`, or `entry` for its only tensor."""

    path: str
    origin: Origin

    @property
    def entry(self) -> str:
        return self.path.partition("/")[0]

    @property
    def tensor(self) -> str | None:
        return self.path.partition("/")[2] if "/" in self.path else None


class LoadFields(BaseModel):
    """Read a stored tensor."""

    model_config = ConfigDict(strict=True)

    name: str = Field(description="`entry/tensor`, or `entry` for its only tensor.")
