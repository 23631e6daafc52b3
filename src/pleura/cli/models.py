"""`pleura models`."""

import json
from typing import Annotated, Any

import typer

from pleura.wording import NOTICE, count, figure


def models(
    model: Annotated[
        str | None, typer.Argument(help="A bundled model's name, a model file or a run folder.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The whole card, as JSON.")] = False,
) -> None:
    """List the bundled models, or show one model's card."""
    from pleura.cli.figures import console
    from pleura.inference.model_file import ModelFile, bundled_models

    terminal = console()
    for file in map(ModelFile.open, [model] if model else bundled_models()):
        card = file.card
        if as_json:
            print(json.dumps({"name": file.name, "classes": file.classes, **card}))
            continue
        unchecked = len(card.get("uncalibrated", []))
        counts = [f"{sum(file.calibration.reliable) - unchecked} assessed"] * (unchecked < len(file.classes))
        counts += [f"{unchecked} not calibrated"] * bool(unchecked)
        classes = f"{len(file.classes)} classes ({', '.join(counts)})"
        tested = (
            f"test AUROC {figure(card['test']['mean']['auroc']['value'])}" if "test" in card else "not tested"
        )
        scope = " on patches, not on whole scans" if file.kind == "nodules" else ""
        terminal.print(f"{file.name}: {card['recipe']}, {classes}, {tested}{scope}", style="bold")
        if not model:
            continue
        terminal.print(f"\nMade on {card['created']} from {card['data']}. {card['credit']}")
        if file.kind == "nodules":
            terminal.print("\nNodule or not, on single patches:")
            _print_test(card, "block")
            terminal.print("Benign or malignant, on crops around known nodules:")
        if "test" in card:
            _print_test(card.get("malignancy", card), "patient" if card.get("patient_ids", True) else "group")
        else:
            terminal.print(f"Classes: {', '.join(file.classes)}\n")
        terminal.print("Limits", *(f"- {limit}" for limit in [*card["limits"], NOTICE]), sep="\n")


def _print_test(card: dict[str, Any], unit: str) -> None:
    from pleura.cli.figures import console, print_figures

    for part, counts in card["split"].items():
        sizes = f"{count(counts['images'], 'image')} of {count(counts['patients'], unit)}"
        origin = "from the data's own split" if counts["own"] else f"drawn by {unit}"
        console().print(f"  {part:5} {sizes}, {origin}")
    if "calibration" in card:
        console().print(
            f"\nOn the {unit}s of {card['calibration']['data']} that calibrated it, cross-fitted:"
        )
        print_figures(card["test"])
    else:
        console().print(f"\nOn the test {unit}s:")
        print_figures(card["test"] | {"shortcuts": card["shortcuts"]})
