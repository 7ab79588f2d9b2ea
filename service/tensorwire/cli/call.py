"""The command line of `tensorwire call`. The work, and its imports, are in `session`."""

from typing import Annotated

import typer


def call(
    op: Annotated[str, typer.Argument(metavar="OP", help="An op's name, `pipeline` or `plan`.")],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE|FILE",
            help="Inputs and parameters, or files that hold them.",
            show_default=False,
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write a .npy, .safetensors or .json file; - prints JSON.",
            show_default=False,
        ),
    ] = None,
    url: Annotated[
        str,
        typer.Option("--url", envvar="TENSORWIRE_URL", metavar="URL", help="The server."),
    ] = "http://localhost:8000",
    timeout: Annotated[
        float,
        typer.Option(min=0.001, max=1e6, metavar="S", help="Give up after this long a silence."),
    ] = 120,
) -> None:
    """Run an op or a pipeline on a server.

    A tensor is a .npy, safetensors or JSON file, or inline JSON. If the server wants a key, put it
    in TENSORWIRE_API_KEY.

    \b
      tensorwire call inverse 'x=[[4, 2], [2, 2]]'
      tensorwire call transpose x=images.npy perm=0,3,1,2 -o out.npy
      tensorwire call concat tensors=a.npy,b.npy axis=1
      tensorwire call pipeline steps=steps.json a=a.npy outputs=inv -o out.safetensors
      tensorwire call plan steps=steps.json 'a=float32[1000,64]'
    """
    from tensorwire.cli.session import run

    raise typer.Exit(run(op, words or [], output, url, timeout))
