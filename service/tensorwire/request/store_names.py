"""What an entry or a space may be called. Such a name is safe for a file, and in a URL."""

import re

from tensorwire.errors import TensorwireError, quote

STORE_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,127}")
STORE_NAME_RULE = "1 to 128 of a-z, 0-9, '_', '.' and '-', starting with a letter or a digit"


def check_entry_name(name: str) -> str:
    if not STORE_NAME.fullmatch(name):
        detail = f"{quote(name)} cannot name an entry; use {STORE_NAME_RULE}."
        raise TensorwireError("INVALID_REQUEST", detail)
    return name
