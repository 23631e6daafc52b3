"""The commands: parse, call, present. Each imports what it needs when it runs, so that start-up is quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from pleura import __version__
from pleura.cli.audit import audit
from pleura.cli.calibrate import calibrate
from pleura.cli.evaluate import evaluate
from pleura.cli.exchange import export, import_model
from pleura.cli.features import features
from pleura.cli.models import models
from pleura.cli.predict import demo, predict
from pleura.cli.preprocess import preprocess
from pleura.cli.serve import serve
from pleura.cli.study import study
from pleura.cli.train import train
from pleura.errors import PleuraError
from pleura.progress import say

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo,
    predict,
    serve,
    audit,
    train,
    evaluate,
    calibrate,
    preprocess,
    features,
    models,
    export,
):
    app.command()(command)
app.command("import")(import_model)
app.add_typer(study, name="study")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pleura {__version__}")
        raise typer.Exit


@app.callback()
def _pleura(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train, evaluate and run disease classifiers on chest X-rays and CT, and see where they looked."""


def _skip_last_collection() -> None:
    """It would walk every library's objects. The bindings of PyTorch and onnx need it, or report leaks."""
    if not {"torch", "onnx"} & sys.modules.keys():
        gc.freeze()


def main() -> None:
    atexit.register(_skip_last_collection)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="pleura")
    except (PleuraError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2)
