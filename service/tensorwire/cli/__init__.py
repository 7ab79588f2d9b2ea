"""The `tensorwire` command. Each subcommand imports only what it needs, to start quickly."""

import sys
from typing import Annotated

import typer

from tensorwire import __version__
from tensorwire.cli import store
from tensorwire.cli.call import call, evaluate, plan
from tensorwire.cli.process import prepare_process
from tensorwire.core import garbage

app = typer.Typer(
    help=f"Tensorwire {__version__}: tensor operations over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


# Its flags are parsed later: loading the settings to learn them would slow every other command.
@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def serve(context: typer.Context) -> None:
    """Run the server. Each option is also a variable, such as TENSORWIRE_PORT."""
    from tensorwire.cli.serve import run

    run(context.command_path, context.command.help, context.args)


app.command()(evaluate)
app.command()(plan)
app.command()(call)
app.add_typer(store.app, name="store")


@app.command()
def openapi(
    core: Annotated[bool, typer.Option("--core", help="With one route for all ops.")] = False,
) -> None:
    """Print the OpenAPI specification."""
    from tensorwire.api.openapi.document import specification_text

    sys.stdout.write(specification_text(core))


@app.command("compile")
def compile_kernels() -> None:
    """Fill the kernel cache, so that the next server is ready at once."""
    prepare_process()
    import tensorwire.api  # noqa: F401 - importing a kernel registers it
    from tensorwire.cpu.codegen import warm_up
    from tensorwire.cpu.codegen.cache import cache_directory

    garbage.collect_rarely()
    warm_up.fork_compilers()
    warm_up.compile_all()
    typer.echo(f"The kernels are in {cache_directory()}")
