"""`pleura import` and `pleura export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pleura.cli.options import ModelArgument
from pleura.errors import PleuraError
from pleura.progress import say


def _of_files(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="For a .safetensors file")


def import_model(
    source: Annotated[
        str,
        typer.Argument(
            help="A torchxrayvision model, such as densenet121-res224-all, or a .safetensors file."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="M.pleura", help="The new model file.")],
    arch: Annotated[str | None, _of_files("NAME", "A timm name, or torchvision/NAME.")] = None,
    classes: Annotated[str | None, _of_files("A,B,...", "The outputs' names, in order.")] = None,
    labels: Annotated[
        str | None, _of_files("one|many", "One class an image (softmax), or any number.")
    ] = None,
    size: Annotated[int | None, _of_files("PX", "The side of the network's input.")] = None,
    mean: Annotated[str | None, _of_files("M|R,G,B", "Subtracted from values in 0..1.")] = None,
    std: Annotated[str | None, _of_files("S|R,G,B", "What they are then divided by.")] = None,
    fit: Annotated[str | None, _of_files("crop|squash|pad", "How images were made square.")] = None,
    margin: Annotated[
        int | None, _of_files("PX", "Cut from each side: 16 for 256 px cropped to 224.")
    ] = None,
    guard: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL|none",
            help="Borrow this model's input guard.",
            show_default="chest-xray for torchxrayvision, else none",
        ),
    ] = None,
    credit: Annotated[str, typer.Option(help="Who made the weights, for the card.")] = "",
) -> None:
    """Make a model file of a torchxrayvision, timm or torchvision classifier."""
    import pleura

    pleura.import_model(
        source,
        out=out,
        arch=arch,
        classes=[name.strip() for name in classes.split(",")] if classes else None,
        labels=labels,
        size=size,
        mean=_numbers(mean),
        std=_numbers(std),
        fit=fit,
        margin=margin,
        guard=guard,
        credit=credit,
    )
    say(f"Model: {out}\nIt is not calibrated. `pleura calibrate` fits it to your data.")


def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="F.onnx", help="The new ONNX file.")],
) -> None:
    """Write a model as plain float32 ONNX, and print how to feed it."""
    import pleura

    print(pleura.export(model, out=out))
    say(f"ONNX: {out}")


def _numbers(text: str | None) -> list[float] | None:
    try:
        return [float(number) for number in text.split(",")] if text else None
    except ValueError:
        raise PleuraError(f"{text!r} is not a number, or three with commas between them") from None
