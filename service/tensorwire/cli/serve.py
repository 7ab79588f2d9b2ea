"""`tensorwire serve`, whose flags are the settings."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from pydantic import ByteSize
from pydantic.fields import FieldInfo

from tensorwire.cli.process import prepare_process
from tensorwire.settings import Settings, SettingsError, load_settings

# Every user of the machine can read a command line.
_SECRET_SETTINGS = ("api_keys",)
# By the last word of a setting's name.
_METAVARS = {
    "host": "ADDRESS", "bytes": "SIZE", "s": "SECONDS", "file": "PATH", "origins": "A,B",
    "store": "PLACE", "cache": "PATH",
}  # fmt: skip


def _help(field: FieldInfo) -> str:
    default = field.default
    if field.default_factory or default in (None, ()):
        return field.description or ""
    if isinstance(default, bool):
        default = "on" if default else "off"
    elif isinstance(default, ByteSize):
        default = default.human_readable().replace(".0", "")
    return f"{field.description} [{default}]"


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text, so that the settings' own rules and messages apply."""
    is_switch = field.annotation is bool
    metavar = _METAVARS.get(name.rpartition("_")[2], "N" if field.annotation is int else None)
    option = typer.Option(help=_help(field), metavar=metavar, show_default=False)
    annotation: Any = Annotated[bool | None, option] if is_switch else Annotated[str | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _serve(**flags: object) -> None:
    try:
        settings = load_settings(**{name: v for name, v in flags.items() if v is not None})
    except SettingsError as error:
        typer.echo(f"tensorwire cannot start: {error}", err=True)
        raise typer.Exit(2) from None
    prepare_process()
    from tensorwire.api.server import serve

    serve(settings)


def run(command_path: str, description: str | None, arguments: Sequence[str]) -> None:
    fields = Settings.model_fields
    flags = [_flag(name, field) for name, field in fields.items() if name not in _SECRET_SETTINGS]
    _serve.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    _serve.__annotations__ = {flag.name: flag.annotation for flag in flags}
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(help=description)(_serve)
    app(arguments, prog_name=command_path)
