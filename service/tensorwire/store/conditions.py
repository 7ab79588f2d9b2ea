"""`If-Match` and `If-None-Match`: the versions that a request wants, or does not."""

import re
from typing import NamedTuple

from tensorwire.errors import TensorwireError, quote

_ANY = "*"


def _versions_in(header: bytes | None) -> frozenset[str] | None:
    """People leave out the quotes, and a proxy that compresses a reply marks its ETag as weak."""
    if header is None:
        return None
    return frozenset(re.findall(r'(?:W/)?"?([^\s",]+)', header.decode("latin-1")))


class Conditions(NamedTuple):
    match: frozenset[str] | None = None
    none_match: frozenset[str] | None = None

    @classmethod
    def of(cls, headers: dict[bytes, bytes]) -> "Conditions":
        if b"if-match" not in headers and b"if-none-match" not in headers:
            return _UNCONDITIONAL
        return cls(
            _versions_in(headers.get(b"if-match")), _versions_in(headers.get(b"if-none-match"))
        )

    @property
    def are_given(self) -> bool:
        return self.match is not None or self.none_match is not None

    @property
    def name_versions(self) -> bool:
        """Otherwise it is enough to know whether there is an entry."""
        return any(versions and versions != {_ANY} for versions in self)

    def excludes(self, version: str | None) -> bool:
        return version is not None and not {version, _ANY}.isdisjoint(self.none_match or ())

    def check(self, name: str, version: str | None) -> None:
        """`version` is None if there is no entry, and empty if it has not been read."""
        if self.match is not None and version is None:
            problem = "does not exist, so If-Match fails"
        elif self.match is not None and self.match.isdisjoint((version, _ANY)):
            problem = "is at another version than If-Match names; read it again"
        elif self.excludes(version):
            problem = "exists at a version that If-None-Match rules out"
        else:
            return
        context = {"entry": name} | ({"version": version} if version else {})
        raise TensorwireError(
            "VERSION_MISMATCH", f"The entry {quote(name)} {problem}.", None, context
        )


_UNCONDITIONAL = Conditions()
