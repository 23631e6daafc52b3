"""`pleura serve`."""

import os
import secrets
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.options import FullPrecision
from pleura.errors import PleuraError

EXTRA = ("fastapi", "fastapi_offline", "python_multipart", "uvicorn")


def serve(
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model to offer beside the bundled ones. The first is the default."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="0 takes any.", show_default="8000, or a free one")
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address to bind to. Any but loopback needs --token.")
    ] = "127.0.0.1",
    token: Annotated[
        bool, typer.Option("--token", help="Require a token: PLEURA_TOKEN if that is set, or else a new one.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A further name of this server, such as a proxy's."),
    ] = None,
    reviews: Annotated[
        Path | None, typer.Option(help="The file that keeps reviews.", show_default="in your data folder")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open the viewer.")] = False,
    full_precision: FullPrecision = False,
) -> None:
    """The viewer and the HTTP API."""
    if missing := [name for name in EXTRA if not find_spec(name)]:
        raise PleuraError(f'The server needs {missing[0]}. In Pleura\'s folder, run: pip install ".[serve]"')
    from pleura.web.access import Access
    from pleura.web.server import run

    secret = os.environ.get("PLEURA_TOKEN") or (secrets.token_urlsafe(24) if token else None)
    access = Access(host, secret, tuple(allow_host or ()))
    run(access, port, model or [], reviews, browser=not no_browser, full_precision=full_precision)
