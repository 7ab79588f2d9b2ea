"""The `tensorwire` command. Each subcommand imports only what it needs, to start quickly."""

import os
import sys
from typing import Annotated, Any

import typer

from tensorwire import __version__
from tensorwire.cli.call import call

app = typer.Typer(
    help=f"Tensorwire {__version__}: tensor operations over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _flag(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


@app.command()
def serve(
    context: typer.Context,
    host: Annotated[str | None, _flag("Address to listen on. [127.0.0.1]")] = None,
    port: Annotated[str | None, _flag("Port to listen on. [8000]", "N")] = None,
    workers: Annotated[str | None, _flag("Server processes. [1]", "N")] = None,
    threads: Annotated[str | None, _flag("Compute threads in all. [the CPUs]", "N")] = None,
    max_body_bytes: Annotated[str | None, _flag("Largest body. [256MiB]", "SIZE")] = None,
    max_result_bytes: Annotated[str | None, _flag("Largest result. [1GiB]", "SIZE")] = None,
    memory_budget_bytes: Annotated[
        str | None, _flag("Memory for all requests. [half of what there is]", "SIZE")
    ] = None,
    read_timeout_s: Annotated[str | None, _flag("How long a client may stall. [30]", "S")] = None,
    deadline_s: Annotated[str | None, _flag("How long a request may take. [60]", "S")] = None,
    api_keys_file: Annotated[str | None, _flag("Bearer keys, one to a line.", "PATH")] = None,
    allow_anonymous: Annotated[bool | None, _flag("Listen beyond loopback with no keys.")] = None,
    cors_origins: Annotated[str | None, _flag("Sites whose pages may call.", "A,B")] = None,
    access_log: Annotated[bool | None, _flag("Log a line for each request. [on]")] = None,
) -> None:
    """Run the server. Each option is also a variable, such as TENSORWIRE_PORT."""
    from tensorwire.settings import PREFIX, SettingsError, load_settings

    for name, value in context.params.items():
        if value is not None:
            os.environ[PREFIX + name.upper()] = str(value)
    try:
        settings = load_settings()
    except SettingsError as error:
        typer.echo(f"tensorwire cannot start: {error}", err=True)
        raise typer.Exit(2) from None
    # BLAS runs on one thread. Saying so before it loads keeps it from starting idle ones.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from tensorwire.api import server

    server.serve(settings)


app.command()(call)


@app.command()
def openapi() -> None:
    """Print the OpenAPI specification."""
    from tensorwire.api.openapi import specification_text

    sys.stdout.write(specification_text())


@app.command("compile")
def compile_kernels() -> None:
    """Fill the kernel cache, so that the next server is ready at once."""
    import tensorwire.api.work_routes  # noqa: F401 - importing a kernel registers it
    from tensorwire.kernels.jit.cache import cache_directory
    from tensorwire.kernels.jit.warm_up import compile_all

    compile_all()
    typer.echo(f"The kernels are in {cache_directory()}")
