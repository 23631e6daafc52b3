"""`pleura models`."""

import json
from typing import Annotated

import typer

from pleura.wording import NOTICE, count, figure


def models(
    model: Annotated[
        str | None, typer.Argument(help="A bundled model's name, a model file or a run folder.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The whole card, as JSON.")] = False,
) -> None:
    """List the bundled models, or show one model's card."""
    from pleura.cli.figures import console, print_figures
    from pleura.inference.model_file import ModelFile, bundled_models

    terminal = console()
    for file in map(ModelFile.open, [model] if model else bundled_models()):
        card = file.card
        if as_json:
            print(json.dumps({"name": file.name, "classes": file.classes, **card}))
            continue
        classes = f"{len(file.classes)} classes ({sum(file.calibration.reliable)} assessed)"
        auroc = figure(card["test"]["mean"]["auroc"]["value"])
        terminal.print(f"{file.name}: {card['recipe']}, {classes}, test AUROC {auroc}", style="bold")
        if model:
            terminal.print(f"\nMade on {card['created']} from {card['data']}. {card['credit']}")
            for part, counts in card["split"].items():
                sizes = f"{count(counts['images'], 'image')} of {count(counts['patients'], 'patient')}"
                origin = "from the data's own split" if counts["own"] else "drawn by patient"
                terminal.print(f"  {part:5} {sizes}, {origin}")
            terminal.print("\nOn the test patients:")
            print_figures(card["test"] | {"shortcuts": card["shortcuts"]})
            terminal.print("Limits", *(f"- {limit}" for limit in [*card["limits"], NOTICE]), sep="\n")
