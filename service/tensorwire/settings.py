"""The server's settings, from environment variables that start with `TENSORWIRE_`."""

import ipaddress
import os
import re
import socket
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
from pydantic import (
    ByteSize,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tensorwire.core import machine
from tensorwire.keys import DEFAULT_SPACE, ApiKey, is_option, keys_in

PREFIX = "TENSORWIRE_"
S3_SCHEME = "s3://"
_BUCKET_URL = re.compile(r"s3://[A-Za-z0-9][A-Za-z0-9._-]*(/[^?#]*)?")
_HTTP_URL = re.compile(
    r"https?://([\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>[0-9]{1,5}))?(/[\w./~%-]*)?",
    re.ASCII | re.IGNORECASE,
)
_DOCKER_SECRET = Path("/run/secrets/tensorwire_api_keys")
# The command line's own variables, which may be set in the same shell.
_CLIENT_VARIABLES = ("URL", "API_KEY")
_LEAST_BUDGET_BYTES = 1 << 20
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9_.:\[\]-]+")
_Seconds = Annotated[float, Field(gt=0, le=1e6)]
_Bytes = Annotated[ByteSize, Field(gt=0)]


class SettingsError(Exception):
    pass


def _split(text: str) -> list[str]:
    return [item for item in re.split(r"[,\s]+", text) if item]


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        raise ValueError(f"{PREFIX}HOST: {host!r} is not an address or a known name") from None
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in found)


def _is_http_url(text: str) -> bool:
    url = _HTTP_URL.fullmatch(text)
    return url is not None and int(url["port"] or 0) <= 65535


def _check_aws_variables() -> None:
    """The S3 library accepts these as they are, and then fails at each request."""
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT"):
        if name in os.environ and not _is_http_url(os.environ[name]):
            raise ValueError(f"{name} must look like https://s3.example.com or http://minio:9000")
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"):
        if re.search(r"[^!-~]", os.environ.get(name, "")):
            raise ValueError(f"{name} holds a space, a line break or a character beyond ASCII")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, str_strip_whitespace=True)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    workers: int = Field(1, ge=1, le=1024, description="Server processes.")
    threads: int = Field(
        default_factory=machine.usable_cpus,
        ge=1,
        le=4096,
        description="Compute threads, shared among the workers. By default, one for each CPU.",
    )
    max_body_bytes: _Bytes = Field(
        ByteSize(256 << 20), description="The largest body, as sent and after decompression."
    )
    max_result_bytes: _Bytes = Field(ByteSize(1 << 30), description="The largest result.")
    memory_budget_bytes: _Bytes = Field(
        default_factory=lambda: ByteSize(machine.usable_memory() // 2),
        description="Memory for all requests in flight. By default, half of what there is.",
    )
    read_timeout_s: _Seconds = Field(30, description="How long a client may stall.")
    deadline_s: _Seconds = Field(60, description="How long a request may queue and compute.")
    api_keys: Annotated[tuple[SecretStr, ...] | None, NoDecode] = None
    api_keys_file: Path | None = Field(
        default_factory=lambda: _DOCKER_SECRET if _DOCKER_SECRET.exists() else None,
        description="A file of bearer keys, one to a line.",
    )
    allow_anonymous: bool = Field(False, description="Listen beyond loopback without keys.")
    cors_origins: Annotated[tuple[str, ...], NoDecode] = Field(
        (), description="Sites whose pages may call the service, separated by commas."
    )
    access_log: bool = Field(True, description="Log a line for each request.")
    store: str = Field(
        default_factory=lambda: platformdirs.user_data_dir("tensorwire"),
        description="A folder or s3://bucket/prefix. By default, in the user's data folder.",
    )
    max_store_bytes: _Bytes = Field(ByteSize(16 << 30), description="The most in each space.")
    store_cache: Path = Field(
        default_factory=lambda: platformdirs.user_cache_path("tensorwire") / "store",
        description="The folder for copies of S3's entries. By default, in the user's cache.",
    )
    store_cache_bytes: _Bytes = Field(ByteSize(4 << 30), description="The most in that folder.")
    sketch_bytes: Annotated[ByteSize, Field(ge=0)] = Field(
        default_factory=lambda: ByteSize(machine.usable_memory() // 8),
        description="Memory for the sketches that speed up searches. By default, an eighth.",
    )
    _filed_keys: list[ApiKey] = PrivateAttr(default_factory=list)

    @property
    def all_keys(self) -> list[ApiKey]:
        return [*map(ApiKey, self.api_keys or ()), *self._filed_keys]

    @property
    def spaces(self) -> set[str]:
        return {key.caller.space for key in self.all_keys} or {DEFAULT_SPACE}

    @field_validator("store", mode="before")
    @classmethod
    def _place_store(cls, value: Any) -> str:
        """Empty for none. A folder is made absolute, since the process may move to another."""
        if not (place := str(value).strip()) or _BUCKET_URL.fullmatch(place):
            return place.rstrip("/")
        if re.match(r"\w+:/", place):
            raise ValueError("must be a folder, or look like s3://bucket/prefix")
        return str(Path(place).expanduser().absolute())

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, value: Any) -> Any:
        """Kubernetes sets TENSORWIRE_PORT=tcp://... in every pod beside a Service of this name."""
        return cls.model_fields["port"].default if str(value).startswith("tcp://") else value

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split_keys(cls, value: Any) -> Any:
        return _split(value) if isinstance(value, str) else value

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_origins(cls, value: Any) -> Any:
        origins = [
            item.lower().rstrip("/")
            for item in (_split(value) if isinstance(value, str) else value)
        ]
        if not all(_ORIGIN.fullmatch(origin) for origin in origins):
            raise ValueError("each origin must look like https://app.example.com")
        return [
            re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin) for origin in origins
        ]

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.api_keys == ():
            raise ValueError(f"{PREFIX}API_KEYS is set but empty; give a key, or unset it")
        if any(is_option(key.get_secret_value()) for key in self.api_keys or ()):
            raise ValueError(
                f"{PREFIX}API_KEYS takes only keys; use {PREFIX}API_KEYS_FILE for more"
            )
        if self.api_keys_file is not None:
            self._filed_keys = self._read_keys(self.api_keys_file)
        if len(set(self.all_keys)) > len({key.secret for key in self.all_keys}):
            raise ValueError(f"{PREFIX}API_KEYS_FILE: a key is given twice, with different options")
        if not (_is_loopback(self.host) or self.all_keys or self.allow_anonymous):
            raise ValueError(
                f"listening on {self.host!r} would let anyone on the network submit work. Set "
                f"{PREFIX}API_KEYS, or set {PREFIX}ALLOW_ANONYMOUS=true if that is what you want"
            )
        if self.store.startswith(S3_SCHEME):
            _check_aws_variables()
        if self.memory_budget_bytes < _LEAST_BUDGET_BYTES * self.workers:
            raise ValueError(f"{PREFIX}MEMORY_BUDGET_BYTES must give each worker at least 1 MiB")
        return self

    @staticmethod
    def _read_keys(path: Path) -> list[ApiKey]:
        try:
            keys = keys_in(path.read_text("utf-8-sig"))
        except (OSError, UnicodeError):
            raise ValueError(f"{PREFIX}API_KEYS_FILE: cannot read {path} as UTF-8 text") from None
        except ValueError as error:
            raise ValueError(f"{PREFIX}API_KEYS_FILE: {error}") from None
        if not keys:
            raise ValueError(f"{PREFIX}API_KEYS_FILE: {path} is empty; put a key in it")
        return keys


def load_settings(**overrides: Any) -> Settings:
    """Read the environment. The error names each bad setting, and never shows a value."""
    known = [name.upper() for name in Settings.model_fields]
    for variable in os.environ:
        name = variable.upper().removeprefix(PREFIX)
        if variable.upper().startswith(PREFIX) and name not in (*known, *_CLIENT_VARIABLES):
            # Other names are left alone: Kubernetes adds many.
            for nearest in get_close_matches(name, known, n=1, cutoff=0.8):
                raise SettingsError(f"{variable} is not a setting. Did you mean {PREFIX}{nearest}?")
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problems = [
            "".join(f"{PREFIX}{str(name).upper()}: " for name in problem["loc"][:1])
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        ]
        raise SettingsError(".\n".join(problems) + ".") from None
