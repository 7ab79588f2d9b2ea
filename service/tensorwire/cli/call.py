"""The command lines of `tensorwire call`, `evaluate` and `plan`. Their work is in `session`."""

from functools import partial
from typing import Annotated

import typer

DEFAULT_URL = "http://localhost:8000"
DEFAULT_TIMEOUT_S = 120
Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="NAME=VALUE|FILE",
        help="Inputs and parameters, or files that hold them.",
        show_default=False,
    ),
]
Program = Annotated[
    str | None, typer.Argument(metavar="PROGRAM", help="NumPy code, or @FILE.", show_default=False)
]
Entry = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="A stored entry, whose tensors are in scope. Its own program is the default.",
        show_default=False,
    ),
]
OutputFile = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write a .npy, .npz, .safetensors, .json or .png file; - prints JSON.",
        show_default=False,
    ),
]
Url = Annotated[
    str, typer.Option("--url", envvar="TENSORWIRE_URL", metavar="URL", help="The server.")
]
Timeout = Annotated[
    float, typer.Option(min=0.001, max=1e6, metavar="S", help="Give up after this long a silence.")
]


def call(
    op: Annotated[str, typer.Argument(metavar="OP", help="An op's name, `pipeline` or `plan`.")],
    words: Words = None,
    output: OutputFile = None,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Run an op or a pipeline on a server.

    A tensor is a .npy, .npz, safetensors, CSV, image, WAV or JSON file, or inline JSON. If the
    server wants a key, put it in TENSORWIRE_API_KEY.

    \b
      tensorwire call inverse 'x=[[4, 2], [2, 2]]'
      tensorwire call transpose x=images.npy perm=0,3,1,2 -o out.npy
      tensorwire call concat tensors=a.npy,b.npy axis=1
      tensorwire call pipeline steps=steps.json a=a.npy outputs=inv -o out.safetensors
      tensorwire call plan steps=steps.json 'a=float32[1000,64]'
    """
    from tensorwire.cli import session

    raise typer.Exit(session.run(partial(session.call, op, words or [], output), url, timeout))


def evaluate(
    program: Program = None,
    words: Words = None,
    entry: Entry = None,
    output: OutputFile = None,
    plan: Annotated[bool, typer.Option("--plan", help="Do as `tensorwire plan` does.")] = False,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=2**63 - 1, metavar="N", help="Seed the program's random numbers."),
    ] = None,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Run a NumPy program on a server.

    Inputs are given as for `call`. `outputs=a,b` names the results; without it, the program's last
    statement decides.

    \b
      tensorwire evaluate 'inv(a.T @ a)' a=a.npy -o out.npy
      tensorwire evaluate @job.py x=x.npy k=10 outputs=scores,ids -o out.safetensors
      tensorwire evaluate --entry docs q=q.npy
    """
    from tensorwire.cli import session

    given = [] if program is None else [program, *(words or [])]
    seeded = partial(session.evaluate, seed=seed)
    command = partial(session.plan if plan else seeded, given, entry, output)
    raise typer.Exit(session.run(command, url, timeout))


def plan(
    program: Program = None,
    words: Words = None,
    entry: Entry = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write a .json file; - prints JSON."),
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Also show what will run.")] = False,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Show the dtypes, shapes and memory of a NumPy program.

    The arguments are those of `evaluate`, but an input may be just DTYPE[SHAPE].

    \b
      tensorwire plan @job.py 'x=float32[1000,64]' k=10
      tensorwire plan 'exp(x).sum()' x=x.npy --explain
    """
    from tensorwire.cli import session

    given = [] if program is None else [program, *(words or [])]
    command = partial(session.plan, given, entry, output, explain=explain)
    raise typer.Exit(session.run(command, url, timeout))
